"""Rollouts of a learner in a model, many at once and in one call, as samples to learn from.

N is the number of rollouts, O the flat size of a state, and M of a mask, which may be 0.
"""

from typing import Any, NamedTuple

import numpy as np
import tensorflow as tf

from baconian.algo.algo import Algo
from baconian.algo.dynamics.world import World
from baconian.algo.dynamics.world_env import WorldEnv
from baconian.algo.learners.acting_algo import ActingAlgo
from baconian.algo.learners.graph_loop import suits_loop
from baconian.common.error import NonFiniteError
from baconian.common.sample_data import TransitionData
from baconian.common.seeding import KeyStream
from baconian.envs.tensor.steps import as_actions, where_rows
from baconian.tf.calls import CompiledCall, Tensors, call_host, extending, placeholders
from baconian.tf.loops import repeat


class RealStates(NamedTuple):
    """Packed `observations`, and their `masks` [N, M]."""

    observations: np.ndarray
    masks: np.ndarray


class _Carry(NamedTuple):
    states: tf.Tensor
    masks: tf.Tensor
    memory: tf.Tensor
    is_running: tf.Tensor
    steps: dict[str, tf.TensorArray]


class Imagination:
    """`learner` acts in `world`, greedily unless it `explores`."""

    def __init__(self, world: World, learner: Algo, explores: bool) -> None:
        self.world, self._env, self._spec = world, WorldEnv(world), learner.env_spec
        is_in_graph = isinstance(learner, ActingAlgo) and suits_loop(learner)
        states = (tf.float32, [None, world.state_width])
        masks = (tf.bool, [None, self._spec.mask_size])
        kinds = {"starts": states, "masks": masks, "lenders": states, "lent_masks": masks}
        with extending(world.model.workspace):
            self._actor: Any = (_InGraph if is_in_graph else _OnHost)(learner, explores)  # type: ignore[arg-type]
            inputs = placeholders({**kinds, "env_keys": (tf.int32, [None, 2])})
            # XLA would compile again for each number and length of rollouts.
            self._call = CompiledCall(self._job, {**inputs, **self._actor.inputs}, xla=False)

    def __call__(
        self, starts: RealStates, lenders: RealStates, length: int, seed: int
    ) -> TransitionData:
        """Up to `length` steps from each of `starts`, whose index is its `env_index_set`.

        The starts are shared among the model's members in equal blocks. A rollout stops where it
        ends, and is cut short before a step that diverges. A model predicts no masks, so an
        imagined state has that of the nearest of the `lenders`.
        """
        self.world.reward.check_trained()
        space = self._spec.obs_space
        found = self._call(
            {
                **self._actor.values(length),
                "starts": space.to_numbers(starts.observations),
                "masks": starts.masks,
                "lenders": space.to_numbers(lenders.observations),
                "lent_masks": lenders.masks,
                "env_keys": KeyStream(seed).next_keys(length),
            }
        )
        actions = self._actor.packed(np.concatenate(found.pop("actions")))
        is_kept = found.pop("is_kept")
        if not is_kept.any():
            raise NonFiniteError(
                "Every rollout diverges at once: the model or the reward is not finite."
            )
        sets = {name: values[is_kept] for name, values in found.items()}
        sets |= {name: space.from_numbers(sets[name]) for name in ("state_set", "new_state_set")}
        sets |= {"action_set": actions[is_kept.ravel()], "env_index_set": is_kept.nonzero()[1]}
        steps = TransitionData(self._spec)
        steps.extend({**sets, "truncated_set": False, "start_set": False})
        steps.cut_ends()
        return steps

    def _job(self, x: Tensors) -> Tensors:
        starts = x["starts"]
        kinds = dict.fromkeys(("state_set", "actions", "new_state_set", "reward_set"), tf.float32)
        masks = ("mask_set", "new_mask_set") if self._spec.has_masks else ()
        kinds |= dict.fromkeys(("done_set", "is_kept", *masks), tf.bool)
        length = tf.shape(x["env_keys"])[0]
        first = _Carry(
            starts,
            x["masks"],
            tf.zeros([tf.shape(starts)[0], self._actor.width]),
            tf.ones_like(starts[:, 0], tf.bool),
            {name: tf.TensorArray(kind, 0, dynamic_size=True) for name, kind in kinds.items()},
        )
        _, last = repeat(
            length,
            lambda index, carry: self._step(x, index, carry),
            first,
            until=lambda carry: ~tf.reduce_any(carry.is_running),
        )
        return {name: rows.stack() for name, rows in last.steps.items()}

    def _step(self, x: Tensors, index: tf.Tensor, last: _Carry) -> _Carry:
        spec, key = self._spec, tf.gather(x["env_keys"], index)
        allowed = last.masks if spec.has_masks else None
        actions, memory = self._actor.act(x, index, last.states, allowed, last.memory)
        given = as_actions(actions, spec.action_space)
        new_states, rewards, done = self._env.step_batch(last.states, given, key)
        is_kept = last.is_running & tf.math.is_finite(rewards)
        goes_on, masks = is_kept & ~done, last.masks
        step = {"state_set": last.states, "actions": actions, "new_state_set": new_states}
        step |= {"reward_set": rewards, "done_set": done, "is_kept": is_kept}
        if spec.has_masks:
            nearest = _nearest(where_rows(is_kept, new_states, x["starts"]), x["lenders"])
            masks = tf.gather(x["lent_masks"], nearest)
            step |= {"mask_set": last.masks, "new_mask_set": masks}
        # Stopped rows stay, so that each of the others keeps its member.
        return _Carry(
            tf.ensure_shape(where_rows(goes_on, new_states, x["starts"]), last.states.shape),
            masks,
            tf.ensure_shape(memory, last.memory.shape),
            goes_on,
            {name: rows.write(index, step[name]) for name, rows in last.steps.items()},
        )


class _InGraph:
    """A learner's `act`. Each rollout has a memory of its own, so real episodes keep theirs."""

    def __init__(self, learner: ActingAlgo, explores: bool) -> None:
        self._learner, self._explores = learner, explores
        self.width, self.packed = learner.acting.width, learner.acting.packed
        own = placeholders({"acting_keys": (tf.int32, [None, 2]), "is_warming": (tf.bool, [])})
        own["acting_moments"] = learner.observations.moments_placeholder()
        self.inputs = {**learner.settings.placeholders, **own}

    def values(self, length: int) -> dict[str, Any]:
        learner = self._learner
        return {
            **learner.fed_settings(),
            "acting_keys": learner.acting_keys.next_keys(length) if self._explores else None,
            "is_warming": learner.steps_stored < learner.warm_up_steps,
            "acting_moments": np.concatenate(learner.observations.scaler.mean_and_divisor()),
        }

    def act(
        self, x: Tensors, index: tf.Tensor, states: tf.Tensor, allowed: Any, memory: tf.Tensor
    ) -> tuple[tf.Tensor, tf.Tensor]:
        learner = self._learner
        seen = learner.observations.in_graph(states, x["acting_moments"])
        key = tf.gather(x["acting_keys"], index) if self._explores else None
        is_warming = x["is_warming"] if self._explores and learner.warm_up_steps else False
        actions, memory = learner.acting.in_graph(seen, allowed, memory, key, is_warming)
        return learner.acting.clipped(actions), memory


class _OnHost:
    """Any other learner's `predict`, which the graph calls at each step."""

    width = 0

    def __init__(self, learner: Algo, explores: bool) -> None:
        self._learner, self._spec = learner, learner.env_spec
        self._options: dict[str, Any] = {} if explores else {"deterministic": True}
        self.inputs: Tensors = {}
        self.packed = self._spec.action_space.from_numbers

    def values(self, length: int) -> dict[str, Any]:
        return {}

    def act(
        self, x: Tensors, index: tf.Tensor, states: tf.Tensor, allowed: Any, memory: tf.Tensor
    ) -> tuple[tf.Tensor, tf.Tensor]:
        actions = call_host(self._predicted, states, *([] if allowed is None else [allowed]))
        return tf.ensure_shape(actions, [None, self._spec.action_space.number_count]), memory

    def _predicted(self, states: np.ndarray, masks: np.ndarray | None = None) -> np.ndarray:
        options = self._options | ({} if masks is None else {"action_mask": masks.copy()})
        observations = self._spec.obs_space.from_numbers(states.copy())
        space = self._spec.action_space
        actions = self._learner.predict(observations, batch_flag=True, **options)
        return space.to_numbers(space.as_batch(actions)[0]).astype(np.float32)


def _nearest(states: tf.Tensor, others: tf.Tensor) -> tf.Tensor:
    """[N]: places among `others`, with each entry measured by its spread there."""
    centre, spread = tf.reduce_mean(others, axis=0), tf.math.reduce_std(others, axis=0)
    states, others = (tf.math.divide_no_nan(rows - centre, spread) for rows in (states, others))
    closeness = 2 * tf.matmul(states, others, transpose_b=True) - tf.reduce_sum(others**2, axis=1)
    return tf.argmax(closeness, axis=1)
