import random

import gymnasium
import numpy as np
import pytest
from gymnasium import spaces
from gymnasium.envs.registration import EnvSpec

import baconian
from baconian.checking import api
from baconian.cli import main
from baconian.common.error import WrongTypeError
from helpers import TESTS, run_python
from model_helpers import Fenced
from toy_envs import Bandit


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
    assert {"ppo", "dqn", "pets"} < set(report.algorithms) and "td3" not in report.algorithms
    assert report.steps_per_second > 0
    assert "return 55.00 +/- 0.00" in capsys.readouterr().out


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


def test_the_command_fails_on_an_error_and_takes_a_set_up(capsys, monkeypatch):
    whole_numbers = Bandit(spaces.Discrete(2), spaces.Box(0, 3, (1,), int))
    monkeypatch.setitem(gymnasium.registry, "Whole-v0", EnvSpec("Whole-v0", lambda: whole_numbers))
    assert main(["check", "Whole-v0"]) == 1
    assert "No algorithm takes the action space" in capsys.readouterr().out
    assert main(["check", "Pendulum-v1", "--set", "env_kwargs.max_episode_steps=7"]) == 0
    assert "episodes of 7.0 steps" in capsys.readouterr().out
    assert main(["check", "Nowhere-v0"]) == 2


class Masked(Walk):
    def __init__(self, mask):
        super().__init__()
        self.mask = mask

    def reset(self, **options):
        return super().reset(**options)[0], {"action_mask": self.mask(self.steps)}

    def step(self, action):
        assert self.mask(self.steps)[action]
        return *super().step(action)[:4], {"action_mask": self.mask(self.steps)}


def test_it_plays_within_the_masks_and_says_so():
    # The last step's mask may be empty.
    env = Masked(lambda step: [step < 10, step < 10 and step % 2])
    for each in (env, Fenced()):
        report = baconian.check(each)
        assert not report.findings and "Action masks: found" in str(report)
    assert "AssertionError" in baconian.check(env, {"action_masks": False}).errors[0].problem


@pytest.mark.parametrize(
    ("mask", "words"),
    [
        (lambda step: [step < 5] * 2, "from step allows no action"),
        (lambda step: [1, 1, 1], "has the shape (2,)"),
        (lambda step: None if step else [1, 1], "There is no action mask"),
    ],
)
def test_a_wrong_mask_is_an_error(mask, words):
    (finding,) = baconian.check(Masked(mask)).errors
    assert words in finding.problem


def test_it_takes_tensor_tasks_and_mixed_actions_and_asks_for_one_of_a_batch():
    assert not baconian.check("baconian/CartPole-v1").findings
    report = baconian.check("toy_envs:Compound-v0")
    assert report.ok and "ppo" in report.algorithms and not report.has_masks
    with pytest.raises(WrongTypeError, match="Give one that it is made of"):
        baconian.check(gymnasium.make_vec("CartPole-v1", 2))


def test_it_imports_no_tensorflow():
    code = "import sys, baconian; baconian.check('Taxi-v4'); sys.exit('tensorflow' in sys.modules)"
    result = run_python("-c", code, PYTHONPATH=str(TESTS.parent))
    assert (result.returncode, result.stderr) == (0, "")
