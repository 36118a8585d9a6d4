"""A bonus for steps that a learned encoder cannot retrace. N is its number of features."""

from collections.abc import Mapping, Sequence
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
from baconian.common.state import Attributes, Parts, Role
from baconian.core.env import EnvSpec
from baconian.tf.calls import GraphCall, Tensors
from baconian.tf.mlp import MLP, Dropout
from baconian.tf.optimizers import Adam
from baconian.tf.variables import assign, get_variable

if TYPE_CHECKING:
    from baconian.algo.memory.rows import Batch

_LOSS_DECAY = 0.9
_COSTS_REMEMBERED = 1000  # Costs keep falling, so against all earlier ones each would look low.


class ContrastiveRandomWalk(ExplorationBonus):
    """The cost of a walk from a state's features to the next state's and back, clipped to ±1.

    That cost starts near N log N, so the bonus is a constant 1 until the encoder has learned.
    With `standardise`, it is first standardised by the moments of the latest costs. The encoder
    trains at `lr_share` of the values' rate, and starts afresh when the running mean of its loss
    falls below `restart_below`.
    """

    @typechecked
    def __init__(
        self,
        env_spec: EnvSpec,
        standardise: bool = False,
        widths: Sequence[int] = (256, 128, 64),
        dropout: float = 0.3,
        temperature: float = 1.0,
        lr_share: float = 0.01,
        restart_below: float = 5e-3,
        name: str = "crw",
    ) -> None:
        super().__init__(env_spec, name)
        self._standardise, self._dropout, self._temperature = standardise, dropout, temperature
        self._lr_share, self._restart_below = lr_share, restart_below
        self._costs_seen = RunningStandardScaler(
            1, epsilon=0.0, memory=_COSTS_REMEMBERED, role=Role.LEARNER
        )
        self._clipped = self._restarts = 0
        size = env_spec.flat_obs_dim
        with self.workspace.active(), tf.compat.v1.variable_scope(name):
            self._encoder = network_of("encoder", env_spec, widths)
            self._adam = Adam("adam", self._encoder.variables, join_small=True)
            # Below 0 until there has been a loss.
            self._running_loss = get_variable("running_loss", np.array(-1, np.float32), False)
            states = [rows_placeholder(size, "state"), rows_placeholder(size, "next_state")]
            self._evaluate = GraphCall(states, [self._costs(*states)])
            self._read_running_loss = GraphCall([], [self._running_loss.value()])
        self.variables = [*self._encoder.variables, *self._adam.variables, self._running_loss]

    def compute(self, states: np.ndarray, next_states: np.ndarray) -> np.ndarray:
        costs = self._evaluate(states, next_states)[0][:, None]
        if self._standardise:
            self._costs_seen.update_scaler(costs)
            costs = self._costs_seen.process(costs)
        self._clipped += int(np.count_nonzero(np.abs(costs) > 1))
        return np.clip(costs[:, 0], -1, 1)

    def learn(self, batch: "Batch", key: tf.Tensor, value_lr: tf.Tensor) -> Tensors:
        def loss_of() -> tf.Tensor:
            costs = self._costs(batch.states, batch.next_states, Dropout(self._dropout, key))
            return tf.reduce_sum(tf.where(batch.weights > 0, costs, 0.0))

        loss = Descent(self._adam, lambda: self._lr_share * value_lr)(loss_of)
        running = _LOSS_DECAY * self._running_loss + (1 - _LOSS_DECAY) * loss
        self._running_loss.assign(tf.where(self._running_loss < 0, loss, running))
        return {"bonus_loss": loss}

    def after_updates(self, logs: Mapping[str, float]) -> dict[str, float]:
        if self._read_running_loss()[0] < self._restart_below:
            self._restart()
        return super().after_updates(logs) | {
            "bonus_clipped_share": self._clipped / max(self._count, 1),
            "bonus_restarts": self._restarts,
        }

    def declare_state(self) -> Parts:
        counts = Attributes(self, Role.PROGRESS, "_clipped", "_restarts")
        return {**super().declare_state(), "costs": self._costs_seen, "counts": counts}

    def _costs(
        self, states: tf.Tensor, next_states: tf.Tensor, dropout: Dropout | None = None
    ) -> tf.Tensor:
        return _walk_costs(self._encoder, states, next_states, self._temperature, dropout)

    def _restart(self) -> None:
        self._restarts += 1
        self.init()
        seed = self.workspace.scope.seed_for("restart", self.name, self._restarts)
        weights = self._encoder.fresh_weights(np.random.default_rng(seed))
        assign(self.workspace.session, self._encoder.variables, weights)


class RenewedRandomWalk(RenewedBonus):
    """The same cost, of a smaller encoder without dropout or restarts, as a `RenewedBonus`."""

    @typechecked
    def __init__(
        self,
        env_spec: EnvSpec,
        widths: Sequence[int] = (64, 64, 16),
        lr_share: float = 1.0,
        weight_decay: float = 3e-3,
        name: str = "crw",
    ) -> None:
        super().__init__(env_spec, lr_share, weight_decay, name)
        with self.workspace.active(), tf.compat.v1.variable_scope(name):
            self._encoder = network_of("encoder", env_spec, widths)
        self.build(self._encoder)

    def errors(self, states: tf.Tensor, next_states: tf.Tensor) -> tf.Tensor:
        return _walk_costs(self._encoder, states, next_states)


def _walk_costs(
    encoder: MLP,
    states: tf.Tensor,
    next_states: tf.Tensor,
    temperature: float = 1.0,
    dropout: Dropout | None = None,
) -> tf.Tensor:
    features, next_features = tf.split(
        encoder(tf.concat([states, next_states], axis=0), dropout), 2
    )
    return losses.round_trip_cost(features, next_features, temperature)
