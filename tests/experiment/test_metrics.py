"""The user's own metrics, from `info` to logs, the best checkpoint, tables and plots."""

import json
import signal
from pathlib import Path

import gymnasium
import pandas as pd
import pytest
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

import baconian
from baconian.cli import main
from baconian.common.score import Aim, Score
from baconian.envs import Sampler, VectorEnv
from baconian.envs.episodes import Episode
from baconian.envs.outcomes import metrics_in
from baconian.envs.sampler import RandomActor
from baconian.experiment import Callback
from baconian.experiment.run_log import RunLog
from baconian.study import plot
from helpers import quick_train
from toy_envs import ODD_NAMES

ENV = "toy_envs:Measured-v0"
CONFIG = {"sum_info": ["cost"], "best_metric": "cost", "best_direction": "min"}
CONFIG |= {"eval_every": 64, "eval_episodes": 8, "checkpoint_every": 0, "policy_lr": 0.02}


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    """It learns to spend, so its cheapest checkpoint is an early one."""
    out = tmp_path_factory.mktemp("measured")
    quick_train(ENV, 400, config=CONFIG, out=out, seed=1).close()
    return out


def test_metrics_reach_the_logs_under_their_own_names(run):
    episodes, progress = (pd.read_csv(run / name) for name in ("episodes.csv", "progress.csv"))
    names = {*ODD_NAMES, "cost", "start", r"nul\x00\ud800"}
    assert set(episodes) == {"step", "return", "length", *(f"info/{name}" for name in names)}
    assert episodes["info/cost"].equals(episodes["return"])
    assert episodes["info/成功"].notna().equals(episodes["info/start"] > 0.7)
    assert progress["eval_info/cost"].equals(progress["eval_return"])
    assert set(progress["info/成功"].dropna()) == {1}
    tags = EventAccumulator(str(run / "tb")).Reload().Tags()["scalars"]
    assert {f"{kind}/{name}" for kind in ("info", "eval_info") for name in names} <= set(tags)


def test_a_metric_chooses_the_best_checkpoint_and_evaluate_prints_each(run, capsys):
    tables = baconian.results(run)
    costs = tables.progress.set_index("step")["eval_info/cost"].dropna()
    assert costs.min() < costs.iloc[-1]
    assert tables.runs[["best", "info/cost", "last_info/cost"]].iloc[0].tolist() == [
        *(costs.min(), costs.min(), costs.iloc[-1])
    ]
    assert main(["evaluate", str(run), "--checkpoint", "best"]) == 0
    said = capsys.readouterr().out
    assert f"at step {costs[::-1].idxmin()}." in said
    assert "\n  two\\nlines: 1\n" in said


def test_a_stopped_run_writes_the_logs_of_an_unbroken_one(run):
    class Stop(Callback):
        def on_episode(self, run, total_reward, length):
            if run.step == 128:
                signal.raise_signal(signal.SIGINT)

    with pytest.raises(KeyboardInterrupt):
        quick_train(ENV, 400, config=CONFIG, out="broken", seed=1, callbacks=Stop())
    baconian.resume("broken", quiet=True).close()
    assert Path("broken/episodes.csv").read_bytes() == (run / "episodes.csv").read_bytes()
    ours, theirs = (pd.read_csv(Path(x, "progress.csv")) for x in ("broken", run))
    pd.testing.assert_frame_equal(ours.drop(columns="seconds"), theirs.drop(columns="seconds"))


def test_what_only_marks_an_episodes_end_is_no_metric():
    marks = {"TimeLimit.truncated": True, "timestep.discount": 1.0, "timestep.step_type": 2}
    assert metrics_in({**marks, "cost": 3}) == {"cost": 3.0}


def test_a_late_column_keeps_the_rows_and_the_names_before_it():
    for step, name in enumerate(ODD_NAMES * 2):
        log = RunLog(Path(), step)
        log.add_episode(Episode(step + 1, 0, 0.0, 1, {name: step}))
        log.close()
    table = pd.read_csv("episodes.csv")
    assert list(table)[3:] == [f"info/{name}" for name in ODD_NAMES]
    assert table.count().tolist() == [12] * 3 + [2] * 6


def test_a_plot_takes_a_metrics_bare_name_and_draws_it_as_text(run):
    plot(run, out="a.svg", metric=ODD_NAMES[0])
    assert 'eval_info/=a,"b"|$x_$ &lt;b&gt;' in Path("a.svg").read_text()
    assert plot(run, metric="info/cost").axes[0].get_ylabel() == "info/cost"
    with pytest.raises(ValueError, match="Did you mean 'cost'"):
        plot(run, metric="cots")


def test_a_name_that_never_appears_is_warned_of_and_the_return_chooses():
    config = {"sum_info": ["cots"], "best_metric": "strat"}
    with pytest.warns(UserWarning) as caught:
        quick_train(ENV, 64, config=config, out="run").close()
    summed, chosen = (str(warning.message) for warning in caught)
    assert summed.startswith("sum_info lists 'cots'") and summed.endswith("mean 'cost'?")
    assert chosen.startswith("best_metric is 'strat'") and chosen.endswith("mean 'start'?")
    manifest = json.loads(next(Path("run").glob("checkpoints/*/manifest.json")).read_bytes())
    assert baconian.results("run").runs["best"].item() == manifest["info"]["eval_return"]


@pytest.mark.parametrize(
    ("config", "words"),
    [
        ({"best_direction": "min"}, "no use without a best_metric"),
        ({"best_metric": "cost", "eval_episodes": 0}, "needs eval_episodes"),
    ],
)
def test_an_aim_that_could_choose_nothing_is_refused(config, words):
    with pytest.raises(ValueError, match=words):
        quick_train(ENV, config=config, out="run")
    assert not Path("run").exists()


def test_scores_rank_by_the_metric_then_the_return_and_a_cut_cannot_flatter_a_cost():
    rising = [Score(8), Score(9), Score(0, 1, {"cost": 1}), Score(7, 0, {"cost": 3})]
    rising += [Score(1, 0, {"cost": 2}), Score(2, 0, {"cost": 2})]
    standings = list(map(Aim("cost", is_low_good=True).standing, rising))
    assert standings == sorted(set(standings))


class Rush(gymnasium.Wrapper):
    """Reports an event in every second episode, and says nothing of it in the others."""

    resets = 0

    def reset(self, **kwargs):
        self.resets += 1
        return super().reset(**kwargs)

    def step(self, action):
        *outcome, _ = super().step(action)
        return *outcome, {} if self.resets % 2 else {"rush": 1}


def test_an_episode_without_a_summed_event_counts_as_zero():
    def make():
        return Rush(gymnasium.make("Pendulum-v1", max_episode_steps=3))

    result = baconian.evaluate("random", make, 4, config={"sum_info": ["rush"]})
    assert result.metrics["rush"] == 1.5
    envs = VectorEnv(make, summed=["rush"])
    played = Sampler.play(envs, RandomActor(envs.env_spec, 0), 5)
    assert sorted(episode.metrics["rush"] for episode in played[1:]) == [0, 0, 3, 3]
