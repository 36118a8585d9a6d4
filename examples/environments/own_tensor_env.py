"""Your own task in TensorFlow ops, on which ten million steps take about a minute."""

import argparse

import gymnasium
import numpy as np
import tensorflow as tf

import baconian
from baconian.envs import TensorEnv
from baconian.tf import draws


class Hover(TensorEnv):
    """Bring a drone to rest at the origin, in gusts. Its state is a position and a velocity."""

    observation_space = gymnasium.spaces.Box(-np.inf, np.inf, (4,))
    action_space = gymnasium.spaces.Box(-1, 1, (2,))
    max_episode_steps = 100

    def reset_batch(self, count: int, key: tf.Tensor) -> tf.Tensor:
        position = 2 * draws.uniform([count, 2], key) - 1
        return tf.concat([position, tf.zeros([count, 2])], axis=1)

    def step_batch(self, state: tf.Tensor, actions: tf.Tensor, key: tf.Tensor) -> tuple:
        position, velocity = tf.split(state, 2, axis=1)
        gusts = 0.2 * draws.normal(tf.shape(velocity), key)
        velocity += 0.1 * (actions + gusts)
        position += 0.1 * velocity
        distance = tf.norm(position, axis=1)
        new_state = tf.concat([position, velocity], axis=1)
        return new_state, tf.exp(-4 * distance), distance > 3, {"distance": distance}


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--steps", type=int, default=10_000_000)
    config = {"num_envs": 128, "rollout_steps": 8192, "batch_size": 1024, "hidden_sizes": [32, 32]}
    config |= {"policy_train_iter": 2, "value_func_train_iter": 2, "gamma": 0.95}
    config |= {"policy_lr": 0.003, "value_func_lr": 0.003}
    with baconian.train("ppo", Hover(), parser.parse_args().steps, config=config) as agent:
        result = agent.evaluate(20)
        print(f"It ends {result.metrics['distance']:.2f} from the origin.")
        print(f"Mean return: {result.mean_return:.0f}")
