"""Trackers, in their offline and local stores."""

import json
import sys
from pathlib import Path

import pytest

import baconian
from baconian.cli import main
from baconian.common import error
from baconian.experiment import trackers
from helpers import quick_train, rows_of


@pytest.fixture(autouse=True)
def local_stores(tmp_path, monkeypatch):
    monkeypatch.setenv("MLFLOW_TRACKING_URI", f"sqlite:///{tmp_path}/mlflow.db")
    monkeypatch.setenv("WANDB_MODE", "offline")
    for name in ("DIR", "CACHE_DIR", "CONFIG_DIR", "DATA_DIR"):
        monkeypatch.setenv(f"WANDB_{name}", str(tmp_path))


def test_both_get_the_settings_and_rows_and_a_resumed_run_stays_one_run():
    quick_train(steps=128, out="run", track=["wandb", "MLflow"], config={"gamma": 0.875}).close()
    main(["resume", "run", "--steps", "256", "--quiet"])
    sys.modules["wandb"].teardown()
    logged = {int(r["step"]): float(r["train_return"]) for r in rows_of("run/progress.csv")}
    assert list(logged) == [64, 128, 192, 256]

    client = sys.modules["mlflow"].MlflowClient()
    (run,) = client.search_runs([client.get_experiment_by_name("baconian").experiment_id])
    assert (run.info.status, run.data.params["gamma"]) == ("FINISHED", "0.875")
    history = client.get_metric_history(run.info.run_id, "train_return")
    assert {metric.step: metric.value for metric in history} == logged

    run_id = json.loads(Path("run/tracked-wandb.json").read_bytes())["id"]
    files = list(Path("wandb").glob("offline-run-*/*.wandb"))
    assert {file.name for file in files} == {f"run-{run_id}.wandb"}
    stored = b"".join(file.read_bytes() for file in files)
    assert b"0.875" in stored
    assert b"train_return" in stored


@pytest.mark.parametrize("method", ["__init__", "add"])
def test_a_tracker_that_fails_leaves_the_run_whole(method, monkeypatch):
    def refuse(*arguments):
        raise ConnectionError("No answer.")

    monkeypatch.setattr(trackers._MLflow, "__init__", lambda self, *_: setattr(self, "run_id", "a"))
    monkeypatch.setattr(trackers._MLflow, method, refuse)
    with pytest.warns(UserWarning, match="mlflow lacks rows.*No answer") as caught:
        quick_train(steps=128, out="run", track="mlflow").close()
    assert len(caught) == 1
    assert [row["step"] for row in rows_of("run/progress.csv")] == ["64", "128"]


def test_an_unknown_or_missing_tracker_is_refused_before_a_folder_is_made(monkeypatch):
    monkeypatch.setitem(sys.modules, "wandb", None)
    for name, words in (("mlfow", "Did you mean 'mlflow'"), ("wandb", "needs the wandb extra")):
        with pytest.raises(error.UsageError, match=words):
            baconian.train("ppo", "CartPole-v1", 1, out="run", track=name)
    assert not Path("run").exists()
