"""Action masks in their three conventions, mixed actions, and what an agent can be asked."""

import functools
import itertools

import gymnasium
import numpy as np
import pytest
from gymnasium.spaces import Box, Dict, Discrete, MultiBinary, MultiDiscrete, Tuple

import baconian
from baconian.algo import DQN, SAC
from baconian.common import TransitionData, error, load_episodes, spaces
from baconian.common.choices import Choices
from baconian.common.state import Role
from baconian.core import EnvSpec
from baconian.envs import Sampler, VectorEnv
from baconian.envs.sampler import RandomActor
from baconian.testing.contract import differences
from helpers import new_algo
from toy_envs import Auction

COMMON = {"xla": False, "hidden_sizes": [16], "eval_every": 0, "eval_episodes": 2, "gamma": 0.5}
ROLLOUT = {**COMMON, "rollout_steps": 64, "batch_size": 32, "policy_lr": 0.01}
ROLLOUT |= {"value_func_lr": 0.01, "policy_train_iter": 4, "value_func_train_iter": 4}
REPLAY = {**COMMON, "warm_up_steps": 64, "batch_size": 32, "replay_size": 500}
REPLAY |= {"train_every": 2, "train_iter": 2}
ACTOR_CRITIC = {**REPLAY, "actor_lr": 0.01, "critic_lr": 0.01, "tau": 0.1}
SETTINGS = {
    "ppo": ROLLOUT,
    "ppo-recurrent": {**ROLLOUT, "recurrent_size": 4, "sequence_length": 4},
    "awr": {**COMMON, "rollout_steps": 64, "actor_train_iter": 30, "critic_train_iter": 30}
    | {"actor_lr": 0.01, "critic_lr": 0.01, "batch_size": 32, "replay_size": 256},
    "dqn": {**REPLAY, "learning_rate": 0.01, "target_update_every": 10},
    "sac": {**ACTOR_CRITIC, "temperature": 0.05},
    "mpo": {**ACTOR_CRITIC, "target_update_every": 5},
}


def train(algorithm, env, steps, out=None, **settings):
    config = SETTINGS[algorithm] | settings
    return baconian.train(algorithm, env, steps, out=out, config=config, quiet=True)


@pytest.mark.parametrize(
    ("algorithm", "convention"),
    [*zip(SETTINGS, itertools.cycle(["info", "method", "observation"]))],
)
def test_an_agent_keeps_to_its_masks_and_learns_the_highest_allowed_bid(algorithm, convention):
    with train(algorithm, functools.partial(Auction, convention), 768, num_envs=2) as agent:
        agent.evaluate(10, deterministic=False)
        limits, masks = np.array([[1], [2], [3]], np.float32), np.tri(3, 4, dtype=np.int8)
        shown, given = limits, {"action_mask": masks}
        if convention == "observation":
            shown, given = {"limit": limits, "action_mask": masks}, {}
        assert agent.predict(shown, **given).tolist() == [1, 2, 3]
        # The limit now, and a mean of 2 at each later step, were the never allowed 4 left out.
        np.testing.assert_allclose(agent.value(shown, **given), [3, 4, 5], atol=0.9)
        if algorithm != "dqn":
            shares = agent.action_probabilities(shown, **given)
            np.testing.assert_allclose(shares.sum(axis=1), 1, atol=1e-5)
            assert not shares[masks == 0].any()
        else:
            np.testing.assert_allclose(agent.q_values(shown, [1, 1, 2]), [3, 3, 4], atol=0.7)
            with pytest.raises(error.UsageError, match="It has predict, value, q_values"):
                agent.action_probabilities(shown, **given)


def test_a_target_takes_the_mask_of_the_state_that_it_bootstraps_from(workspace):
    spec = EnvSpec(Discrete(3), Discrete(2), has_masks=True)
    settings = {"n_step": 2, "gamma": 0.5, "learning_rate": 0.02, "target_update_every": 5}
    dqn, steps = new_algo(DQN, spec, **settings, final_lr_fraction=1.0), TransitionData(spec)
    # From 0 through 1 to 2, where the action that pays 100 is now forbidden.
    for step in [(0, 0, 1, False, 0.0), (1, 0, 2, True, 0.0, True), (2, 0, 2, True, 8.0)] * 3:
        steps.append(*step)
    steps.append(2, 1, 2, True, 100.0)
    steps("new_mask_set")[steps.new_state_set[:, 0] == 2, 1] = False
    dqn.append_to_memory(steps)
    dqn.train(train_iter=1500)
    np.testing.assert_allclose(dqn.q_values([0, 1, 2])[:, 0], [2, 4, 8], atol=0.3)


def test_discrete_sac_settles_on_the_softmax_of_its_values_among_the_allowed(workspace):
    spec = EnvSpec(Discrete(1), Discrete(3), has_masks=True)
    sac = new_algo(SAC, spec, temperature=0.5, temperature_lr=0, actor_lr=0.01, critic_lr=0.01)
    steps, mask = TransitionData(spec), [True, True, False]
    for action, reward in [(0, 1.0), (1, 0.5)] * 16:
        steps.append(0, action, 0, True, reward)
    steps("mask_set")[:] = mask
    sac.append_to_memory(steps)
    sac.train(train_iter=400)
    wanted = [np.e / (1 + np.e), 1 / (1 + np.e), 0]
    np.testing.assert_allclose(
        sac.actor.action_probabilities(0, np.array([mask]))[0], wanted, atol=0.02
    )


def test_masks_are_resumed_and_recorded_and_workers_give_the_same():
    with train("dqn", Auction, 131, "run", num_envs=2, env_workers=1) as stopped:
        stopped.record("played.npz", 2)
    with (
        baconian.resume("run", 200, env=Auction, quiet=True) as resumed,
        train("dqn", Auction, 131, num_envs=2) as whole,
    ):
        assert not differences(whole.learn(68).algo, resumed.algo, [Role.MODEL, Role.BULK])
        played = load_episodes("played.npz", whole.algo.env_spec)
    np.testing.assert_array_equal(played("mask_set").sum(axis=1), played.state_set[:, 0])


@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (lambda mask: mask & False, "allows no action, and the episode goes on"),
        (lambda mask: mask[1:], r"has the shape \(4,\)"),
        (lambda mask: mask * 2, "true or 1"),
        (lambda mask: None, "no action mask"),
    ],
)
def test_a_faulty_mask_is_named_with_its_step(spoil, message):
    envs = VectorEnv(Auction(spoil=spoil))
    with pytest.raises(error.UsageError, match=f"At step 6, .*{message}"):
        Sampler.sample(envs, RandomActor(envs.env_spec, 0), 10)
    with pytest.raises(error.UsageError, match=f"at step 1 of an episode, .*{message}"):
        baconian.evaluate("random", Auction(spoil=spoil))


def test_an_episode_may_end_with_an_empty_mask_and_a_forbidden_action_never_arrives():
    env = Auction(spoil=lambda mask: mask & False)
    envs, env.steps = VectorEnv(env), 1
    assert Sampler.sample(envs, RandomActor(envs.env_spec, 0), 5)("new_mask_set")[-1].all()

    class Reckless:
        def predict(self, **_):
            return 4

    with pytest.raises(error.UsageError, match="chose 4, which the action mask forbids"):
        Sampler.sample(VectorEnv(Auction()), Reckless(), 1)


@pytest.mark.parametrize(
    ("space", "given", "flags"),
    [
        (MultiDiscrete([2, 3]), ([0, 1], [1, 1, 0]), [0, 1, 1, 1, 0]),
        (MultiDiscrete([2, 2]), np.array([[0, 1], [1, 0]]), [0, 1, 1, 0]),
        (MultiBinary(2), [True, False, True, True], [1, 0, 1, 1]),
        (Dict(b=Discrete(2), a=Box(0, 1), c=Discrete(3)), {"b": [0, 1]}, [0, 1, 1, 1, 1]),
        (Tuple([Box(0, 1), Discrete(2)]), (None, [1, 0]), [1, 0]),
    ],
)
def test_a_mask_may_come_in_one_row_or_part_by_part(space, given, flags):
    choices = Choices(spaces.from_gymnasium(space))
    masks = choices.masks_of(given, 50)
    assert masks.astype(int).tolist() == [flags] * 50
    assert choices.masks_of([given] * 7, 7).astype(int).tolist() == [flags] * 7
    actions = choices.sample(50, np.random.default_rng(0), masks)
    assert not choices.are_forbidden(actions, masks).any()
    assert choices.are_forbidden(actions, ~masks).all()


class Panel(gymnasium.Env):
    """Each part of an action should follow the sign that is shown. One option is always masked."""

    observation_space = Box(-1, 1, (1,))
    parts = Dict(dial=Box(0, 10), gear=Discrete(3, start=-1), lamps=MultiBinary(2))

    def __init__(self, is_mixed=True):
        self.action_space = self.parts if is_mixed else MultiDiscrete([3, 2], start=[-1, 0])
        self.flags = [1, 0, 1, 1, 1, 1, 0] if is_mixed else [1, 0, 1, 1, 1]

    def action_masks(self):
        return self.flags

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.sign = self.np_random.choice([-1, 1])
        return np.array([self.sign], np.float32), {}

    def step(self, action):
        assert self.action_space.contains(action)
        is_mixed = isinstance(action, dict)
        gear, lamp = (action["gear"], action["lamps"][0]) if is_mixed else action
        cost = abs(action["dial"][0] - 5 - 3 * self.sign) / 5 if is_mixed else 0
        cost += int(gear != self.sign) + int(lamp != (self.sign > 0))
        return np.zeros(1, np.float32), -float(cost), True, False, {}


@pytest.mark.parametrize("algorithm", ["ppo", "awr", "dqn"])
def test_each_part_of_an_action_is_learned(algorithm):
    env = Panel(is_mixed=algorithm != "dqn")
    with train(algorithm, env, 600 if algorithm == "dqn" else 1500, "run") as agent:
        assert agent.evaluate(20).mean_return > -0.25
        action = agent.predict([1.0], action_mask=env.flags)
    assert env.action_space.contains(action)
    with baconian.load("run") as loaded:
        np.testing.assert_equal(loaded.predict([1.0], action_mask=env.flags), action)


def test_too_many_combinations_are_refused_by_name(workspace):
    with pytest.raises(error.UnsupportedSpaceError, match=r"1,000,000 combinations.*Use ppo"):
        new_algo(DQN, EnvSpec(Box(0, 1), MultiDiscrete([100] * 3)))
