"""Lands a rocket by planning with its equations and a cost. Nothing is learned.

python examples/models/own_equations.py
"""

import argparse

import numpy as np
import tensorflow as tf

from baconian.algo import ILQR, ModelPredictiveControl
from baconian.algo.dynamics import CostFunc, EquationsModel
from baconian.common.spaces import Box
from baconian.config import DictConfig
from baconian.core import EnvSpec
from baconian.tf import Workspace

GRAVITY, TIME_STEP = 9.8, 0.1
# The state is the height and the upward speed. The action is the engine's acceleration.
ROCKET = EnvSpec(Box(-np.inf, np.inf, (2,)), Box(0.0, 20.0, (1,)))


def equations(states: tf.Tensor, actions: tf.Tensor) -> tf.Tensor:
    height, speed = tf.unstack(states, axis=1)
    speed += TIME_STEP * (actions[:, 0] - GRAVITY - 0.01 * speed * tf.abs(speed))
    return tf.stack([height + TIME_STEP * speed, speed], axis=1)


def cost(states: tf.Tensor, actions: tf.Tensor, new_states: tf.Tensor) -> tf.Tensor:
    height, speed = tf.unstack(new_states, axis=1)
    underground = tf.nn.relu(-height)
    return height**2 + 0.3 * speed**2 + 0.01 * (actions[:, 0] - GRAVITY) ** 2 + 100 * underground**2


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("planner", nargs="?", default="cem", choices=["cem", "mppi", "ilqr"])
    name = parser.parse_args().planner
    with Workspace(seed=0):
        model, objective = EquationsModel(ROCKET, equations), CostFunc(cost=cost)
        planner: ILQR | ModelPredictiveControl
        if name == "ilqr":
            planner = ILQR(ROCKET, model, DictConfig.from_template("ilqr"), reward_func=objective)
        else:
            config = DictConfig.from_template("mpc", planner=name)
            planner = ModelPredictiveControl(ROCKET, model, config, reward_func=objective)
        planner.init()

        state = np.array([30.0, -5.0])
        for step in range(61):
            thrust = planner.predict(state)
            if step % 10 == 0:
                height, speed = state
                print(f"{step * TIME_STEP:.0f} s  {height:z5.1f} m  {speed:z5.1f} m/s")
            state = model.step(thrust, state)
    print(f"Last height: {state[0]:z.2f}")


if __name__ == "__main__":
    main()
