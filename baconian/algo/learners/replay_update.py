"""A run of off-policy updates as one compiled call: draw a batch, learn, move the targets."""

import functools
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
import tensorflow as tf

from baconian.algo.learners.replay_memory import ReplayMemory
from baconian.algo.learners.reward_unit import in_units
from baconian.algo.learners.settings import Settings
from baconian.algo.maths import losses
from baconian.algo.memory.rows import Batch
from baconian.algo.memory.sources import GivenRows, Moment, Passes, Source
from baconian.common.error import UsageError
from baconian.config.dict_config import DictConfig
from baconian.tf import draws
from baconian.tf.calls import CompiledCall, Tensors, extending
from baconian.tf.loops import repeat
from baconian.tf.workspace import current_workspace

_OF_SOURCES = ("gamma", "priority_beta")
_RARELY = 2
_MOST_KEYS = 16  # in one update
_PEAK = "max_"
_MOST_LOGGED = 32  # A loop's state needs its shape before the body has named what it logs.


class Call(NamedTuple):
    """How many `updates` a call makes, after `done` earlier ones, from `size` rows and a key.

    The targets move after its update of index `first_move`, and after each `move_every` more.
    """

    updates: Any
    done: Any
    first_move: Any
    move_every: Any
    size: Any
    key_0: Any
    key_1: Any


class Sometimes(NamedTuple):
    """A scalar to log, whose mean is over the updates in which it `counts`."""

    value: tf.Tensor
    counts: tf.Tensor


Logs = Mapping[str, tf.Tensor | Sometimes]
"""Scalars by name. A call reports their means, or the highest of one whose name starts `max_`.

`mean_q` is reported in the task's own unit of reward.
"""

Learn = Callable[[Batch, Moment], tuple[Logs, tf.Tensor]]
"""One update. It gives scalars to log, and each row's temporal-difference error."""


class ReplayUpdate:
    """Repeats `learn`, and after each gives `move_targets` the share to move by, which may be 0.

    Among the `settings` are gamma, tau, priority_beta and the learning `rates`. A bonus learns by
    the first of those.
    """

    def __init__(
        self,
        learn: Learn,
        move_targets: Callable[[tf.Tensor], Any],
        settings: Settings,
        rates: Sequence[str],
        memory: ReplayMemory,
        config: DictConfig,
        source: Source,
        xla: bool,
    ) -> None:
        self._learn, self._move_targets = learn, move_targets
        self._settings, self._value_rate, self._links_steps = settings, rates[0], memory.links_steps
        self._buffer, self._bonus, self._frames = memory.buffer, memory.bonus, memory.frames
        self._source, self._config, self._xla, self._data = source, config, xla, memory.data
        self._workspace = current_workspace()
        self._inputs = {"moments": memory.observations}
        if memory.bonus is not None:
            self._inputs["bonus_moments"] = memory.bonus.observations
        self.moments = {name: each.moments_placeholder() for name, each in self._inputs.items()}
        self.moments["reward_unit"] = tf.compat.v1.placeholder(tf.float32, [2], "reward_unit")
        self._rewards, self._bonuses = memory.rewards, memory.bonuses
        call = tf.compat.v1.placeholder(tf.int32, [len(Call._fields)], "call")
        self._shared = {**settings.placeholders, **self.moments, "call": call}
        if self._bonuses is not None:
            self._shared["usual_reward"] = tf.compat.v1.placeholder(tf.float32, [], "usual_reward")
        self._compile()
        self.input_names = set(self._moving.inputs)

    def draw_from(self, source: Source) -> None:
        """Takes its batches from there from now on."""
        if source is not self._source:
            self._source = source
            with extending(self._workspace):
                self._compile()

    def __call__(self, values: dict[str, Any], call: Call, rows: np.ndarray | None) -> np.ndarray:
        """Learns from the first `call.size` of `rows`, or else from replay. Gives the logs' sums.

        `values` holds those of the settings, and is filled up with the other inputs.
        """
        values.update(self.present_moments(), call=call)
        if self._bonuses is not None:
            values["usual_reward"] = self._rewards.usual_reward
        if rows is not None:
            return self._given(values | {"rows": rows})["sums"]
        values.update(self._source.feed(call.updates, call[-2:]))  # It may read the table.
        if self._data:
            values.update(self._data.feed(call.updates, call[-2:]))
        values.update(self._buffer.table.take_waiting(self._links_steps))
        return (self._moving if call.first_move < call.updates else self._still)(values)["sums"]

    def present_moments(self) -> dict[str, Any]:
        origin = self._buffer.origin.values
        moments = {name: x.moments(origin) for name, x in self._inputs.items() if x.scales}
        return {**moments, "reward_unit": self._rewards.fed}

    def in_loop(self, call: Call, sums: tf.Tensor) -> tf.Tensor:
        """One call's updates as part of a larger job, which is fed `moments`. It adds to `sums`."""
        return self._updates(self._source, self.moments, call, sums)

    def measuring(
        self, losses_of: Callable[[Batch, Moment], Tensors]
    ) -> Callable[[dict[str, Any], np.ndarray], dict[str, float]]:
        """A function from the settings and some rows to their `losses_of`. It changes nothing."""
        given = GivenRows(self._buffer, self._config)

        def job(x: Tensors) -> Tensors:
            moment = Moment(_keys_of(tf.zeros(2, tf.int32), 0).__next__, *[tf.constant(0)] * 2)
            _, batch = given.batch({**x, "size": tf.shape(x["rows"])[0]}, moment)
            rewards, _ = in_units(batch.rewards, x["reward_unit"], n_step=1)
            return losses_of(self._seen(batch, x, "moments")._replace(rewards=rewards), moment)

        with extending(self._workspace):
            call = CompiledCall(job, {**self._shared, **given.placeholders()}, xla=False)

        def measure(values: dict[str, Any], rows: np.ndarray) -> dict[str, float]:
            found = call({**values, **self.present_moments(), "rows": rows})
            return {name: float(loss) for name, loss in found.items()}

        return measure

    def summarised(self, sums: list[float], updates: int) -> dict[str, float]:
        results, remaining = {}, iter(sums)
        for name, is_sometimes in self._logged.items():
            total = next(remaining)
            if count := next(remaining) if is_sometimes else updates:
                results[name] = total if name.startswith(_PEAK) else total / count
        return results

    def _compile(self) -> None:
        source, config, table = self._source, self._config, self._buffer.table
        inputs = {**self._shared, **source.placeholders()}
        inputs |= self._data.placeholders() if self._data else {}
        job = functools.partial(self._job, source)
        prelude = table.linking_prelude if self._links_steps else table.prelude
        self._moving = self._still = CompiledCall(job, inputs, self._xla, prelude)
        moves_rarely = config("target_update_every") > _RARELY * config("train_iter")
        if moves_rarely and not isinstance(source, Passes):
            # Each variable that a call may write adds to its cost, written or not.
            still_job = functools.partial(job, moves_targets=False)
            self._still = CompiledCall(still_job, inputs, self._xla, prelude)

    def prepare_for_given_rows(self) -> None:
        """Builds the call that is otherwise built when `rows` are first given."""
        if not self._source.is_sequential:
            _ = self._given

    @functools.cached_property
    def _given(self) -> CompiledCall:
        with extending(self._workspace):
            given = GivenRows(self._buffer, self._config)
            job = functools.partial(self._job, given)
            return CompiledCall(job, {**self._shared, **given.placeholders()}, self._xla)

    def _job(self, source: Source, x: Tensors, moves_targets: bool = True) -> Tensors:
        call = Call(*tf.unstack(x["call"]))
        return {"sums": self._updates(source, x, call, no_sums(), moves_targets)}

    def _updates(
        self,
        source: Source,
        inputs: Tensors,
        call: Call,
        sums: tf.Tensor,
        moves_targets: bool = True,
    ) -> tf.Tensor:
        settings, key = self._settings, tf.stack(call[-2:])
        x = {**inputs, **{k: settings[k] for k in _OF_SOURCES if k in settings}}
        x["size"] = call.size

        def update(index: tf.Tensor, sums: tf.Tensor) -> tf.Tensor:
            moment = Moment(_keys_of(key, index).__next__, call.done, index)
            places, batch = source.batch(x, moment)
            if self._data and places is not None:
                places, batch = self._data.mixed_into(places, batch, x, moment)
            rewards, unit = in_units(batch.rewards, x["reward_unit"], source.n_step)
            if self._bonuses is not None and batch.bonuses is not None:
                rewards += settings["bonus_scale"] * batch.bonuses * x["usual_reward"]
            seen = self._seen(batch, x, "moments")._replace(rewards=rewards, bonuses=None)
            logs, td_errors = self._learn(seen, moment)
            if (mean_q := logs.get("mean_q")) is not None:
                logs = {**logs, "mean_q": _times(mean_q, unit)}
            if self._bonus is not None:
                if places is not None:  # A bonus is paid for single steps, so it learns from them.
                    batch = self._buffer.batch_at(places, batch.weights, x["gamma"], n_step=1)
                seen = self._seen(batch, x, "bonus_moments")
                if self._bonus.is_renewed and self._bonuses is not None and places is not None:
                    self._bonuses.replace(
                        places, self._bonus.renewed(seen.states, seen.next_states)
                    )
                logs = {
                    **logs,
                    **self._bonus.learn(seen, moment.new_key(), settings[self._value_rate]),
                }
            if places is not None:
                errors = td_errors[: places.shape[0]] if self._data else td_errors
                drawn = (source.of_drawn_steps(each, x, moment) for each in (places, errors))
                self._buffer.note_errors(*drawn)
            if moves_targets:
                since_first = index - call.first_move
                is_due = (since_first >= 0) & tf.equal(since_first % call.move_every, 0)
                self._move_targets(tf.where(is_due, settings["tau"], 0.0))
            self._logged = {name: isinstance(log, Sometimes) for name, log in logs.items()}
            return _added(sums, logs)

        return repeat(call.updates, update, sums)[1]

    def _seen(self, batch: Batch, x: Tensors, moments: str) -> Batch:
        def seen(stored: tf.Tensor) -> tf.Tensor:
            numbers = stored if self._frames is None else self._frames.expand_in_graph(stored)
            return self._inputs[moments].in_graph(numbers, x[moments])

        return batch._replace(states=seen(batch.states), next_states=seen(batch.next_states))


def no_sums() -> tf.Tensor:
    return tf.zeros(_MOST_LOGGED)


def _keys_of(key: tf.Tensor, index: tf.Tensor) -> Iterator[tf.Tensor]:
    """Keys for the update of that `index`. Neighbouring keys give unrelated draws."""
    for use in range(_MOST_KEYS):
        yield draws.shifted(key, index * _MOST_KEYS + use)
    raise UsageError(f"An update can take at most {_MOST_KEYS} keys. Draw more with each.")


def _times(log: tf.Tensor | Sometimes, factor: tf.Tensor) -> tf.Tensor | Sometimes:
    return log._replace(value=factor * log.value) if isinstance(log, Sometimes) else factor * log


def _added(sums: tf.Tensor, logs: Logs) -> tf.Tensor:
    latest, peaks = [], []
    for name, log in logs.items():
        peaks.append(name.startswith(_PEAK))
        if isinstance(log, Sometimes):
            latest += [tf.where(log.counts, log.value, 0.0), tf.cast(log.counts, tf.float32)]
            peaks.append(False)
        else:
            latest.append(log)
    if (spare := _MOST_LOGGED - len(latest)) < 0:
        raise UsageError(f"An update can log at most {_MOST_LOGGED} numbers: {', '.join(logs)}.")
    row = tf.stack([*latest, *[0.0] * spare])
    if not any(peaks):
        return sums + row
    return tf.where(np.pad(peaks, (0, spare)), losses.higher(sums, row), sums + row)
