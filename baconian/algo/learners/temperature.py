"""The weight of an actor's entropy, tuned so that the entropy nears a target."""

import numpy as np
import tensorflow as tf

from baconian.algo.learners.replay_algo import ReplayAlgo


class Temperature:
    """The setting `temperature` of `algo`, times a gain that learns (Haarnoja et al., 2018)."""

    def __init__(self, algo: ReplayAlgo) -> None:
        learner, self._settings = algo.learner, algo.settings
        learner.in_place_of_null["target_entropy"] = -algo.env_spec.action_space.number_count
        self.log_gain = learner.add_variable("log_temperature_gain", np.zeros((), np.float32))
        self._descend = learner.add_descent("temperature", [self.log_gain], "temperature_lr")

    def value(self) -> tf.Tensor:
        return self._settings["temperature"] * tf.exp(self.log_gain)

    def tune(self, entropy: tf.Tensor) -> None:
        excess = entropy - self._settings["target_entropy"]  # An excess lowers the temperature.
        self._descend(lambda: self.log_gain * excess)
