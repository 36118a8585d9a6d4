import collections
import csv
import functools
from pathlib import Path

import gymnasium
import numpy as np
import pytest

import baconian
from baconian.common.error import NonFiniteError
from baconian.envs.block import Block

SMALL = {"xla": False, "hidden_sizes": [16], "eval_episodes": 0, "log_every": 100}
REPLAY = {"train_every": 1, "train_iter": 1, "warm_up_steps": 50, "batch_size": 16}


def trained(name, algorithm, task, config):
    options = {"seed": 0, "out": name, "quiet": True, "config": SMALL | config}
    with baconian.train(algorithm, task, 450, **options) as handle:
        algo = handle.algo
        counters = [algo.get_status(), handle._agent.get_status()]
        value = handle.value(algo.env_spec.obs_space.high.clip(max=0.1))
    logs = []
    for log in ("progress", "episodes"):
        with Path(name, f"{log}.csv").open() as file:
            logs += [row | {"seconds": 0, "steps_per_second": 0} for row in csv.DictReader(file)]
    return value, counters, logs


@pytest.mark.parametrize(
    ("algorithm", "task", "config"),
    [
        ("dqn", "CartPole-v1", REPLAY | {"num_envs": 3, "train_every": 6}),
        ("td3", "Pendulum-v1", REPLAY | {"n_step": 2}),
        ("ppo", "CartPole-v1", {"rollout_steps": 200, "num_envs": 2}),
    ],
)
def test_blocks_give_what_single_turns_give(algorithm, task, config, monkeypatch):
    lengths, close = [], Block.close
    monkeypatch.setattr(Block, "close", lambda x: lengths.append(len(x.turns)) or close(x))
    in_blocks = trained("blocks", algorithm, task, config)
    assert max(lengths) > 4
    monkeypatch.setattr(Block, "suits", lambda envs: False)
    assert trained("turns", algorithm, task, config) == in_blocks


class Spoilt(gymnasium.Wrapper):
    def __init__(self, spoil):
        super().__init__(gymnasium.make("Pendulum-v1"))
        self.spoil, self.steps = spoil, 0

    def step(self, action):
        assert np.isfinite(action).all()
        self.steps += 1
        observation, reward, *rest = super().step(action)
        return *(
            self.spoil(observation, reward) if self.steps == 7 else (observation, reward)
        ), *rest


@pytest.mark.parametrize("spoil", [lambda o, r: (o * np.nan, r), lambda o, r: (o, np.inf)])
def test_a_fault_inside_a_block_names_its_step_and_is_not_acted_on(spoil):
    env = Spoilt(spoil)
    with pytest.raises(NonFiniteError, match="At step 7, the"):
        baconian.train("td3", env, 100, seed=0, quiet=True, config=SMALL | REPLAY)
    assert env.steps == 7


def test_a_patched_method_hears_every_call_from_then_on():
    calls = collections.Counter()

    def patch(algo, name):
        plain = getattr(algo, name)

        @functools.wraps(plain)
        def counted(*args, **kwargs):
            calls[name] += 1
            return plain(*args, **kwargs)

        setattr(algo, name, counted)

    with baconian.train("td3", "Pendulum-v1", 60, quiet=True, config=SMALL | REPLAY) as agent:
        for name in ("note_samples", "train", "actions_for"):
            patch(agent.algo, name)
            agent.learn(10)
            assert calls[name] == 10
