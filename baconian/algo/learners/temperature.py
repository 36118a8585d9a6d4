"""The weight of an actor's entropy, tuned so that the entropy nears a target."""

from typing import Any

import numpy as np
import tensorflow as tf

from baconian.algo.learners.replay_algo import ReplayAlgo
from baconian.tf.calls import Tensors
from baconian.tf.variables import get_variable


class Temperature:
    """The setting `temperature` of `algo`, times a gain that learns (Haarnoja et al., 2018)."""

    def __init__(self, algo: ReplayAlgo) -> None:
        self._usual_target = -algo.env_spec.action_space.number_count
        with algo.workspace.active():
            self._log_gain = get_variable(f"{algo.name}/log_temperature_gain", np.zeros((), "f"))
        algo._learner_variables.append(self._log_gain)
        self._descend = algo._add_descent("temperature", [self._log_gain])

    def value(self, settings: Tensors) -> tf.Tensor:
        return settings["temperature"] * tf.exp(self._log_gain)

    def tune(self, entropy: tf.Tensor, settings: Tensors) -> None:
        excess = entropy - settings["target_entropy"]  # Too much entropy lowers the temperature.
        self._descend(lambda: self._log_gain * excess, settings["temperature_lr"])

    def with_target(self, fed: dict[str, Any]) -> dict[str, Any]:
        if fed["target_entropy"] is None:
            fed["target_entropy"] = self._usual_target
        return fed
