"""`baconian.evaluate`, for rules and for agents."""

import functools
from dataclasses import replace

import gymnasium
import numpy as np
import pytest
from gymnasium import spaces

import baconian
from baconian.common.error import UsageError
from helpers import quick_train, run_python
from toy_envs import Bandit, Counter, Measured, dearest


def batch_of_three(mode="NextStep"):
    return gymnasium.vector.SyncVectorEnv([Measured] * 3, autoreset_mode=mode)


def test_a_rule_plays_an_agents_episodes_wherever_they_are():
    named, config = "toy_envs:Measured-v0", {"env_kwargs": {"max_episode_steps": 3}}
    with quick_train(named, 64, config=config, out="run") as agent:
        own = agent.evaluate(6, 3)
        ruled = baconian.evaluate(agent.predict, named, 6, 3, config=config)
        assert (ruled, ruled.lengths) == (replace(own, step=0), [3] * 6)
        assert baconian.evaluate(agent, None, 6, 3) == baconian.evaluate("run", None, 6, 3) == own
        with pytest.raises(ValueError, match="config is for a rule"):
            baconian.evaluate(agent, config=config)
        for env in (Measured, Measured(), batch_of_three(), batch_of_three("SameStep")):
            starts = {baconian.evaluate(x, env, 7, 2).metrics["start"] for x in (agent, dearest)}
            assert len(starts) == 1


@pytest.mark.parametrize("env", [Measured, batch_of_three])
def test_rules_keep_to_masks_and_sum_their_metrics(env):
    result = baconian.evaluate(dearest, env, 5, config={"sum_info": ["cost"]})
    assert (result.returns, result.metrics["cost"]) == ([4] * 5, 4)
    assert 0 < baconian.evaluate("random", env).mean_return < 4
    with pytest.raises(UsageError, match="which the action mask forbids"):
        baconian.evaluate(lambda obs: 2, env)
    with pytest.warns(UserWarning, match="sum_info lists 'cots'"):
        baconian.evaluate(dearest, env, 1, config={"sum_info": ["cots"]})


def test_an_endless_episode_is_cut_and_a_rule_that_draws_repeats_itself():
    with pytest.warns(UserWarning, match="was cut at 5"):
        endless, config = Counter(terminates=False), {"eval_episode_limit": 5}
        assert baconian.evaluate(lambda obs: 0, endless, 2, config=config).cut_episodes == 2
    config = {"wrappers": [{"time_limit": {"max_episode_steps": 2}}]}
    assert baconian.evaluate(dearest, Measured, 1, config=config).lengths == [2]
    play = functools.partial(baconian.evaluate, lambda obs: np.random.randint(2), Measured)
    assert play() == play() != play(seed=1)


def test_a_rule_sees_and_gives_compound_values_in_a_batch():
    space = spaces.Dict({"a": spaces.Discrete(3), "b": spaces.Box(0, 1, (2,))})

    class Echo(Bandit):
        def step(self, action):
            assert space.contains(action)
            return self.seen, float(self.seen["a"] == action["a"]), True, False, {}

        def reset(self, **options):
            self.seen, info = super().reset(**options)
            return self.seen, info

    make = functools.partial(Echo, space, space)
    for env in (make, gymnasium.vector.SyncVectorEnv([make] * 2)):
        assert baconian.evaluate(lambda obs: obs, env, 4).returns == [1] * 4


@pytest.mark.parametrize(
    ("env", "action"),
    [
        *(("CartPole-v1", action) for action in (2, 0.5, None, [0, 1], "left")),
        *(("Pendulum-v1", action) for action in ([2.5], [np.nan], [0, 0])),
    ],
)
def test_an_action_outside_the_space_is_named(env, action):
    with pytest.raises(UsageError, match=r"The rule gave .* not in the action space"):
        baconian.evaluate(lambda obs: action, env)


@pytest.mark.parametrize(
    ("arguments", "config", "words"),
    [
        ((dearest,), None, "Give the environment"),
        ((3, Measured), None, "Give a function"),
        ((dearest, Measured, 0), None, "number of episodes"),
        ((dearest, Measured), {"num_envs": 2}, "no use for a rule"),
        ((dearest, Measured), {"env_kwargs": {"a": 1}}, "given by its id"),
    ],
)
def test_a_bad_call_is_refused(arguments, config, words):
    with pytest.raises(UsageError, match=words):
        baconian.evaluate(*arguments, config=config)


def test_a_rule_needs_no_tensorflow():
    script = "import sys, baconian; baconian.evaluate(lambda obs: 0, 'CartPole-v1', 1)"
    done = run_python("-c", f"{script}; assert 'tensorflow' not in sys.modules")
    assert done.returncode == 0, done.stderr
