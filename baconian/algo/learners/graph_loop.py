"""Many turns in a `TensorEnv`, with their storing and their updates, as one compiled call.

N is the number of environments, and T the most turns in a call.
"""

import warnings
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import tensorflow as tf

from baconian.algo.algo import Algo
from baconian.algo.learners.acting_algo import ActingAlgo
from baconian.algo.learners.replay_algo import ReplayAlgo
from baconian.algo.learners.replay_update import Call, no_sums
from baconian.algo.memory.rows import Columns
from baconian.common.checks import check_finite_output
from baconian.envs.episodes import Episode
from baconian.envs.tensor.back_end import InGraph
from baconian.envs.tensor.steps import Turn, where_rows
from baconian.envs.vector import VectorEnv
from baconian.tf.calls import CompiledCall, Tensors, extending, placeholders
from baconian.tf.loops import repeat

_MOST_TURNS, _MOST_NUMBERS = 1024, 2**22
_NO_CALL = Call(0, 0, 0, 1, 0, 0, 0)
_REFUSALS = (tf.errors.InvalidArgumentError, tf.errors.UnimplementedError, tf.errors.InternalError)


class Round(NamedTuple):
    """That many calls of `train`, and then that many turns."""

    calls: int
    turns: int


class _Carry(NamedTuple):
    """`behind` [N] is how far back in the table each environment's last row lies, or 0."""

    turns: tf.Tensor
    states: list[tf.Tensor]
    lengths: tf.Tensor
    memory: tf.Tensor
    behind: tf.Tensor
    rows: tf.TensorArray
    sums: tf.Tensor


def suits_loop(algo: Algo) -> bool:
    """Whether its `act` is all there is to acting."""
    acts_in_loops = isinstance(algo, ActingAlgo) and algo.acts_in_loops
    return acts_in_loops and are_stock(algo, "predict", "actions_for", "reset")


def are_stock(owner: object, *names: str) -> bool:
    """Whether these methods are the package's own, so that a loop may do their work unasked."""
    for name in names:
        function: Any = getattr(getattr(owner, name), "__func__", None)
        # A user's wrapper may borrow our module's name, and a user's method may be in our wrapper.
        code_from = getattr(function, "__globals__", {}).get("__name__", "")
        if not (code_from.startswith("baconian.") and function.__module__.startswith("baconian.")):
            return False
    return True


class GraphLoop:
    """Carries on the episodes of `envs`, for an algorithm that stores after each `store_turns`.

    If it `learns`, the steps are stored and learned from inside the call. Otherwise they are left
    in the vector's record, as an ordinary sample's are.
    """

    _call: CompiledCall
    _may_be_refused: bool

    def __init__(
        self, algo: ActingAlgo, envs: VectorEnv, store_turns: int, most_calls: int
    ) -> None:
        assert isinstance(envs.back_end, InGraph)
        self._algo, self._envs, self._back_end = algo, envs, envs.back_end
        self.steps = steps = self._back_end.calls.steps
        self.most_turns = min(max(_MOST_NUMBERS // (steps.count * steps.row_width), 1), _MOST_TURNS)
        self._replay: Any = algo.learner if isinstance(algo, ReplayAlgo) else None
        self.learns = (
            self._replay is not None
            and are_stock(algo, "append_to_memory", "train")
            and self._replay.suits_loop(store_turns * steps.count)
            and store_turns <= self.most_turns
        )
        self.most_rounds = max(_MOST_TURNS, most_calls + 1) if self.learns else 1
        if not self.learns:
            self.most_turns = min(self.most_turns, store_turns)
        with extending(algo.workspace):
            self._inputs = self._placeholders()
        self._compile(algo.compiles_acting)

    def run(self, rounds: Sequence[Round], steps_ahead: int = 0) -> list[Episode]:
        """Gives the episodes that end. `steps_ahead` of the stored steps are of an open sample."""
        algo, envs, turns = self._algo, self._envs, sum(each.turns for each in rounds)
        plan = self._plan_of(rounds, steps_ahead)
        memory = algo.acting.carried.present
        values = {
            **algo.steady_settings(),
            **{f"state_{place}": state for place, state in enumerate(envs.episodes.states)},
            "plan": _padded(plan, self.most_rounds),
            "rounds": len(plan),
            "planned": algo.planned_steps or np.inf,
            "lengths": envs.episodes.lengths,
            "memory": memory.recall(envs.num_envs),
            "acting_keys": _padded(algo.acting_keys.next_keys(turns), self.most_turns),
            "env_keys": _padded(self._back_end.next_keys(turns), self.most_turns),
            "acting_moments": np.concatenate(algo.observations.scaler.mean_and_divisor()),
            **(self._replay.inputs_of_loop(envs.episodes) if self.learns else {}),
        }
        outputs = self._called(values)
        rows = outputs["rows"][:turns]
        are_sound = np.isfinite(self.steps.from_rows(rows).actions).all(axis=(1, 2))
        # The earliest fault is the cause: the task's, or else an update's, or else the action's.
        ended = self._taken_in(rows[: turns if are_sound.all() else are_sound.argmin()])
        if (updates := Call(*plan[:, 2:].T).updates).any():
            results = self._replay.results_of(outputs["sums"], int(updates.sum()))
            algo.note_updates(results, int(np.count_nonzero(updates)))  # type: ignore[attr-defined]
        if not are_sound.all():
            check_finite_output(rows, algo.name)
        if not turns:
            return []
        envs.episodes.states = [outputs[f"state_{i}"] for i in range(len(self.steps.state_forms))]
        memory.keep(outputs["memory"])
        if self.learns:
            samples = envs.log.take()
            self._replay.memory.note_written(samples, envs.num_envs)
            algo.note_samples(samples)  # type: ignore[attr-defined]
        return ended

    def _taken_in(self, rows: np.ndarray) -> list[Episode]:
        if not len(rows):
            return []
        turn = self.steps.from_rows(rows.reshape(-1, self.steps.row_width))
        shown = self._back_end.as_shown(turn.numbers, turn.masks)
        actions = self._algo.acting.packed(turn.actions)
        return self._envs.take_in(shown, actions, self._back_end.outcomes_of(turn))

    def _plan_of(self, rounds: Sequence[Round], steps_ahead: int) -> np.ndarray:
        """A row for each call: the steps stored before it, the turns after it, and its `Call`.

        A round without calls has one row, of no updates.
        """
        calls, turns = np.array(rounds).T
        added = (turns.cumsum() - turns) * self.steps.count
        if calls.any():
            calls = calls * self._replay.memory.is_ready(added)
        steps = np.minimum(self._algo.steps_stored + added - steps_ahead * (added == 0), 2**31 - 1)
        rows = np.maximum(calls, 1)
        plan = np.tile(np.array([0, 0, *_NO_CALL], np.int32), (rows.sum(), 1))
        plan[:, 0], plan[rows.cumsum() - 1, 1] = steps.repeat(rows), turns
        if calls.any():
            planned = self._replay.planned_calls(added.repeat(calls))
            plan[(calls > 0).repeat(rows), 2:] = np.transpose(planned)
        return plan

    def _called(self, values: dict[str, Any]) -> dict[str, np.ndarray]:
        try:
            outputs = self._call(values)
        except _REFUSALS as error:
            if not self._may_be_refused:
                raise
            self._compile(xla=False)
            outputs = self._call(values)
            reason = error.message.partition("No registered '")[2].partition("'")[0]
            warnings.warn(
                f"XLA cannot compile {f'the op {reason}' if reason else 'this task'}, so training "
                "loops in the plain graph, which is slower.",
                stacklevel=1,
            )
        self._may_be_refused = False
        return outputs

    def _compile(self, xla: bool) -> None:
        self._may_be_refused = xla
        with extending(self._algo.workspace):
            self._call = CompiledCall(self._job, self._inputs, xla)

    def _placeholders(self) -> Tensors:
        algo, count = self._algo, self.steps.count
        kinds: dict[str, Any] = {
            "plan": (tf.int32, [self.most_rounds, 2 + len(_NO_CALL)]),
            "rounds": (tf.int32, []),
            "planned": (tf.float32, []),
            "lengths": (tf.int32, [count]),
            "memory": (tf.float32, [count, algo.acting.width]),
            "acting_keys": (tf.int32, [self.most_turns, 2]),
            "env_keys": (tf.int32, [self.most_turns, 2]),
            "acting_moments": (self.steps.dtype, [2, algo.observations.scaler.data_dims]),
            "behind": (tf.int32, [count]),
            "position": (tf.int32, []),
            "size": (tf.int32, []),
        }
        states = {f"state_{i}": x for i, x in enumerate(self.steps.state_placeholders())}
        updating = self._replay.update.moments if self.learns else {}
        return {**algo.settings.placeholders, **placeholders(kinds), **states, **updating}

    def _job(self, x: Tensors) -> Tensors:
        algo, steps = self._algo, self.steps

        def one_round(index: tf.Tensor, carry: _Carry) -> _Carry:
            stored, turns, *call = tf.unstack(tf.gather(x["plan"], index))
            paced = algo.paced(
                algo.settings.placeholders, tf.cast(stored, tf.float32), x["planned"]
            )
            is_warming = stored < algo.warm_up_steps if algo.warm_up_steps else False
            with algo.settings.standing_in(paced):
                if self.learns:
                    carry = carry._replace(
                        sums=self._replay.update.in_loop(Call(*call), carry.sums)
                    )
                return repeat(turns, lambda _, last: self._turn(x, last, is_warming), carry)[1]

        names = [f"state_{place}" for place in range(len(steps.state_forms))]
        shape = [steps.count, steps.row_width]
        first = _Carry(
            tf.constant(0),
            [x[name] for name in names],
            x["lengths"],
            x["memory"],
            x["behind"] if self.learns else tf.zeros([steps.count], tf.int32),
            tf.TensorArray(steps.dtype, self.most_turns, element_shape=shape),
            no_sums(),
        )
        last = repeat(x["rounds"], one_round, first)[1]
        states = dict(zip(names, last.states, strict=True))
        return {**states, "memory": last.memory, "rows": last.rows.stack(), "sums": last.sums}

    def _turn(self, x: Tensors, last: _Carry, is_warming: Any) -> _Carry:
        algo, steps = self._algo, self.steps
        numbers, masks = steps.shown(last.states)
        seen = algo.observations.in_graph(numbers, x["acting_moments"])
        seen = tf.cast(seen, algo.observations.dtype)
        allowed = tf.not_equal(masks, 0) if algo.env_spec.has_masks else None
        key, env_key = (tf.gather(x[name], last.turns) for name in ("acting_keys", "env_keys"))
        actions, memory = algo.acting.in_graph(seen, allowed, last.memory, key, is_warming)
        actions = tf.ensure_shape(algo.acting.clipped(actions), [steps.count, None])
        states, lengths, turn = steps.turn(
            last.states, last.lengths, (numbers, masks), actions, env_key
        )
        if self.learns:
            self._store(x, last, turn)
        if algo.acting.width:
            memory = tf.ensure_shape(where_rows(turn.done, 0.0, memory), last.memory.shape)
        behind = tf.where(turn.done, 0, steps.count)
        rows = last.rows.write(last.turns, steps.as_row(turn))
        return _Carry(last.turns + 1, states, lengths, memory, behind, rows, last.sums)

    def _store(self, x: Tensors, last: _Carry, turn: Turn) -> None:
        memory, count = self._replay.memory, self.steps.count
        masks = (turn.masks, turn.new_masks) if self._algo.env_spec.has_masks else ()
        columns = Columns(
            turn.numbers, turn.new_numbers, turn.actions, turn.rewards, turn.terminated, *masks
        )
        table, earlier = memory.buffer.table, last.turns * count
        places = (x["position"] + earlier + tf.range(count)) % table.limit
        table.store(places, memory.layout.join_in_graph(columns))
        if memory.links_steps:
            table.link(places, last.behind, tf.minimum(x["size"] + earlier + count, table.limit))


def _padded(rows: np.ndarray, length: int) -> np.ndarray:
    padded = np.zeros((length, rows.shape[1]), np.int32)
    padded[: len(rows)] = rows
    return padded
