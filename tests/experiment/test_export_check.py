"""An export is kept only if it acts as the agent does."""

import itertools
from pathlib import Path

import numpy as np
import pytest
import tensorflow as tf

import baconian
from baconian.algo.learners.acting_algo import ActingAlgo
from baconian.algo.networks.observation_input import ObservationInput
from baconian.common import error
from baconian.experiment.exporting import action_wrappers
from baconian.experiment.exporting.samples import draw_sample
from baconian.tf.variables import assign
from helpers import QUICK, QUICK_REPLAY, quick_train
from test_export import RESCALE, STORED, Choosy, Echo, save_scrambled
from toy_envs import Bandit, spaces

pytestmark = pytest.mark.filterwarnings("ignore:.*precision lowered")

PLACE = spaces.Box(-1, 1, (2,))
_act_in_graph = ActingAlgo.act_in_graph


def spoil(monkeypatch, actions=lambda x: x, memory=lambda x: x, allowed=lambda x: x):
    """Changes what goes into the model, and leaves `predict` as it is."""

    def act_in_graph(self, numbers, earlier, *masks):
        chosen, later = _act_in_graph(self, numbers, earlier, *map(allowed, masks))
        return actions(chosen), memory(later)

    monkeypatch.setattr(ActingAlgo, "act_in_graph", act_in_graph)


def check_refused(run, out="model", words="disagrees with the agent", **options):
    before = set(Path().iterdir())
    with pytest.raises(error.UsageError, match=words):
        baconian.export(run, f"models/{out}", **options)
    assert set(Path().iterdir()) == before


@pytest.mark.parametrize("out", ["model", "model.onnx", "model.tflite"])
def test_a_model_without_its_scaler_is_refused_and_leaves_nothing(out, monkeypatch):
    monkeypatch.setattr(ObservationInput, "as_it_stands", lambda _, x: tf.cast(x, tf.float32))
    check_refused(STORED / "format-1-sac", out, r"its action is \[.*\] where the agent's is \[")


def test_a_model_that_forgets_is_refused(monkeypatch):
    spoil(monkeypatch, memory=tf.zeros_like)
    check_refused(STORED / "format-1-rdpg", words="at step 2")


def test_a_model_that_ignores_its_mask_is_refused(monkeypatch):
    save_scrambled(Choosy(PLACE, spaces.Discrete(5))).close()
    spoil(monkeypatch, allowed=tf.ones_like)
    check_refused("run")


def test_a_model_that_misreads_a_wrapper_is_refused(monkeypatch):
    save_scrambled(Echo, wrappers=[RESCALE]).close()
    monkeypatch.setitem(action_wrappers._IN_GRAPH, action_wrappers.RescaleAction, lambda _: tf.abs)
    check_refused("run", env=Echo)


def test_a_model_that_fails_is_refused(monkeypatch):
    spoil(monkeypatch, actions=lambda x: x * np.nan)
    check_refused(STORED / "format-1-sac", words="fails on a sample that the agent takes")


def test_samples_that_the_agent_fails_on_are_drawn_again(monkeypatch):
    failures, predict = iter([True] * 3), ActingAlgo.predict

    def fussy(self, *args, **options):
        if next(failures, False):
            raise error.NonFiniteError("No path.")
        return predict(self, *args, **options)

    monkeypatch.setattr(ActingAlgo, "predict", fussy)
    baconian.export(STORED / "format-1-sac", "model")
    failures = itertools.repeat(True)
    check_refused(STORED / "format-1-sac", words="agent itself fails on sample .* No path")


def test_a_planner_may_differ_in_one_episode_but_no_more(monkeypatch):
    spoil(monkeypatch, actions=lambda x: tf.concat([x[:1], x[1:] - tf.sign(x[1:])], axis=0))
    baconian.export(STORED / "format-1-pets", "model")  # One of its episodes is a second row.
    spoil(monkeypatch, actions=lambda x: x - tf.sign(x))
    check_refused(STORED / "format-1-pets", words="in 4 of 4 samples")


@pytest.mark.parametrize("algorithm", ["dqn", "ppo"])
def test_the_other_choice_passes_only_at_a_near_tie(algorithm, monkeypatch):
    env = Bandit(PLACE, spaces.Discrete(2))
    config = (QUICK_REPLAY | {"duelling": False} if algorithm == "dqn" else QUICK) | {
        "eval_episodes": 1
    }
    with baconian.train(algorithm, env, 64, config=config, quiet=True) as agent:
        network = agent.algo.q_value_func if algorithm == "dqn" else agent.algo.policy
        *_, bias, weights = network.variables
        for run, lead in (("tied", 1e-6), ("clear", 1e-2)):
            values = [np.zeros(weights.shape), np.array([1, 1 + lead])]
            assign(agent.algo.workspace.session, [weights, bias], values)
            agent.save(run)
    spoil(monkeypatch, actions=lambda x: 1 - x)
    baconian.export("tied", "model")
    check_refused("clear", words="in 64 of 64 samples")


def test_samples_follow_the_scaler_or_else_the_bounds():
    class Narrow(Bandit):
        def reset(self, **options):
            super().reset(**options)
            self.observation = self.np_random.normal([5000, 0], [10, 1e-3]).astype("f")
            return self.observation, {}

    env = Narrow(spaces.Box(np.float32([0, -3e38]), np.float32([1e4, 3e38])), PLACE)
    for scales, deviations in ((True, [10, 1e-3]), (False, [1e4 / 12**0.5, 3**-0.5])):
        with quick_train(env, 64, config={"scale_observations": scales}) as agent:
            drawn = draw_sample(agent.algo, 500, np.random.default_rng(0)).observations
        np.testing.assert_allclose(drawn.std(axis=0), deviations, rtol=0.3)
        assert drawn[:, 0].mean() == pytest.approx(5000, abs=deviations[0])
