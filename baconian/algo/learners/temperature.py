"""The weight of an actor's entropy, tuned so that the entropy nears a target."""

import math

import numpy as np
import tensorflow as tf

from baconian.algo.learners.replay_algo import ReplayAlgo

_DISCRETE_SHARE = 0.5  # of the highest entropy that there can be


class Temperature:
    """The setting `temperature` of `algo`, times a gain that learns (Haarnoja et al., 2018)."""

    def __init__(self, algo: ReplayAlgo) -> None:
        learner, self._settings = algo.learner, algo.settings
        actions = algo.env_spec.action_space
        usual = (
            _DISCRETE_SHARE * math.log(actions.flat_dim) if actions.options else -actions.flat_dim
        )
        learner.in_place_of_null["target_entropy"] = usual
        self.log_gain = learner.add_variable("log_temperature_gain", np.zeros((), np.float32))
        self._descend = learner.add_descent("temperature", [self.log_gain], "temperature_lr")

    def value(self) -> tf.Tensor:
        return self._settings["temperature"] * tf.exp(self.log_gain)

    def tune(self, entropy: tf.Tensor, share_of_target: tf.Tensor | float = 1.0) -> None:
        """An `entropy` above that share of its target lowers the temperature."""
        excess = entropy - share_of_target * self._settings["target_entropy"]
        self._descend(lambda: self.log_gain * excess)
