"""Small systems whose dynamics and best actions are known."""

import gymnasium
import numpy as np
import tensorflow as tf

from baconian.algo import ModelPredictiveControl
from baconian.algo.dynamics import EquationsModel
from baconian.common import TransitionData
from baconian.common.spaces import Box
from baconian.config import DictConfig
from baconian.core import EnvSpec
from baconian.envs import TensorEnv
from baconian.experiment import DynaFlow
from baconian.experiment.flow import as_func_dict, step_clock
from baconian.tf import draws

# A mass on a line: its position and speed, pushed by one force.
MASS = EnvSpec(Box(-np.inf, np.inf, (2,)), Box(-50, 50, (1,)))
F = np.array([[1.0, 0.2, 0.02], [0.0, 0.9, 0.2]])
f = np.array([0.01, -0.05])
LINE = EnvSpec(Box(-np.inf, np.inf, (1,)), Box(-1, 3, (1,)))


class Fenced(TensorEnv):
    """Three places in a ring. The highest action pays best, and place p forbids action p + 1."""

    observation_space = gymnasium.spaces.Box(0, 2, (1,))
    action_space = gymnasium.spaces.Discrete(3, start=1)
    max_episode_steps = 6

    def reset_batch(self, count, key):
        return {"place": draws.integers([count], key, 3)}

    def step_batch(self, state, actions, key):
        return {"place": (state["place"] + 1) % 3}, actions, tf.zeros(actions.shape[0], tf.bool)

    def observe(self, state):
        return tf.cast(state["place"], tf.float32)[:, None]

    def state_of(self, observations):
        return {"place": tf.round(observations[:, 0])}

    def allowed_actions(self, state):
        return tf.not_equal(state["place"][:, None], [0, 1, 2])


class Strict(gymnasium.Wrapper):
    def step(self, action):
        assert action != self.unwrapped.present_state()["place"] + 1
        return self.env.step(action)


def steps_from(spec, states, actions, new_states, rewards=0.0, ends=False):
    data = TransitionData(spec)
    rewards, ends = (np.broadcast_to(column, len(states)) for column in (rewards, ends))
    for step in zip(states, actions, new_states, ends, rewards, strict=True):
        data.append(*step)
    return data


def mass_steps(count, noise=0.0, seed=0):
    rng = np.random.default_rng(seed)
    inputs = rng.uniform(-1, 1, (count, 3))
    new_states = inputs @ F.T + f + noise * rng.standard_normal((count, 2))
    return steps_from(MASS, inputs[:, :2], inputs[:, 2:], new_states)


def played(env_id, count, act=None, seed=0):
    """Steps of a real environment, under random actions unless `act(observation)` gives one."""
    env = gymnasium.make(env_id)
    env.action_space.seed(seed)
    data = TransitionData(EnvSpec(env.observation_space, env.action_space))
    state, _ = env.reset(seed=seed)
    for _ in range(count):
        action = act(state) if act else env.action_space.sample()
        new_state, reward, terminated, truncated, _ = env.step(action)
        data.append(
            state, action, new_state, terminated or truncated, reward, truncated and not terminated
        )
        state = env.reset()[0] if terminated or truncated else new_state
    return data


def add(states, actions):
    return states + actions


def dyna_flow_of(*steps, end_point):
    """Each of the `steps` is due after 40 steps, and none waits for more than the first."""
    config = {key: 40 if "EVERY" in key else 1 for key in DynaFlow.required_key_dict}
    named = dict(zip(DynaFlow.required_func, steps, strict=True))
    return DynaFlow(step_clock(), config, as_func_dict(named), end_point=end_point)


def best_path(algo, state):
    """The "path" and the "return" of one search without a guess."""
    guess = np.zeros(algo.planner.path_shape, "f")
    start = {"state": [float(state)], "guess": guess, "has_guess": False, "key": [0, 0]}
    start = {name: tf.constant(value) for name, value in start.items()}
    return algo.workspace.session.run(algo.planner.best_path(start, algo.fed_settings()))


def planner(reward, equations=add, spec=LINE, terminal=None, policy=None, name="mpc", **settings):
    """An initialised MPC on a user's functions, in the current workspace."""
    config = DictConfig.from_template("mpc", **{"xla": False, "horizon": 3, **settings})
    model = EquationsModel(spec, equations, name=f"{name}_model")
    algo = ModelPredictiveControl(
        spec, model, config, policy, name, reward_func=reward, terminal_func=terminal
    )
    algo.init()
    return algo
