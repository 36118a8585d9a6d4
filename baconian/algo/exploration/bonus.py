"""The base of the bonuses. B is the number of steps, and O the flat observation size."""

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING

import numpy as np
import tensorflow as tf

from baconian.algo.networks.observation_input import ObservationInput
from baconian.common.checks import all_finite
from baconian.common.error import NonFiniteError, ShapeNotCompatibleError
from baconian.common.state import Attributes, Parts, Role
from baconian.core.basic import Basic
from baconian.core.blueprint import Rebuildable
from baconian.core.env import EnvSpec
from baconian.tf.calls import Tensors
from baconian.tf.mlp import MLP, make_mlp_config
from baconian.tf.variables import VariablesSlot
from baconian.tf.workspace import current_workspace

if TYPE_CHECKING:
    from baconian.algo.memory.rows import Batch


class ExplorationBonus(Basic, Rebuildable):
    """A reward for novelty, which is worked out as a step is stored and kept with it.

    A subclass implements `compute`. If it learns, it lists its `variables` and implements `learn`.
    States come flat, standardised and clipped to ±5, however the algorithm's networks take them.
    """

    is_renewed = False
    """Whether `renewed` replaces the bonus of a step whenever it is drawn. If so, it fades too."""

    def __init__(self, env_spec: EnvSpec, name: str = "bonus") -> None:
        super().__init__(name)
        self.env_spec = env_spec
        self.workspace = current_workspace()
        self.observations = ObservationInput(env_spec.obs_space, clip=5.0, role=Role.LEARNER)
        self.variables: list[tf.Variable] = []
        self._count, self._sum = 0, 0.0

    def __call__(self, states: np.ndarray, next_states: np.ndarray) -> np.ndarray:
        bonuses = np.asarray(self.compute(states, next_states))
        if np.shape(bonuses) != (len(states),):
            raise ShapeNotCompatibleError(f"{self.name} must give one bonus for each step.")
        if not all_finite(bonuses):
            raise NonFiniteError(f"The bonus of {self.name} is not finite at step {self._count}.")
        self._count += len(bonuses)
        self._sum += float(bonuses.sum())
        return bonuses

    def compute(self, states: np.ndarray, next_states: np.ndarray) -> np.ndarray:
        """[B]: the bonus of each new step, from two arrays [B, O]."""
        raise NotImplementedError

    def renewed(self, states: tf.Tensor, next_states: tf.Tensor) -> tf.Tensor:
        """[B]: what `compute` would give now, in the graph."""
        raise NotImplementedError

    def init(self) -> None:
        self.workspace.session.run([variable.initializer for variable in self.variables])

    def learn(self, batch: "Batch", key: tf.Tensor, value_lr: tf.Tensor) -> Tensors:
        """Runs in the graph with each update, on its single steps. Gives scalars to log."""
        return {}

    def after_updates(self, logs: Mapping[str, float]) -> dict[str, float]:
        """Runs on the host after each call of `train`, with its results. Gives more of them."""
        return {"bonus_mean": self._sum / max(self._count, 1)}

    def declare_state(self) -> Parts:
        return {
            **super().declare_state(),
            "variables": VariablesSlot(self.workspace, Role.LEARNER, self.variables),
            "observations": self.observations,
            "totals": Attributes(self, Role.PROGRESS, "_count", "_sum"),
        }


class ConstantBonus(ExplorationBonus):
    """1 for every step: the control that shows whether a bonus does more than shift rewards."""

    def compute(self, states: np.ndarray, next_states: np.ndarray) -> np.ndarray:
        return np.ones(len(states))


def network_of(name: str, env_spec: EnvSpec, widths: Sequence[int]) -> MLP:
    """One that takes a state. The last of its `widths` is that of its output."""
    layers = make_mlp_config(widths[:-1], widths[-1], "relu", orthogonal=False)
    return MLP(name, env_spec.flat_obs_dim, layers)
