"""Pop-Art (van Hasselt et al., 2016): adaptive rescaling of targets that preserves the outputs."""

from collections.abc import Sequence

import numpy as np
import tensorflow as tf

from baconian.algo.maths import losses
from baconian.common.error import InappropriateParameterSetting
from baconian.common.state import Parts, Role, Stateful
from baconian.tf.calls import GraphCall
from baconian.tf.mlp import MLP
from baconian.tf.network import RowNetwork
from baconian.tf.variables import VariablesSlot, get_variable
from baconian.tf.workspace import Session, current_workspace

_LEAST_DEVIATION = 1e-12
_LEAST_SHARE_OF_MEAN = 1e-4  # Below this, float32 would make the standardised targets noise.


class PopArt(Stateful):
    """The running mean and deviation of the targets of `networks`, which give standardised values.

    `online` and `target` each hold (mean, deviation). Both start at 0, so that every first value is
    0 and nothing depends on the rewards' unit.
    """

    def __init__(self, networks: Sequence[RowNetwork]) -> None:
        self._networks = [each for each in networks if isinstance(each, MLP) and each.is_rescalable]
        if len(self._networks) < len(networks):
            raise InappropriateParameterSetting(
                "pop_art needs an mlp_config whose last layer is LINEAR with a bias, and no output "
                "norm or bounds."
            )
        self._workspace = current_workspace()
        self.online = get_variable("pop_art/online", np.zeros(2, np.float32), False)
        self.target = get_variable("pop_art/target", np.zeros(2, np.float32), False)
        self._batches = get_variable("pop_art/batches", np.zeros((), np.int64), False)
        self._variables = [self.online, self.target, self._batches]
        self._read = GraphCall([], [self.online.value(), self.target.value()])

    def init(self) -> None:
        self._workspace.session.run([variable.initializer for variable in self._variables])

    def online_values(self, outputs: np.ndarray, sess: Session | None) -> np.ndarray:
        (mean, deviation), _ = self._read(sess=sess)
        return mean + deviation * outputs

    def target_values(self, outputs: np.ndarray, sess: Session | None) -> np.ndarray:
        _, (mean, deviation) = self._read(sess=sess)
        return mean + deviation * outputs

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
        moments = losses.weighted_mean(targets, weights), losses.weighted_variance(targets, weights)
        mean, deviation = _blended(self.online, *moments, share)
        deviation = tf.maximum(deviation, _LEAST_SHARE_OF_MEAN * tf.abs(mean) + _LEAST_DEVIATION)
        self.online.assign(tf.stack([mean, deviation]))

        # Before the first batch there is nothing to preserve.
        factor = tf.where(count > 1, old_deviation / deviation, 1.0)
        offset = tf.where(count > 1, (old_mean - mean) / deviation, 0.0)
        for network in self._networks:
            network.rescale_output(factor, offset)
        return (targets - mean) / deviation

    def move_target(self, tau: tf.Tensor) -> None:
        """Moves the target's mean and mean square a share `tau` of the way to the online ones."""
        mean, deviation = tf.unstack(self.online)
        self.target.assign(tf.stack(_blended(self.target, mean, deviation**2, tau)))

    def declare_state(self) -> Parts:
        return {"statistics": VariablesSlot(self._workspace, Role.MODEL, self._variables)}


def _blended(
    statistics: tf.Variable, mean: tf.Tensor, variance: tf.Tensor, share: tf.Tensor
) -> tuple[tf.Tensor, tf.Tensor]:
    """The mean and deviation once the mean and the mean square have moved `share` of the way."""
    old_mean, old_deviation = tf.unstack(statistics)
    # The new mean square, less the squared new mean, in a form where nothing cancels.
    within = (1 - share) * old_deviation**2 + share * variance
    between = share * (1 - share) * (mean - old_mean) ** 2
    return (1 - share) * old_mean + share * mean, tf.sqrt(within + between)
