"""Drives an algorithm's `learn` on whole runs of steps."""

from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
import tensorflow as tf

from baconian.algo.learners.acting_algo import ActingAlgo
from baconian.algo.memory.paths import Paths
from baconian.algo.policy.stochastic_mlp import StochasticMLPPolicy
from baconian.common.checks import check_finite_results
from baconian.common.memory import check_room
from baconian.common.sample_data import TransitionData
from baconian.tf.calls import CompiledCall, Tensors, placeholders
from baconian.tf.loops import FEWEST_ROWS, pad_rows
from baconian.tf.workspace import Session


class RolloutLearner:
    """Puts steps in order as `Paths`, and makes one compiled call of `learn` on them.

    `learn` may also read the algorithm's settings, and the placeholders `inputs`.
    """

    def __init__(
        self,
        algo: ActingAlgo,
        policy: StochasticMLPPolicy,
        learn: Callable[[Paths, tf.Tensor], Tensors],
        inputs: Tensors,
        xla: bool,
    ) -> None:
        self._algo, self._policy, self.uses_xla = algo, policy, xla
        spec = algo.env_spec
        states = (algo.observations.dtype, [None, spec.flat_obs_dim])
        actions, column = (tf.float32, [None, policy.action_width]), (tf.float32, [None])
        masks = (tf.bool, [None, spec.mask_size]) if spec.has_masks else None
        kinds = Paths(states, states, actions, column, column, column, (tf.int32, []), masks)
        own = placeholders(
            {k: x for k, x in kinds._asdict().items() if x} | {"key": (tf.int32, [2])}
        )
        paths = Paths._make(map(own.get, Paths._fields))
        self._call = CompiledCall(
            lambda x: learn(paths, x["key"]), {**algo.settings.placeholders, **inputs, **own}, xla
        )
        self.input_names = set(self._call.inputs)

    def paths_of(self, steps: TransitionData) -> tuple[np.ndarray, Paths]:
        """The order of `chain`, and in that order the steps as arrays, without padding."""
        order, continues = steps.chain()
        states, next_states = steps.state_set[order], steps.new_state_set[order]
        actions = self._policy.encode_actions(steps.action_set[order])
        rewards, terminated = steps.reward_set[order], steps.terminated_set[order]
        allowed = steps("mask_set")[order] if self._algo.env_spec.has_masks else None
        columns = (states, next_states, actions, rewards, terminated, continues)
        return order, Paths(*columns, len(steps), allowed)

    def update(
        self, paths: Paths, fed: Mapping[str, Any], sess: Session | None, rows: int = FEWEST_ROWS
    ) -> dict[str, np.ndarray]:
        """Calls `learn` on `paths`, padded to at least that many `rows`."""
        named = paths._asdict().items()
        padded = {k: pad_rows(x, rows) if isinstance(x, np.ndarray) else x for k, x in named}
        return self._call({**fed, **padded, "key": self._algo.update_keys.next_key()}, sess)

    def check_fits(self, steps: int, steps_key: str, *batch_keys: str) -> None:
        """An update holds `steps`, or the whole run's, several times, and a minibatch too."""
        algo = self._algo
        rows = min(steps, algo.last_step or steps) + max(algo.config(k) or 0 for k in batch_keys)
        row_bytes = self._policy.network.bytes_per_row + 32 * algo.env_spec.flat_obs_dim
        check_room(rows * row_bytes, "An update", " or ".join((steps_key, *batch_keys)))

    @staticmethod
    def as_results(outputs: Mapping[str, np.ndarray], steps: int) -> dict[str, float]:
        results = {name: value.item() for name, value in outputs.items()}
        check_finite_results(results, steps)
        return results
