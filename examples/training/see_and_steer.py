"""Trains SAC on a task that shows its goal in an image, and the agent's own place in a vector.

The encoder is chosen from the observation space. With --own, a Keras model takes its place.
"""

import argparse
import tempfile
from pathlib import Path

import keras

import baconian


def own_network() -> keras.Model:
    """An image arrives as floats from 0 to 1, with its channels last."""
    image, position = keras.Input((16, 16, 3), name="image"), keras.Input((2,), name="position")
    seen = keras.layers.Flatten()(keras.layers.Conv2D(8, 4, strides=2, activation="relu")(image))
    seen = keras.layers.Dense(16, activation="tanh")(seen)
    features = keras.layers.Concatenate()([seen, position])
    return keras.Model({"image": image, "position": position}, features)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--steps", type=int, default=15_000)
    parser.add_argument("--own", action="store_true", help="use the Keras model")
    arguments = parser.parse_args()
    keras.utils.set_random_seed(0)  # A Keras model brings its own first weights.
    network = own_network() if arguments.own else None

    with tempfile.TemporaryDirectory() as folder:
        run, task = Path(folder, "run"), "baconian.testing:SeekGoal-v0"
        baconian.train("sac", task, arguments.steps, out=run, network=network).close()
        with baconian.load(run) as agent:  # The run holds the encoder too.
            print(f"Mean return, of about 9.0 at best: {agent.evaluate(50).mean_return:.2f}")


if __name__ == "__main__":
    main()
