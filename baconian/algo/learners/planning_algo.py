"""What the algorithms that plan afresh at each step share."""

import math
import zlib
from collections.abc import Sequence
from typing import Any

import numpy as np
import tensorflow as tf

from baconian.algo.algo import SamplingPlan
from baconian.algo.dynamics import ContinuousMLPGlobalDynamicsModel
from baconian.algo.dynamics.world import World
from baconian.algo.learners.model_based import ModelBasedAlgo
from baconian.algo.planning.planner import Planner, checked_plan, first_actions, shifted
from baconian.common.precision import PrecisionWatch
from baconian.common.samples import Samples, separate_runs
from baconian.common.state import GrowingArrays, Parts, Role, Stateful
from baconian.core.per_asker import PerAsker
from baconian.core.recorder import record_return_decorator
from baconian.core.status import register_counter_info_to_status_decorator


class PlanningAlgo(ModelBasedAlgo):
    """A subclass implements `_build_planner` and `_planner_settings`."""

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        self._plans = PerAsker(self, lambda _: _LastPlans())
        self._built_for: World | None = None
        self._precision = PrecisionWatch(self.env_spec.obs_space, self.name)

    def sampling_plan(self, num_envs: int) -> SamplingPlan:
        first = self._warm_up_steps if math.isfinite(self._warm_up_steps) else 0
        every = max(self.config("model_train_every"), 1) if self._world.learns else num_envs
        return SamplingPlan(every, num_envs, int(first), keeps_samples=True)

    @register_counter_info_to_status_decorator(1, "predict_counter")
    def predict(
        self,
        obs: Any,
        is_reward_func: bool | None = None,
        batch_flag: bool = False,
        deterministic: bool = False,
        action_mask: Any = None,
    ) -> Any:
        """The first action of the best path from `obs`, or for a batch, that of each row.

        If `is_reward_func` is false, the function is a cost. By default only a `CostFunc` is.
        A `deterministic` search draws its paths from a seed that the observation decides.
        """
        observations, is_single = self.env_spec.obs_space.as_batch(obs)
        masks = self.env_spec.masks_for(observations, action_mask)
        actions = self._random_actions(len(observations), masks, deterministic)
        if actions is None:
            is_reversed = is_reward_func is not None and bool(is_reward_func) == self._world.is_cost
            actions = self._planned(
                observations, masks, -1.0 if is_reversed else 1.0, deterministic
            )
        return (
            self.env_spec.action_space.unpack(actions[0])
            if is_single and not batch_flag
            else actions
        )

    def append_to_memory(self, samples: Samples) -> None:
        for steps in separate_runs(samples):
            self._precision.see(steps.state_set)
        super().append_to_memory(samples)

    @record_return_decorator(which_recorder="self")
    @register_counter_info_to_status_decorator(1, "train_counter", under_status="TRAIN")
    def train(self, batch_data: Samples | None = None, **_: Any) -> dict[str, float]:
        """Fits the model to `batch_data`, or else to the memory."""
        super().train()
        if not self._world.learns:
            return {}
        is_mlp = isinstance(self.dynamics_model, ContinuousMLPGlobalDynamicsModel)
        return self._fit(batch_data, "mlp_dynamics" if is_mlp else self.dynamics_model.name)

    @property
    def memory_size(self) -> int:
        """The last path, and 1 if there is one."""
        return math.prod(self._planner.path_shape) + 1 if self.setting("warm_start") else 0

    def act_in_graph(
        self, numbers: tf.Tensor, memory: tf.Tensor, allowed: tf.Tensor | None = None
    ) -> tuple[tf.Tensor, tf.Tensor]:
        planner, settings = self._planner, self._planner_settings(1.0)
        size = math.prod(planner.path_shape)

        def plan(row: tuple[tf.Tensor, ...]) -> tf.Tensor:
            state, last, mask = row
            path = tf.reshape(last[:size], planner.path_shape)
            guess = {"guess": tf.concat([path[1:], path[-1:]], 0), "has_guess": last[size] > 0}
            found = planner.in_graph(
                {"state": state, "allowed": mask, "key": _key_in_graph(state), **guess}, settings
            )
            is_sound = tf.math.is_finite(found["return"])
            return tf.reshape(tf.where(is_sound, found["path"], math.nan), [size])

        padded = tf.pad(memory, [[0, 0], [0, size + 1 - self.memory_size]])
        if allowed is None:
            allowed = tf.ones([tf.shape(numbers)[0], self.env_spec.choices.width], tf.bool)
        rows = (tf.cast(numbers, tf.float32), padded, allowed)
        paths = tf.map_fn(
            plan, rows, fn_output_signature=tf.TensorSpec([size]), parallel_iterations=1
        )
        remembered = tf.pad(paths, [[0, 0], [0, 1]], constant_values=1)[:, : self.memory_size]
        return paths[:, : planner.path_shape[1]], remembered

    def reset(self, env_indices: Sequence[int] | None = None) -> None:
        self._plans.present.forget(env_indices)

    def declare_state(self) -> Parts:
        return {**super().declare_state(), **self._plans.declared_as("plans")}

    def _plan(
        self,
        state: np.ndarray,
        guess: np.ndarray | None,
        key: np.ndarray,
        sign: float,
        allowed: np.ndarray | None = None,
    ) -> tuple[np.ndarray, float]:
        """The actions [H, A] that make `sign` times the reward greatest, and that return."""
        return self._planner(state, guess, key, self._planner_settings(sign), allowed)

    def _planner_settings(self, sign: float) -> dict[str, float]:
        raise NotImplementedError

    @property
    def _warm_up_steps(self) -> float:
        steps = super()._warm_up_steps
        if math.isfinite(steps) and not (steps and self._world.learns):
            return 0
        return max(steps, self.config("model_train_every"))  # The first fit comes no sooner.

    def _random_actions(
        self, count: int, masks: np.ndarray | None, deterministic: bool
    ) -> np.ndarray | None:
        """Whatever `warm_up_steps` is, they go on until there is a reward to plan for."""
        if self.is_training and not deterministic and self._world.reward.is_untrained:
            return self.env_spec.choices.sample(count, self._draws.rng, masks)
        return super()._random_actions(count, masks, deterministic)

    def _build_planner(self) -> Planner:
        raise NotImplementedError

    @property
    def _planner(self) -> Planner:
        """It is built again if the reward or the ends have been replaced."""
        if self._built_for is not self._world:
            with self.workspace.active():
                self._built_planner, self._built_for = self._build_planner(), self._world
        return self._built_planner

    def _init_parts(self) -> None:
        super()._init_parts()
        _ = self._planner

    def _planned(
        self, observations: np.ndarray, masks: np.ndarray | None, sign: float, deterministic: bool
    ) -> np.ndarray:
        states = self.env_spec.obs_space.to_numbers(observations).astype(np.float32)
        # A run may test its agent before the first fit, when every path pays alike.
        if self.planned_steps is None and not (self.is_testing and self._steps):
            self._world.reward.check_trained()
        guesses = self._plans.present.guesses(len(states))
        paths = []
        for row, (state, guess) in enumerate(zip(states, guesses, strict=True)):
            allowed = None if masks is None else masks[row]
            key = _key_of(state) if deterministic else self.acting_keys.next_key()
            paths.append(checked_plan(state, *self._plan(state, guess, key, sign, allowed)))
        self._plans.present.keep(paths if self.setting("warm_start") else [])
        return first_actions(self.env_spec, paths)


def _key_of(state: np.ndarray) -> np.ndarray:
    return np.array([0, zlib.crc32(state.tobytes()) >> 1], np.int32)


def _key_in_graph(state: tf.Tensor) -> tf.Tensor:
    """`_key_of`. Each bit of the state flips its own set of the checksum's bits."""
    words, places = state.shape[0], np.arange(32, dtype=np.uint32)
    blank = _key_of(np.zeros(words, np.uint32))[1]
    alone = (
        np.eye(1, words, word, np.uint32) << place for word in range(words) for place in places
    )
    flips = np.array([_key_of(bits)[1] ^ blank for bits in alone], np.int32)

    def bits_of(numbers: Any) -> tf.Tensor:
        return tf.bitwise.right_shift(numbers[:, None], places.astype(np.int32)) & 1

    is_set = tf.reshape(bits_of(tf.bitcast(state, tf.int32)), [-1, 1])
    parities = tf.reduce_sum(is_set * bits_of(flips), axis=0) % 2
    flipped = tf.reduce_sum(tf.bitwise.left_shift(parities, places.astype(np.int32)))
    return tf.stack([0, tf.bitwise.bitwise_xor(flipped, blank)])


class _LastPlans(Stateful):
    """The path that each row of the last batch chose, and whether its episode goes on."""

    def __init__(self) -> None:
        self.keep([])

    def keep(self, paths: Sequence[np.ndarray]) -> None:
        self.paths, self.is_running = np.array(paths, np.float32), np.ones(len(paths), bool)

    def guesses(self, count: int) -> list[np.ndarray | None]:
        if count != len(self.paths):
            return [None] * count
        pairs = zip(self.paths, self.is_running, strict=True)
        return [shifted(path) if is_running else None for path, is_running in pairs]

    def forget(self, rows: Sequence[int] | None) -> None:
        if rows is None or max(rows) >= len(self.paths):
            self.keep([])
        else:
            self.is_running[list(rows)] = False

    def declare_state(self) -> Parts:
        return {"last": GrowingArrays(self, Role.PROGRESS, "paths", "is_running")}
