"""Observations with more digits than float32 has are learned from whole, or refused by name."""

import numpy as np
import pytest
from gymnasium import spaces

import baconian
from baconian.algo import DQN
from baconian.algo.dynamics import LinearRegressionDynamicsModel
from baconian.common import error
from baconian.core import EnvSpec
from helpers import QUICK_REPLAY, new_algo, new_awr, steps_of
from toy_envs import Bandit

OFFSET = 1.7e9  # Neighbouring float32 numbers are 128 apart there.
CLOCK = spaces.Box(OFFSET, OFFSET + 1, (1,), np.float64)
SPEC = EnvSpec(CLOCK, spaces.Discrete(2))
TIMES = OFFSET + np.linspace(0, 1, 300)[:, None]
STEPS = steps_of(SPEC, *[(time, 0, time + 0.01, False, 0.0) for time in TIMES])


def test_replay_learns_from_a_fraction_of_a_timestamp_and_keeps_it_when_loaded():
    env = Bandit(CLOCK, spaces.Discrete(2), lambda obs, act: float(act == (obs[0] > OFFSET + 0.5)))
    config = {**QUICK_REPLAY, "learning_rate": 0.02, "train_every": 16, "train_iter": 16}
    config |= {"eval_every": 0, "eval_episodes": 0}
    with baconian.train("dqn", env, 400, config=config, quiet=True, out="run") as agent:
        assert [agent.predict([OFFSET + fraction]) for fraction in (0.1, 0.9)] == [0, 1]
    with baconian.resume("run", env=env, quiet=True) as resumed:
        fractions = resumed.algo.replay_buffer.sample(100).state_set - OFFSET
    assert 0 <= fractions.min() < 0.2 < 0.8 < fractions.max() <= 1


def test_the_scaler_spreads_such_a_number_out(workspace):
    awr = new_awr(SPEC, hidden_sizes=[])
    awr.train(STEPS, 0)
    awr.set_params({"critic": [1, 0]})
    fractions = TIMES - OFFSET
    expected = (fractions - 0.5) / fractions.std()
    np.testing.assert_allclose(awr.value_func.forward(TIMES), expected, atol=1e-4)


def test_what_computes_in_float32_alone_refuses_it(workspace):
    unscaled, model = new_algo(DQN, SPEC), LinearRegressionDynamicsModel(SPEC)
    model.init()
    for learn in (unscaled.append_to_memory, model.train):
        with pytest.raises(error.UnsupportedSpaceError, match=r"entry 0 is near 17.*Subtract"):
            learn(STEPS)
