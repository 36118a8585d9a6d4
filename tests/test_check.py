import random

import gymnasium
import numpy as np
import pytest
from gymnasium import spaces

import baconian
from baconian.checking import api
from baconian.cli import main
from helpers import TESTS, run_python


@pytest.fixture(autouse=True)
def play_briefly(monkeypatch):
    monkeypatch.setattr(api, "_ENOUGH_STEPS", 400)


class Walk(gymnasium.Env):
    """A sound environment. Each keyword replaces one of its parts with a function of it."""

    action_space = spaces.Discrete(2)

    def __init__(self, bound=np.inf, **parts):
        self.observation_space = spaces.Box(-bound, bound, (2,), np.float32)
        self.parts = {
            "start": lambda env: env.np_random.uniform(-1, 1, 2),
            "shown": lambda env: env.place.astype(np.float32),
            "reward": lambda env: -abs(env.place[0]),
            "ends": lambda env: (False, env.steps == 10),
            **parts,
        }

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.place, self.steps = np.array(self.parts["start"](self), np.float32), 0
        return self.parts["shown"](self), {}

    def step(self, action):
        self.place += action - 0.5
        self.steps += 1
        return self.parts["shown"](self), self.parts["reward"](self), *self.parts["ends"](self), {}


def test_a_sound_environment_gets_its_figures_and_no_finding(capsys):
    report = baconian.check(lambda: Walk(reward=lambda env: env.steps))
    assert report.ok and not report.findings
    assert (report.random_return, set(report.lengths)) == (55, {10})
    assert {"ppo", "dqn", "pets"} < set(report.algorithms) and "sac" not in report.algorithms
    assert report.steps_per_second > 0
    assert "return 55 +/- 0" in capsys.readouterr().out


@pytest.mark.parametrize("env_id", ["CartPole-v1", "Pendulum-v1", "Taxi-v4", "Hopper-v5"])
def test_stock_tasks_raise_no_false_alarm(env_id):
    report = baconian.check(env_id)
    assert not report.findings
    assert ("mbpo" in report.algorithms) == (env_id != "Taxi-v4")


def in_one_array(env):
    return env.place


def falls_or_runs_out(env):
    return bool(abs(env.place[0]) > 2 or env.steps == 10), False


WARNINGS = {
    "reuses one array": {"shown": in_one_array},
    "own runs will repeat": {"start": lambda env: [np.random.rand(), random.random()]},
    "no run will repeat": {"start": lambda env: np.random.default_rng().random(2)},
    "no time limit": {"ends": lambda env: (bool(env.np_random.random() < 0.3), False)},
    "at exactly step 10": {"ends": falls_or_runs_out},
    "observation was constant, so": {"shown": lambda env: np.ones(2, np.float32)},
    "constant: observation[1]": {"shown": lambda env: env.place * np.float32([1, 0])},
    "observation[1] is wildly large": {"shown": lambda env: env.place * np.float32([1, 1e6])},
    "observation[0] is wildly small": {"shown": lambda env: env.place * np.float32([1e-7, 1])},
    "reward never varied": {"reward": lambda env: 0},
    "Rewards reach a size of": {"reward": lambda env: 1e6 * env.steps},
    "gymnasium's own checker": {"shown": lambda env: env.place.astype(float)},
}
ERRORS = {
    "is not between -1 and 1": {"bound": 1},
    "Shape (3,) does not fit": {"shown": lambda env: np.zeros(3)},
    "must return the 5 values": {"ends": lambda env: [False]},
    "reward from step is nan": {"reward": lambda env: np.nan if env.steps == 7 else 0},
    "raised ZeroDivisionError": {"reward": lambda env: 1 / (env.steps - 7)},
}


@pytest.mark.parametrize("words", [*WARNINGS, *ERRORS])
def test_each_fault_gives_its_one_finding(words):
    report = baconian.check(Walk(**(WARNINGS | ERRORS)[words]))
    assert [words in finding.problem for finding in report.findings] == [True]
    assert report.ok == (words in WARNINGS)


def test_a_constructor_that_raises_is_a_finding():
    (finding,) = baconian.check(lambda: Walk(bound=1 / 0)).errors
    assert "raised ZeroDivisionError" in finding.problem


def test_a_slow_environment_is_played_until_some_episodes_have_ended(monkeypatch):
    monkeypatch.setattr(api, "_SECONDS", 0)
    assert baconian.check(Walk()).lengths == [10] * 3


def test_a_reused_array_is_found_inside_gymnasiums_wrappers():
    env = gymnasium.wrappers.TimeLimit(Walk(shown=in_one_array), 20)
    assert "reuses one array" in baconian.check(env).warnings[0].problem


def test_an_endless_environment_is_left_in_time_and_the_callers_generators_alone(monkeypatch):
    monkeypatch.setattr(api, "_SECONDS", 0.1)
    np.random.seed(1)
    env = Walk(ends=lambda env: (False, False), reward=lambda env: np.random.rand())
    report = baconian.check(env)
    assert "none ended in" in str(report) and report.random_return is None
    assert np.random.rand() == np.random.RandomState(1).rand()


def test_the_command_fails_on_an_error_and_takes_a_set_up(capsys):
    assert main(["check", "toy_envs:Compound-v0"]) == 1
    assert "No algorithm takes the action space" in capsys.readouterr().out
    assert main(["check", "Pendulum-v1", "--set", "env_kwargs.max_episode_steps=7"]) == 0
    assert "episodes of 7.0 steps" in capsys.readouterr().out
    assert main(["check", "Nowhere-v0"]) == 2


def test_it_imports_no_tensorflow():
    code = "import sys, baconian; baconian.check('Taxi-v4'); sys.exit('tensorflow' in sys.modules)"
    result = run_python("-c", code, PYTHONPATH=str(TESTS.parent))
    assert (result.returncode, result.stderr) == (0, "")
