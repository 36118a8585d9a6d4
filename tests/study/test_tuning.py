import dataclasses
import json
from pathlib import Path
from types import SimpleNamespace

import optuna
import pytest

from baconian.cli import main
from baconian.config import algorithm_names
from baconian.config.spec import resolve_spec
from baconian.config.template import load_template
from baconian.experiment.training_folder import TrainingFolder
from baconian.study import tune, tuning
from baconian.study.dispatch import Dispatcher
from baconian.study.search import Search
from baconian.study.search_space import SearchSpace
from helpers import QUICK

HELD = QUICK | {
    "eval_every": 128,
    "eval_episodes": 5,
    "checkpoint_every": 0,
    "policy_train_iter": 8,
}


@pytest.mark.parametrize("algorithm", algorithm_names())
def test_each_template_has_ranges_that_its_settings_take(algorithm):
    template = load_template(algorithm)
    assert len(SearchSpace(template, template.search).ranges) >= 3


def test_a_study_finds_the_setting_that_learns_prunes_resumes_and_confirms(monkeypatch, capsys):
    monkeypatch.setattr("baconian.study.search._TRIALS_BEFORE_PRUNING", 1)
    Path("idle.json").write_text(json.dumps({"algorithm": "ppo", "config": {"policy_lr": 1e-9}}))
    options = {"space": {"policy_lr": [0.01], "gamma": [0.98]}, "seeds": 1, "jobs": 1}
    score, scores = Search._try, []

    def stopped_before_it_is_told(search, number):
        if number is None and len(search.study.trials) == 1:
            search._trial(None)
            raise KeyboardInterrupt
        score(search, number)
        scores.append(search.study.trials[0].value)

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(Search, "_try", stopped_before_it_is_told)
        tune("idle.json", "CartPole-v1", 2, 768, "study", HELD, **options)

    draws = iter([{"policy_lr": 0.01}, {"policy_lr": 1e-9}])
    monkeypatch.setattr(SearchSpace, "draw", lambda *_: next(draws))
    tuned = tune("idle.json", "CartPole-v1", 3, 768, "study", HELD, **options)
    trials = tuned.study.trials
    assert [trial.state.name for trial in trials] == ["COMPLETE", "COMPLETE", "PRUNED"]
    assert (trials[0].value, trials[1].params["policy_lr"], tuned.trial) == (*scores, "0.01", 1)
    assert resolve_spec(tuned.spec).config.items() >= (HELD | {"policy_lr": 0.01}).items()
    runs = tuned.confirmation.runs
    assert runs[["name", "seed"]].to_numpy().tolist() == [["start", 0], ["trial-1", 0]]
    assert runs["best"][1] > 2 * runs["best"][0]
    assert resolve_spec("study/trials/1/config.json").seed == 1001
    Path("space.json").write_text(json.dumps(options["space"]))
    held = [word for key, value in HELD.items() for word in ("--set", f"{key}={value}")]
    command = "tune idle.json --env CartPole-v1 --trials 3 --steps 768 --out study --seeds 1"
    assert main([*command.split(), "--space", "space.json", *held]) == 0
    assert "which may be chance. To train: baconian train study/best" in capsys.readouterr().err
    with pytest.raises(FileExistsError, match="holds a study of another spec"):
        tune("idle.json", "CartPole-v1", 3, 1000, "study", HELD, **options)


@pytest.mark.parametrize(
    ("space", "words"),
    [
        ({"gamma": {"low": 0.5, "high": 2}}, "gamma must be a number"),
        ({"gamma": {"low": 0, "high": 1, "log": True}}, "low above 0"),
        ({"gamma": 0.5}, "gamma needs a list of choices"),
        ({"eval_episodes": [0, 5]}, "eval_episodes decides how a trial is scored"),
        ({"gama": [0.5]}, "Did you mean 'gamma'"),
        ({"LAM": [0.5]}, "lam is both held and searched"),
    ],
)
def test_a_bad_search_space_is_refused_at_once(space, words, capsys):
    Path("space.json").write_text(json.dumps(space))
    command = "tune ppo --env CartPole-v1 --trials 2 --space space.json --set lam=0.9"
    assert main(command.split()) == 2
    assert words in capsys.readouterr().err
    assert not Path("runs").exists()


def test_a_study_without_evaluations_is_refused_at_once():
    with pytest.raises(ValueError, match="needs eval_episodes of at least 1"):
        tune("ppo", "CartPole-v1", config={"eval_episodes": 0})


def test_trials_may_evaluate_at_other_steps_and_a_score_of_cut_episodes_says_so(
    monkeypatch, capsys
):
    monkeypatch.setattr("baconian.study.search._TRIALS_BEFORE_PRUNING", 1)
    curves = iter([{130: 9, 590: 9, 600: 9}, {110: 1, 320: 1, 600: 1}])

    class Scripted(Dispatcher):
        def perform(self, job, label, listen):
            rows = []
            for step, score in next(curves).items():
                rows.append(f"{step},1,,{score},1\n")
                if listen({"kind": "evaluation", "step": step, "mean_return": score}):
                    break
            TrainingFolder(job.folder).create(start, "cpu")
            header = "step,seconds,train_return,eval_return,eval_cut_episodes\n"
            Path(job.folder, "progress.csv").write_text(header + "".join(rows))

    start = resolve_spec("ppo", "CartPole-v1", 600, 0, {"eval_every": 100})
    space = SearchSpace(load_template("ppo"), {"gamma": [0.9]})
    dispatcher = Scripted(SimpleNamespace(slots=1), quiet=False)
    search = Search(optuna, Path(), start, space, dispatcher, "cpu")
    search.run(2)
    assert [trial.state.name for trial in search.study.trials] == ["COMPLETE", "PRUNED"]
    assert "Trial 0: 9.00 (episodes cut short: 2)" in capsys.readouterr().err


def test_a_study_follows_a_metric_and_fails_a_trial_without_it(monkeypatch, capsys):
    monkeypatch.delattr("os.symlink")  # Most accounts on Windows can make no such link.
    monkeypatch.setattr("baconian.study.search._TRIALS_BEFORE_PRUNING", 1)
    curves = iter([[5, 5, 5], [None, 3, None], [None, None, None], [9, 9, 9]])

    class Scripted(Dispatcher):
        def perform(self, job, label, listen):
            rows = ["step,seconds,train_return,eval_return,eval_info/cost\n"]
            for step, cost in zip((200, 400, 600), next(curves), strict=True):
                rows.append(f"{step},1,,{cost or 0},{cost or ''}\n")
                event = {"kind": "evaluation", "step": step, "mean_return": cost or 0}
                if listen(event | {"metrics": {"cost": cost} if cost else {}}):
                    break
            TrainingFolder(job.folder).create(start, "cpu")
            Path(job.folder, "progress.csv").write_text("".join(rows))

    config = {"eval_every": 200, "best_metric": "cost", "best_direction": "min"}
    start = resolve_spec("ppo", "CartPole-v1", 600, 0, config)
    space = SearchSpace(load_template("ppo"), {"gamma": [0.9]})
    dispatcher = Scripted(SimpleNamespace(slots=1), quiet=False)
    search = Search(optuna, Path(), start, space, dispatcher, "cpu")
    assert search.run(4).value == search.study.best_value == 3
    assert [trial.state.name for trial in search.study.trials[2:]] == ["FAIL", "PRUNED"]
    said = capsys.readouterr().err
    assert "Trial 1: 1.50 (cost 3)" in said
    assert "Trial 2 failed: No evaluation in its second half had the metric 'cost'" in said


def test_the_best_file_of_an_untuned_study_gives_the_settings_that_were_tried(tmp_path):
    held = {"tuned": False, "gamma": 0.98}  # The tuned entry has that gamma too.
    start = resolve_spec("sac", "Pendulum-v1", config=held).with_threads(1)
    (tmp_path / "best.json").write_text(json.dumps(tuning._spec_file(start, {"tau": 0.1})))
    assert resolve_spec(tmp_path / "best.json").with_threads(1).config == start.config | {
        "tau": 0.1
    }


@pytest.mark.parametrize("algorithm", ["ppo", "dqn", "sac"])
def test_a_study_of_the_first_release_goes_on_with_its_defaults(tmp_path, algorithm):
    start = resolve_spec(algorithm, "Any-v0")
    earlier = start.sized_for(1000).config | {"epsilon_decay_fraction": 0.1}
    newer = {"tuned", "noise_colour", "early_noise"}
    began = {k: earlier[k] for k in start.sized_for(1000).config.keys() - newer}
    space = tuning._space_for(start, {}, None)
    question = tuning._question(dataclasses.replace(start, config=began), space)
    (tmp_path / "study.json").write_text(json.dumps(question))
    config = tuning._start_in(tmp_path, start, space).config
    assert began.items() <= config.items() and config["noise_colour"] == 0
