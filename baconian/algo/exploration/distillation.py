"""Random network distillation, of Burda et al. (2019)."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np
import tensorflow as tf

from baconian.algo.exploration.bonus import ExplorationBonus, network_of
from baconian.algo.exploration.renewed import RenewedBonus
from baconian.algo.maths import losses
from baconian.algo.networks.descent import Descent
from baconian.algo.networks.mlp_owner import rows_placeholder
from baconian.common.checks import typechecked
from baconian.common.scalers import RunningStandardScaler
from baconian.common.state import Parts, Role
from baconian.core.env import EnvSpec
from baconian.tf.calls import GraphCall, Tensors
from baconian.tf.mlp import MLP
from baconian.tf.optimizers import Adam

if TYPE_CHECKING:
    from baconian.algo.memory.rows import Batch

_ROLES = ("fixed", "trained")
_FEWEST_ERRORS = 200  # The deviation of a few neighbouring states would make huge bonuses.


class RandomNetworkDistillation(ExplorationBonus):
    """A trained network's squared error against a fixed random one, over its running deviation.

    Both have layers of `widths`, and take the next state. The rate is `lr_share` of the values'.
    """

    @typechecked
    def __init__(
        self,
        env_spec: EnvSpec,
        widths: Sequence[int] = (64, 64, 32),
        lr_share: float = 0.1,
        name: str = "rnd",
    ) -> None:
        super().__init__(env_spec, name)
        self._lr_share = lr_share
        self._errors_seen = RunningStandardScaler(1, epsilon=0.0, role=Role.LEARNER)
        size = env_spec.flat_obs_dim
        with self.workspace.active(), tf.compat.v1.variable_scope(name):
            self._fixed, self._trained = (network_of(x, env_spec, widths) for x in _ROLES)
            self._adam = Adam("adam", self._trained.variables, join_small=True)
            states = rows_placeholder(size, "state")
            self._evaluate = GraphCall([states], [self._errors(states)])
        self.variables = [*self._fixed.variables, *self._trained.variables, *self._adam.variables]

    def compute(self, states: np.ndarray, next_states: np.ndarray) -> np.ndarray:
        (errors,) = self._evaluate(next_states)
        self._errors_seen.update_scaler(errors[:, None])
        if self._errors_seen.data_count < _FEWEST_ERRORS:
            return np.zeros(len(errors))
        return errors / self._errors_seen.divisor

    def learn(self, batch: "Batch", key: tf.Tensor, value_lr: tf.Tensor) -> Tensors:
        descend = Descent(self._adam, lambda: self._lr_share * value_lr)
        loss = descend(
            lambda: losses.normalised_mean(self._errors(batch.next_states), batch.weights)
        )
        return {"bonus_loss": loss}

    def declare_state(self) -> Parts:
        return {**super().declare_state(), "errors": self._errors_seen}

    def _errors(self, states: tf.Tensor) -> tf.Tensor:
        return _squared_errors(self._trained, self._fixed, states)


class RenewedDistillation(RenewedBonus):
    """The same error of the same two networks, as a `RenewedBonus`."""

    @typechecked
    def __init__(
        self,
        env_spec: EnvSpec,
        widths: Sequence[int] = (64, 64, 32),
        lr_share: float = 1.0,
        weight_decay: float = 1e-4,
        name: str = "rnd",
    ) -> None:
        super().__init__(env_spec, lr_share, weight_decay, name)
        with self.workspace.active(), tf.compat.v1.variable_scope(name):
            self._fixed, self._trained = (network_of(x, env_spec, widths) for x in _ROLES)
        self.variables += self._fixed.variables
        self.build(self._trained)

    def errors(self, states: tf.Tensor, next_states: tf.Tensor) -> tf.Tensor:
        return _squared_errors(self._trained, self._fixed, next_states)


def _squared_errors(trained: MLP, fixed: MLP, states: tf.Tensor) -> tf.Tensor:
    return tf.reduce_mean(tf.square(trained(states) - fixed(states)), axis=1)
