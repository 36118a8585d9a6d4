"""PPO on tasks whose answers are known."""

import numpy as np
import pytest
from gymnasium import spaces

import baconian
from helpers import quick_train
from toy_envs import Bandit, Counter

FAST = {"policy_lr": 0.02, "final_lr_fraction": 1, "policy_train_iter": 4, "num_envs": 8}
BIG = np.finfo(np.float32).max


def test_defaults_learn_with_huge_observations_and_lopsided_actions():
    config = {"eval_every": 0}
    with baconian.train("ppo", "toy_envs:Lopsided-v0", 40_000, config=config, quiet=True) as agent:
        assert agent.evaluate(30).mean_return > -5  # Holding still scores -30 at best.


@pytest.mark.parametrize(
    ("actions", "best"),
    [
        (spaces.Discrete(3, start=-1), -1),
        (spaces.MultiDiscrete([[2, 3], [4, 2]]), [[1, 0], [3, 0]]),
        (spaces.MultiBinary((2, 2)), [[1, 0], [0, 1]]),
        (spaces.Box(-1, 1, ()), 0.5),
        (spaces.Box(0.1, 0.7, (2, 3), np.float64), [[0.1, 0.3, 0.7], [0.7, 0.5, 0.1]]),
        (
            spaces.Box(np.float32([-np.inf, 9, -BIG, 2]), np.float32([np.inf, np.inf, BIG, 2])),
            [1, 9.5, -1, 2],
        ),
    ],
    ids=str,
)
def test_finds_the_best_action_in_every_kind_of_space(actions, best):
    env = Bandit(spaces.Discrete(1), actions, lambda _, action: -np.abs(action - best).sum())
    with quick_train(env, 3200, config=FAST) as agent:
        assert actions.contains(agent.predict(0))
        np.testing.assert_allclose(agent.predict(0), best, atol=0.15)
        assert agent.predict([0, 0]).shape == (2, *actions.shape)


@pytest.mark.parametrize(
    ("observations", "cue"),
    [
        (spaces.Discrete(2, start=10), lambda obs: obs == 11),
        (spaces.Box(-1e-5, 1e-5, ()), lambda obs: obs > 0),
        (spaces.Box(0, 255, (2, 2), np.uint8), lambda obs: obs[1, 0] > 127),
        (
            spaces.Dict(z=spaces.Box(0, 1, (2,)), a=spaces.Tuple([spaces.MultiBinary(2)])),
            lambda obs: obs["a"][0][1],
        ),
    ],
    ids=["discrete", "tiny scalar", "image", "nested"],
)
def test_reads_every_kind_of_observation_before_and_after_loading(observations, cue):
    env = Bandit(observations, spaces.Discrete(2), lambda obs, action: float(action == cue(obs)))
    quick_train(env, 1600, config=FAST, out="run").close()
    with baconian.load("run") as agent:
        observations.seed(0)
        drawn = [observations.sample() for _ in range(100)]
        assert np.mean([agent.predict(obs) == cue(obs) for obs in drawn]) > 0.9
        assert agent.predict(drawn).tolist() == [agent.predict(obs) for obs in drawn]


class Still(Counter):
    """Every state looks the same."""

    def step(self, action):
        _, *outcome = super().step(action)
        return np.zeros(1, np.float32), *outcome


@pytest.mark.parametrize("target", ["lambda", "discounted"])
@pytest.mark.parametrize(("terminates", "value"), [(False, 5.0), (True, 1.0)])
def test_value_runs_on_past_a_time_limit_but_not_past_a_true_end(terminates, value, target):
    config = {"gamma": 0.8, "reward_scaling": "none", "value_func_lr": 0.05, "value_target": target}
    with quick_train(Still(1, terminates, truncates=True), 64 * 80, config=config) as agent:
        assert agent.algo.value_func.forward([0.0]).item() == pytest.approx(value, abs=0.15)
