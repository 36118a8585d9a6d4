"""`baconian.train`, `resume` and `load`, and the run folder."""

import gc
import json
import shutil
import weakref
from pathlib import Path

import gymnasium
import numpy as np
import pytest
import tensorflow as tf
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

import baconian
from baconian.common import Role, error
from baconian.config.spec import resolve_spec
from baconian.experiment.run_checkpoints import RunCheckpoints
from baconian.testing.contract import differences
from helpers import QUICK, QUICK_REPLAY, quick_train, rows_of
from toy_envs import Bandit, Counter, spaces

LEARNED = (Role.MODEL, Role.LEARNER)


def steps_kept(run):
    return sorted(int(path.name.split("-")[1]) for path in Path(run, "checkpoints").iterdir())


@pytest.fixture(scope="module")
def finished(tmp_path_factory):
    with quick_train(out=tmp_path_factory.mktemp("finished") / "run") as agent:
        yield agent


@pytest.fixture
def source(finished):
    """An agent that tests only read, with a copy of its run in the folder "source"."""
    shutil.copytree(finished.out, "source")
    return finished


def test_the_run_folder():
    run = Path("a run [1] é")
    config = {"eval_every": 128, "checkpoint_every": 64, "keep_checkpoints": 3}
    with quick_train(steps=700, out=run, config=config) as agent:
        assert agent.step == 700

    episodes, progress = rows_of(run / "episodes.csv"), rows_of(run / "progress.csv")
    assert np.cumsum([int(e["length"]) for e in episodes]).tolist() == [
        int(e["step"]) for e in episodes
    ]
    assert all(float(episode["return"]) == int(episode["length"]) for episode in episodes)
    assert [int(row["step"]) for row in progress] == [*range(64, 700, 64), 700]
    assert all(row["policy_average_kl"] for row in progress[:-1])
    scores = {int(row["step"]): float(row["eval_return"]) for row in progress if row["eval_return"]}
    assert list(scores) == [128, 256, 384, 512, 640, 700]

    events = EventAccumulator(str(shutil.copytree(run / "tb", "tb"))).Reload()
    assert {event.step: event.value for event in events.Scalars("eval_return")} == scores
    status = json.loads((run / "run.json").read_text())
    assert (status["status"], status["versions"]["numpy"]) == ("finished", np.__version__)

    best = max(scores, key=lambda step: (scores[step], step))
    assert steps_kept(run) == sorted({best, 512, 576, 640, 700})
    with_bulk = [path.parent.name for path in run.glob("checkpoints/*/bulk.npz")]
    assert sorted(with_bulk) == ["step-000000640", "step-000000700"]
    for which, step in [("best", best), (512, 512), ("latest", 700)]:
        with baconian.load(run, which) as agent:
            assert agent.evaluate(1).step == step


def test_saving_a_step_again_keeps_its_score_and_its_place():
    checkpoints = RunCheckpoints(Path("run"))
    for step, score, periodic in [
        (1, 0.0, False),
        (1, None, False),
        (2, -5, True),
        (2, None, False),
        (3, None, False),
    ]:
        checkpoints.save({}, {"step": step, "eval_return": score, "periodic": periodic}, 1)
    assert (checkpoints.best().step, steps_kept("run")) == (1, [1, 2, 3])


def test_too_few_steps_for_an_update_draw_a_warning():
    with pytest.warns(UserWarning, match="nothing was learned"):
        baconian.train("ppo", "CartPole-v1", steps=100).close()


def test_config_json_repeats_the_run():
    first = quick_train(seed=3, out="first", config={"gamma": 0.9, "num_envs": 2})
    with first, baconian.train("first/config.json", out="second", quiet=True) as second:
        assert not differences(first.algo, second.algo)
    for name in ("config.json", "episodes.csv"):
        assert Path("first", name).read_text() == Path("second", name).read_text()


def test_a_setting_newer_than_a_run_takes_its_default_and_not_its_tuned_value():
    stored = resolve_spec("mpo", "LunarLander-v3").to_json()
    assert stored["config"].pop("probability_floor") > 0
    for name in ("run/config.json", "run/run.json", "spec.json"):
        Path(name).parent.mkdir(exist_ok=True)
        Path(name).write_text(json.dumps(stored))
    assert resolve_spec("run/config.json").config["probability_floor"] == 0
    assert resolve_spec("spec.json").config["probability_floor"] > 0


def test_evaluating_predicting_and_workers_change_nothing_in_training():
    config = {"final_lr_fraction": 1, "num_envs": 3}
    plain = quick_train("Pendulum-v1", 900, config={**config, "eval_every": 0})
    busy = quick_train("Pendulum-v1", 301, config={**config, "eval_every": 100, "env_workers": 2})
    with plain, busy:
        assert busy.step == 303
        results = [busy.evaluate(2, seed, deterministic=False).returns for seed in (0, 0, 1)]
        assert results[0] == results[1] != results[2]
        busy.predict([200, 200, 200], deterministic=False)
        assert not differences(plain.algo, busy.learn(597).algo, LEARNED)


def test_a_resumed_run_equals_one_that_never_stopped_even_after_a_crash():
    config = {"final_lr_fraction": 0.5, "checkpoint_every": 256, "num_envs": 2}
    with quick_train("Pendulum-v1", 1000, out="whole", config=config) as whole:
        shutil.copytree("whole", "crashed")
        shutil.rmtree("crashed/checkpoints/step-000001000")
        with Path("crashed/episodes.csv").open("a") as file:
            file.write("12")
        with baconian.resume("crashed", quiet=True) as resumed:
            assert not differences(whole.algo, resumed.algo)
    assert rows_of("crashed/episodes.csv") == rows_of("whole/episodes.csv")
    logs = [
        [{**row, "seconds": 0} for row in rows_of(f"{r}/progress.csv")]
        for r in ("whole", "crashed")
    ]
    assert logs[0] == logs[1]
    with pytest.raises(error.InappropriateParameterSetting, match="new total"):
        baconian.resume("crashed", steps=500)
    with (
        baconian.load("whole", 256, quiet=True) as old,
        pytest.warns(UserWarning, match="no longer"),
    ):
        assert old.learn(64).step == 320


def test_two_agents_and_a_users_eager_code_share_a_process():
    observations = np.random.default_rng(0).normal(size=(20, 3))
    with quick_train("Pendulum-v1", out="a") as agent:
        expected = agent.predict(observations)
    shutil.copytree("a", "b")
    with baconian.load("a", quiet=True) as first, baconian.load("b") as second:
        assert (first.learn(128).predict(observations) != expected).any()
        first.close()
        assert steps_kept("a") == steps_kept("b")
        shutil.rmtree("a")
        assert int(tf.constant(2) * 3) == 6
        np.testing.assert_array_equal(second.predict(observations), expected)
    with pytest.raises(error.UsageError, match="closed"):
        first.predict(observations)


@pytest.mark.parametrize(
    ("algorithm", "env", "config"),
    [
        ("ppo", "CartPole-v1", QUICK),
        ("dqn", "CartPole-v1", QUICK_REPLAY | {"xla": True}),  # whose products have own gradients
        ("sac", "baconian.testing:SeekGoal-v0", QUICK_REPLAY),  # with convolutions and a bijector
    ],
)
def test_a_closed_agents_graph_is_freed(algorithm, env, config):
    config = config | {"eval_episodes": 1}
    with baconian.train(algorithm, env, 64, config=config, quiet=True) as agent:
        graph = weakref.ref(agent.algo.workspace.graph)
    del agent
    gc.collect()
    assert graph() is None


def test_init_from_takes_weights_and_scalers_but_not_settings_or_counters(source):
    with quick_train(steps=1, seed=1, init_from="source", config={"gamma": 0.5}) as tuned:
        assert not differences(source.algo, tuned.algo, [Role.MODEL])
        assert (tuned.step, tuned.algo.config("gamma")) == (1, 0.5)
    with pytest.raises(error.CheckpointError, match="was built for"):
        quick_train("Acrobot-v1", init_from="source", out="new")
    assert not Path("new").exists()


def test_a_run_that_began_from_another_says_so(source):
    quick_train(steps=10, init_from="source", out="tuned").close()
    with pytest.raises(error.UsageError, match="--init-from"):
        baconian.train("tuned/config.json")
    with baconian.load("source", env="toy_envs:ShortCartPole-v0", quiet=True) as agent:
        agent.learn(10, out="moved on")
    stored = json.loads(Path("moved on/config.json").read_text())
    assert (stored["env"], stored["steps"], stored["origin"]) == (
        "toy_envs:ShortCartPole-v0",
        210,
        "checkpoint",
    )
    with baconian.resume("moved on", 220, quiet=True) as agent:
        assert agent.step == 220


def test_a_fine_tuned_run_resumes_even_if_it_failed_at_once():
    with quick_train(Counter(), out="source") as source:
        with pytest.raises(error.NonFiniteError):
            quick_train(Counter(bad_step=3), 10, seed=1, init_from="source", out="tuned")
        with baconian.resume("tuned", env=Counter(), quiet=True) as resumed:
            assert resumed.step == 10
            assert not differences(source.algo, resumed.algo, [Role.MODEL])


def test_a_refused_call_changes_nothing(source):
    with quick_train(steps=10, out="run") as agent:
        with pytest.raises(error.FolderInUseError):
            agent.learn(10, out="source")
        assert agent.learn(10).out.name == "run"
    with pytest.raises(error.UsageError, match="closed"):
        agent.learn(10)
    with pytest.raises(error.UsageError, match="trains in CartPole-v1"):
        baconian.resume("run", 30, env="toy_envs:ShortCartPole-v0")
    status = json.loads(Path("run/run.json").read_text())
    assert (status["status"], status["steps"]) == ("finished", 20)


def test_a_users_own_algorithm_trains_logs_and_loads():
    env = Bandit(spaces.Discrete(1), spaces.Discrete(3), lambda _, action: float(action == 1))
    config = {"num_envs": 3, "period": 50, "log_every": 1}
    baconian.train("own_algorithm:BestArm", env, 510, out="run", config=config, quiet=True).close()
    rows = rows_of("run/progress.csv")
    assert [(int(row["step"]), float(row["algo_step"])) for row in rows] == [
        (step, step) for step in range(51, 511, 51)
    ]
    with baconian.load("run") as agent:
        assert (agent.predict(0), agent.algo.config("period")) == (1, 50)


def test_an_environment_without_an_id_must_be_given_again():
    env = gymnasium.make("Pendulum-v1", max_episode_steps=7)
    quick_train(env, out="run").close()
    with baconian.load("run") as agent:
        assert agent.predict([1, 0, 0]).shape == (1,)
        with pytest.raises(error.UsageError, match="--env"):
            agent.evaluate()
        assert agent.evaluate(1, env=env).lengths == [7]
        with pytest.raises(error.UsageError, match="was built for"):
            agent.evaluate(env="CartPole-v1")


def test_a_fault_leaves_the_last_good_checkpoint():
    config = {"checkpoint_every": 64, "eval_every": 0}
    with pytest.raises(error.NonFiniteError, match="step 150"):
        quick_train(Counter(bad_step=150), out="run", config=config)
    assert json.loads(Path("run/run.json").read_text())["status"] == "failed"
    with baconian.load("run") as agent:
        assert agent.step == 128
