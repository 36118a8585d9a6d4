"""Stops, kills, faults and damage, and the run that goes on after each."""

import csv
import errno
import functools
import json
import os
import shutil
import signal
import sys
from pathlib import Path

import gymnasium
import pytest

import baconian
from baconian.algo.dynamics import CostFunc
from baconian.cli import main
from baconian.common import Role, error
from baconian.experiment import monitor
from baconian.experiment.run_checkpoints import find_checkpoint
from baconian.experiment.training_folder import TrainingFolder
from baconian.testing.contract import differences
from baconian.tf import checkpoint
from baconian.tf.variables import assign
from helpers import TESTS, quick_train, rows_of, run_python

STEPS = 600
CONFIG = {"eval_every": 192, "checkpoint_every": 128, "log_every": 150, "num_envs": 2}
posix_only = pytest.mark.skipif(sys.platform == "win32", reason="needs POSIX")


WAY_ON = "baconian.resume('run', env=..., eval_env=...)"


class Eventful(gymnasium.Wrapper):
    """CartPole, which calls `event` at that step of all its copies together, in tests too."""

    def __init__(self, countdown, event):
        super().__init__(gymnasium.make("CartPole-v1"))
        self.countdown, self.event = countdown, event

    def step(self, action):
        self.countdown[0] -= 1
        if not self.countdown[0]:
            self.event()
        return super().step(action)


def train_with(event, at_step, **config):
    env = functools.partial(Eventful, [at_step], event)
    return quick_train(env, STEPS, out="run", config=CONFIG | config, eval_env=env)


@pytest.fixture(scope="module")
def whole(tmp_path_factory):
    with quick_train(steps=STEPS, out=tmp_path_factory.mktemp("whole"), config=CONFIG) as agent:
        yield agent


@pytest.fixture
def run(whole):
    return shutil.copytree(whole.out, Path("run"))


def check_that_it_resumes_to(whole, env=None):
    with baconian.resume("run", env=env, eval_env=env, quiet=True) as resumed:
        assert not differences(whole.algo, resumed.algo, [Role.MODEL, Role.LEARNER, Role.BULK])
    for name in ("episodes.csv", "progress.csv"):
        ours, theirs = (
            [row | {"seconds": 0} for row in rows_of(Path(run, name))] for run in ("run", whole.out)
        )
        assert ours == theirs


def interrupt():
    signal.raise_signal(signal.SIGINT)


@pytest.mark.parametrize(("at_step", "saved"), [(155, 156), (195, 192)], ids=["training", "test"])
def test_a_stop_waits_for_no_evaluation_and_changes_no_row(whole, at_step, saved, capsys):
    with pytest.raises(KeyboardInterrupt):
        train_with(interrupt, at_step)
    assert f"Saved step {saved}. To go on: {WAY_ON}" in capsys.readouterr().err
    assert not any(row["eval_return"] for row in rows_of("run/progress.csv"))
    check_that_it_resumes_to(whole, "CartPole-v1")


@pytest.mark.filterwarnings("ignore:Too few steps")
def test_the_way_on_names_what_the_checkpoint_lacks():
    def height(states, actions, new_states):
        return new_states[:, 0]

    def check_that_it_goes_on(run, with_arguments, **given):
        assert TrainingFolder(run).how_to_resume() == f"baconian.resume({run!r}, {with_arguments})"
        with baconian.resume(run, 8, quiet=True, **given) as agent:
            assert agent.algo.steps_stored == 8

    options = {"config": {"model": "linear", "xla": False, "eval_episodes": 0}, "quiet": True}
    cost = CostFunc(cost=height)
    baconian.train("mpc", "Pendulum-v1", 2, out="cost", reward_func=cost, **options).close()
    check_that_it_goes_on("cost", "supply={'cost': ...}", supply={"cost": height})

    baconian.train("mpc", "Pendulum-v1", 2, out="run", **options).close()
    with baconian.load("run", reward_func=height, quiet=True) as agent:
        agent.learn(2, out="aimed")
    check_that_it_goes_on("aimed", "supply={'reward': ...}", supply={"reward": height})

    env = functools.partial(gymnasium.make, "Pendulum-v1")
    baconian.resume("run", 4, env=env, quiet=True).close()
    check_that_it_goes_on("run", "env=...", env=env)


def test_an_environments_error_gains_the_step_and_the_way_on(whole):
    with pytest.raises(ZeroDivisionError) as raised:
        train_with(lambda: 1 / 0, 141)
    way_on = f"The run stopped at step 140. To go on from step 128: {WAY_ON}"
    assert raised.value.__notes__ == [way_on]
    assert "At step 140: ZeroDivision" in json.loads(Path("run/run.json").read_text())["error"]
    check_that_it_resumes_to(whole, "CartPole-v1")


@posix_only
@pytest.mark.parametrize(("most_bytes", "file"), [(1, "episodes.csv"), (2000, "step-000000192")])
def test_a_full_disk_is_named_and_leaves_the_last_checkpoint(whole, most_bytes, file):
    import resource

    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    try:
        with pytest.raises(error.StorageError) as raised:
            train_with(
                lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (most_bytes, limits[1])), 130
            )
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert str(raised.value).endswith(f"{file}: {os.strerror(errno.EFBIG)}.")
    assert "To go on from step 128" in raised.value.__notes__[0]
    check_that_it_resumes_to(whole, "CartPole-v1")


def test_weights_that_are_not_finite_are_never_saved(run):
    with baconian.resume(run, quiet=True) as agent:
        bias = agent.algo.value_func.variables[0]  # which acting does not use
        assign(agent.algo.workspace.session, [bias], [[float("inf")] * bias.shape[0]])
        with pytest.raises(error.NonFiniteError, match=r"value_func.* is not saved"):
            agent.learn(2)
    assert checkpoint.Checkpoint(max(run.glob("checkpoints/*"))).step == STEPS


def test_checkpoints_follow_the_clock_too(whole, monkeypatch):
    now = [0.0]
    monkeypatch.setattr(monitor, "time", type("Clock", (), {"monotonic": lambda: now[0]}))
    config = {"checkpoint_every": 0, "eval_every": 0, "checkpoint_minutes": 2}
    train_with(lambda: now.insert(0, 120.0), 300, **config).close()
    assert [path.name[-3:] for path in sorted(Path("run/checkpoints").iterdir())] == ["320", "600"]


def test_resuming_falls_back_past_damage_names_it_and_keeps_it(whole, run):
    newest, before = sorted(run.glob("checkpoints/*"))[:-3:-1]
    (newest / "bulk.npz").write_bytes(b"")
    later = shutil.copytree(before, before.with_name("step-000000599"))
    (later / "manifest.json").unlink()
    with pytest.raises(error.CheckpointError, match=r"bulk\.npz is damaged"):
        baconian.load(run)
    with pytest.warns(UserWarning, match="Going back to step") as warned:
        check_that_it_resumes_to(whole)
    assert [str(each.message).split()[:3] for each in warned] == [
        [str(newest.absolute() / "bulk.npz"), "is", "damaged."],
        [str(later.absolute() / "manifest.json"), "is", "missing."],
    ]
    assert len(list(run.glob("checkpoints/damaged-*"))) == 2


def test_a_run_with_no_whole_checkpoint_is_left_alone_until_they_are_moved(whole, run):
    for file in run.glob("checkpoints/*/arrays.npz"):
        file.unlink()
    with pytest.raises(
        error.CheckpointError, match=r"arrays.npz is missing.*No checkpoint is whole"
    ):
        baconian.resume(run)
    assert rows_of(run / "episodes.csv") == rows_of(whole.out / "episodes.csv")
    (run / "checkpoints").rename("elsewhere")
    check_that_it_resumes_to(whole)


def test_a_kill_between_the_renames_of_a_save_loses_nothing_and_doubles_no_row(whole, run):
    newest = max(run.glob("checkpoints/*"))
    staging = newest.with_name(f".saving-{newest.name}.x1y2")
    (staging / "new").mkdir(parents=True)
    newest.rename(staging / "old")
    (run / "checkpoints/.removing-step-000000001").mkdir()
    TrainingFolder(run).update_status(status="running")
    check_that_it_resumes_to(whole)
    assert sorted(os.listdir(run / "checkpoints")) == sorted(os.listdir(whole.out / "checkpoints"))  # noqa: PTH208


@posix_only
def test_a_few_kills_at_random_times_change_nothing():
    options = ("--kills", 2, "--only", "replay", "--plain")
    result = run_python(TESTS.parent / "benchmark/kills.py", *options)
    assert result.returncode == 0, result.stdout + result.stderr


def test_two_writers_cannot_share_a_run(run, capsys):
    with TrainingFolder(run).locked():
        assert main(["resume", "run", "--steps", "700"]) == 2
    assert "Another process is writing to run" in capsys.readouterr().err
    with baconian.resume(run, quiet=True) as stale:
        assert main(["resume", "run", "--steps", "700", "--quiet"]) == 0
        with pytest.raises(error.FolderInUseError, match="has gone on to step 700"):
            stale.learn(10)
    assert json.loads((run / "run.json").read_text())["status"] == "finished"


def test_a_log_that_a_spreadsheet_saved_goes_on_and_a_broken_one_is_named(run):
    rows = list(csv.reader((run / "episodes.csv").read_text().splitlines()))
    with (run / "episodes.csv").open("w", encoding="utf-8-sig", newline="") as file:
        csv.writer(file).writerows(rows)
    with baconian.resume(run, 700, quiet=True) as agent:
        assert len(rows_of(run / "episodes.csv")) > len(rows)
        (run / "progress.csv").write_text("step;seconds\n1;2\n")
        with pytest.raises(error.UsageError, match=r"progress\.csv has a row with no step"):
            agent.learn(2)


@pytest.mark.parametrize(
    ("config", "words"),
    [
        ({"wrappers": [{"os:mkdir": {"path": "made"}}]}, "not a subclass of Wrapper"),
        ({"wrappers": ["json.__main__:Wrapper"]}, "not the name of a Python module"),
        ({"wrappers": ["json.py:Wrapper"]}, "without .py: json, not json.py"),
        ({"encoder": "os:mkdir"}, "not a subclass of Encoder"),
    ],
)
def test_a_config_cannot_name_a_function_to_call(config, words):
    with pytest.raises(error.UsageError, match=words):
        quick_train(config=config)


@posix_only
@pytest.mark.parametrize(
    "name", ["checkpoints", "tb", "episodes.csv", "checkpoints/step-000000600"]
)
def test_no_link_leads_a_resumed_run_outside_its_folder(run, name):
    outside = (run / name).rename("outside").absolute()
    (run / name).symlink_to(outside)
    with pytest.raises(error.UsageError, match=f"{name} is a link that leads out"):
        baconian.resume(run, 700)


@posix_only
def test_a_link_in_place_of_a_draft_is_not_followed(run):
    Path("mine").write_text("mine")
    (run / ".run.json.draft").symlink_to(Path("mine").absolute())
    TrainingFolder(run).update_status(status="running")
    assert Path("mine").read_text() == "mine"


def test_a_setting_given_to_load_is_refused(run):
    with pytest.raises(error.UsageError, match=r"supply names 'gamma'.*parameters.set"):
        baconian.load(run, supply={"gamma": 0.5})


def test_a_damaged_checkpoint_that_may_be_the_best_is_named(run):
    (find_checkpoint(run, "best").folder / "manifest.json").write_text("{")
    with pytest.warns(UserWarning, match=r"manifest\.json.*may have been the best"):
        find_checkpoint(run, "best")


def test_a_signal_that_comes_twice_at_once_still_saves(capsys):
    with pytest.raises(KeyboardInterrupt):
        train_with(lambda: [interrupt(), interrupt()], 15)
    assert "Saved step 16." in capsys.readouterr().err


def test_a_run_goes_on_past_what_editors_crashes_and_file_browsers_leave(whole, run):
    (max(run.glob("checkpoints/*")) / ".DS_Store").touch()
    (run / "run.json").unlink()
    (run / "episodes.csv").write_text((run / "episodes.csv").read_text().rstrip())
    (run / "progress.csv").write_text((run / "progress.csv").read_text() + "6" + "\0" * 200_000)
    check_that_it_resumes_to(whole)
