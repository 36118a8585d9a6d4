"""Pop-Art (van Hasselt et al., 2016): adaptive rescaling of targets that preserves the outputs."""

from collections.abc import Sequence

import numpy as np
import tensorflow as tf

from baconian.algo import losses
from baconian.common.state import Parts, Role, Stateful
from baconian.tf.calls import GraphCall
from baconian.tf.mlp import MLP
from baconian.tf.variables import VariablesSlot, get_variable
from baconian.tf.workspace import Session, current_workspace

_LEAST_DEVIATION = 1e-12
_LEAST_SHARE_OF_MEAN = 1e-4  # Below this, float32 would make the standardised targets noise.


class PopArt(Stateful):
    """The running mean and deviation of the targets of `networks`, which give standardised values.

    `online` and `target` each hold (mean, deviation). Both start at 0, so that every first value is
    0 and nothing depends on the rewards' unit.
    """

    def __init__(self, networks: Sequence[MLP]) -> None:
        for network in networks:
            network.check_rescalable("pop_art")
        self._networks = networks
        self._workspace = current_workspace()
        self.online = get_variable("pop_art/online", np.zeros(2, np.float32), False)
        self.target = get_variable("pop_art/target", np.zeros(2, np.float32), False)
        self._batches = get_variable("pop_art/batches", np.zeros((), np.int64), False)
        self._variables = [self.online, self.target, self._batches]
        self._read = GraphCall([], [self.online.value()])

    def init(self) -> None:
        self._workspace.session.run([variable.initializer for variable in self._variables])

    def statistics(self, sess: Session | None = None) -> np.ndarray:
        return self._read(sess=sess)[0]

    @staticmethod
    def unnormalised(values: tf.Tensor, statistics: tf.Variable) -> tf.Tensor:
        mean, deviation = tf.unstack(statistics)
        return mean + deviation * values

    def adapt(self, targets: tf.Tensor, weights: tf.Tensor, rate: tf.Tensor) -> tf.Tensor:
        """Takes in `targets` [B], rescales the networks to match, and standardises the targets."""
        old_mean, old_deviation = tf.unstack(self.online)
        count = self._batches.assign_add(1)
        share = tf.maximum(rate, 1 / tf.cast(count, tf.float32))  # a plain average at first
        weights /= tf.reduce_sum(weights)
        shift = losses.weighted_mean(targets, weights) - old_mean
        # The running mean square, less the squared mean, in a form where nothing cancels.
        within = (1 - share) * old_deviation**2 + share * losses.weighted_variance(targets, weights)
        mean = old_mean + share * shift
        deviation = tf.sqrt(within + share * (1 - share) * shift**2)
        deviation = tf.maximum(deviation, _LEAST_SHARE_OF_MEAN * tf.abs(mean) + _LEAST_DEVIATION)
        self.online.assign(tf.stack([mean, deviation]))

        # Before the first batch there is nothing to preserve.
        factor = tf.where(count > 1, old_deviation / deviation, 1.0)
        offset = tf.where(count > 1, (old_mean - mean) / deviation, 0.0)
        for network in self._networks:
            network.rescale_output(factor, offset)
        return (targets - mean) / deviation

    def declare_state(self) -> Parts:
        return {"statistics": VariablesSlot(self._workspace, Role.MODEL, self._variables)}
