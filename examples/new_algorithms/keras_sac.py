"""SAC with a Keras actor and critic of your own, with normalisation layers.

From this folder, `baconian train keras_sac:KerasSAC --env Pendulum-v1` runs it too.
"""

import argparse
from typing import Any

import keras

import baconian
from baconian.algo import SAC, MLPQValueFunction, SquashedNormalMLPPolicy
from baconian.config import DictConfig
from baconian.core import EnvSpec


def network(config: DictConfig, normalisation: type[keras.Layer], outputs: int) -> keras.Model:
    layers = []
    for units in config("hidden_sizes"):
        layers += [keras.layers.Dense(units), normalisation(), keras.layers.ReLU()]
    return keras.Sequential([*layers, keras.layers.Dense(outputs)])


class KerasSAC(SAC):
    @classmethod
    def make_actor(cls, spec: EnvSpec, config: DictConfig, owner: str) -> Any:
        """From an observation to each action's mean, and then to their log-deviations."""
        model = network(config, keras.layers.BatchNormalization, 2 * spec.flat_action_dim)
        return SquashedNormalMLPPolicy(spec, f"{owner}_actor", f"{owner}_actor", model)

    @classmethod
    def make_critic(cls, spec: EnvSpec, config: DictConfig, owner: str) -> Any:
        """From an observation and an action, side by side, to a value."""
        model = network(config, keras.layers.LayerNormalization, 1)
        return MLPQValueFunction(spec, f"{owner}_critic", f"{owner}_critic", model)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--steps", type=int, default=20_000)
    with baconian.train("keras_sac:KerasSAC", "Pendulum-v1", parser.parse_args().steps) as agent:
        print(f"Mean return: {agent.evaluate(10).mean_return:.0f}")
