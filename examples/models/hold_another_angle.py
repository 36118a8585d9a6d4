"""PETS learns to swing the pendulum up. With no further step, it then holds it at another angle."""

import argparse
import tempfile

import gymnasium
import numpy as np
import tensorflow as tf

import baconian
from baconian.experiment import AgentHandle

ANGLE = 0.3  # radians from upright; beyond 0.4 the motor is too weak


def leaning(states: tf.Tensor, actions: tf.Tensor, new_states: tf.Tensor) -> tf.Tensor:
    cos, sin, speed = tf.unstack(new_states, axis=1)
    distance = tf.sqrt(tf.square(cos - np.cos(ANGLE)) + tf.square(sin - np.sin(ANGLE)))
    return -3 * distance - 0.05 * tf.square(speed)


def last_angle(agent: AgentHandle) -> float:
    """The mean over the last quarter of an episode."""
    env, angles = gymnasium.make("Pendulum-v1"), []
    observation, _ = env.reset(seed=0)
    for _ in range(200):
        observation, *_ = env.step(agent.predict(observation))
        angles.append(np.arctan2(observation[1], observation[0]))
    return float(np.mean(angles[-50:]))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--steps", type=int, default=1200)
    steps = parser.parse_args().steps
    with tempfile.TemporaryDirectory() as run:
        with baconian.train(
            "pets", "Pendulum-v1", steps, out=run, config={"eval_episodes": 0}
        ) as agent:
            print(f"With the task's reward, it holds the angle {last_angle(agent):.2f}")
        with baconian.load(run, reward_func=leaning) as agent:
            print(f"With the new one, which asks for {ANGLE}: {last_angle(agent):.2f}")


if __name__ == "__main__":
    main()
