"""Suites: reading them, and running them here and on Ray."""

import contextlib
import json
import time
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from pathlib import Path

import psutil
import pytest

import baconian
from baconian.cli import main
from baconian.cluster import parcels
from baconian.cluster.connection import kept_private
from baconian.common.error import UsageError
from baconian.common.importing import import_function
from baconian.config import algorithm_names
from baconian.experiment.training_folder import TrainingFolder
from baconian.study import plot, ray_pool, run_suite
from baconian.study.suite import load_suite, suite_names
from helpers import QUICK, rows_of

PPO = {"algorithm": "ppo", "env": "CartPole-v1"}
FRAIL = PPO | {"task": "frail", "seeds": [7], "config": {"wrappers": ["toy_envs:Mishap"]}}
SMALL = {"steps": 192, "seeds": 1, "episodes": 3, "config": QUICK | {"checkpoint_every": 64}}


def write_suite(*entries, **top):
    Path("mine.json").write_text(json.dumps({**SMALL, **top, "entries": entries}))
    return "mine.json"


def essence_of(run):
    manifest = json.loads((max(Path(run).glob("checkpoints/*")) / "manifest.json").read_text())
    return manifest["files"]["variables.data-00000-of-00001"], rows_of(Path(run, "episodes.csv"))


@pytest.fixture(scope="module")
def unbroken(tmp_path_factory):
    """What the frail entry must come to: its files, and its last return."""
    out = tmp_path_factory.mktemp("unbroken")
    with baconian.train("ppo", "CartPole-v1", 192, 7, out, SMALL["config"], quiet=True) as agent:
        return essence_of(out), agent.evaluate(3, seed=7).mean_return


def test_the_packages_suites_load_and_smoke_has_every_algorithm_that_needs_no_data():
    suites = {name: load_suite(name) for name in suite_names()}
    assert {"smoke", "classic", "model-based", "exploration", "mujoco"} <= suites.keys()
    names = {entry.spec.algorithm for entry in suites["smoke"].entries}
    with_data = {entry.spec.algorithm for entry in suites["fixed-data"].entries}
    assert names | with_data == {name for name in algorithm_names() if not name.endswith("-large")}


def test_a_suite_as_people_save_it_is_the_clean_one():
    clean = load_suite(write_suite(PPO | {"seeds": 2}, PPO | {"algorithm": "ppo-kl", "seeds": 2}))
    text = f"""{{ // two of them
        "Steps": 1.92e2, "episodes": 3.0, "config": {json.dumps(SMALL["config"])},
        "ENTRIES": [{{"Algorithm": ["PPO", "ppo-kl"], "env": "CartPole-v1", "seeds": 2,}},],
    }}"""
    Path("mine.json").write_text(text, "utf-16", newline="\r\n")
    for ours, theirs in zip(load_suite("mine.json").entries, clean.entries, strict=True):
        assert vars(ours) | {"place": 0} == vars(theirs) | {"place": 0}


@pytest.mark.parametrize(
    ("change", "words"),
    [
        ({"algorithm": "pop"}, "entry 2 (pop on CartPole-v1): Unknown algorithm"),
        ({"config": {"gama": 1}}, "entry 2 (ppo on CartPole-v1): ppo has no setting 'gama'"),
        ({"env": None}, 'entry 2: "env" must be given as text'),
        ({"step": 5}, "entry 2: Unknown key 'step'. Did you mean 'steps'?"),
        ({"seeds": [1, 1]}, "entry 2 (ppo on CartPole-v1): seeds must list different seeds"),
        ({"published": {"return": 5}}, "entry 2 (ppo on CartPole-v1): The published return's sou"),
        ({"target": "high"}, "entry 2 (ppo on CartPole-v1): target must be a finite number"),
        ({"name": "x", "algorithm": ["dqn", "mpo"]}, 'entry 2: A "name" fits only one "algorithm"'),
        ({"rule": "random"}, 'entry 2: An entry with a "rule" takes no "algorithm"'),
        ({"name": "PPO"}, "entry 2 (PPO on CartPole-v1) has the label of mine.json, entry 1"),
    ],
)
def test_a_bad_entry_is_named_before_anything_runs(change, words, capsys):
    assert main(["benchmark", write_suite(PPO, PPO | change)]) == 2
    assert words in capsys.readouterr().err
    assert not Path("runs").exists()


def test_an_entry_that_cannot_be_built_is_named_before_anything_runs(capsys):
    misfits = {"algorithm": "ppo", "env": "CartPol-v1"}, {"algorithm": "td3", "env": "CartPole-v1"}
    assert main(["benchmark", write_suite(PPO, *misfits, config={}), "--jobs", "1"]) == 2
    unknown, unfit = capsys.readouterr().err.splitlines()
    assert "entry 2 (ppo on CartPol-v1): Unknown environment" in unknown
    assert unfit.startswith("mine.json, entry 3 (td3 on CartPole-v1): TD3")
    assert not Path("runs").exists()


def test_a_suite_survives_a_stop_a_failure_and_a_death_and_repeats_no_run(unbroken, capsys):
    suite, frail = write_suite(FRAIL, PPO | {"name": "<script>"}), "runs/mine/runs/frail/ppo/seed-7"
    Path("mishap").write_text("interrupt")
    with pytest.raises(KeyboardInterrupt):
        run_suite(suite, jobs=1)
    assert "Stopped. To go on" in capsys.readouterr().err
    assert baconian.results("runs").runs["status"].tolist() == ["stopped"]
    assert Path(frail, "checkpoints/step-000000100").is_dir()
    Path("runs").rename("stopped")

    Path("mishap").write_text("raise")
    assert main(["benchmark", suite, "--jobs", "2"]) == 1
    assert "ppo on frail, seed 7: RuntimeError('as ordered')" in capsys.readouterr().err
    runs = json.loads(Path("runs/mine/results.json").read_text())["runs"]
    assert [run["status"] for run in runs] == ["failed", "finished"]
    finished = Path("runs/mine", runs[1]["folder"], "run.json")
    finished_at = finished.stat().st_mtime_ns

    Path("mishap").write_text("die")
    assert main(["benchmark", suite]) == 0
    assert "is tried again. Its process ended with status 3" in capsys.readouterr().err
    assert finished.stat().st_mtime_ns == finished_at
    assert (essence_of(frail), baconian.results(frail).runs["last"].item()) == unbroken
    assert not [p for p in psutil.Process().children() if "job_worker" in " ".join(p.cmdline())]

    assert main(["benchmark", write_suite(FRAIL, steps=300)]) == 2
    assert "has steps 300, but" in capsys.readouterr().err
    baconian.resume(frail, 200, quiet=True).close()
    assert main(["benchmark", write_suite(FRAIL)]) == 2
    assert "was made with 200" in capsys.readouterr().err


def test_a_quiet_suite_shows_and_keeps_each_runs_warnings_and_cuts_through_a_stop(capsys):
    noisy = {"wrappers": ["toy_envs:Mishap", "toy_envs:Grumbler"], "eval_episodes": 0}
    noisy |= {"env_kwargs": {"max_episode_steps": -1}, "eval_episode_limit": 5}
    suite = write_suite(PPO | {"name": "noisy", "task": "t", "config": noisy}, steps=128, seeds=2)
    Path("mishap").write_text("interrupt")
    with pytest.raises(KeyboardInterrupt):
        run_suite(suite, jobs=1, quiet=True)
    Path("grumble").write_text("later")
    assert main(["benchmark", suite, "--jobs", "1", "--quiet"]) == 0
    said = capsys.readouterr().err
    assert "Warning from noisy on t, seed 1: WARN: later" in said
    assert "2 of 2 runs gave warnings" in said
    assert "steps/s" not in said
    report = Path("runs/mine/report.md").read_text()
    assert "| 0 | WARN: at first |" in report
    assert "| 0, 1 | WARN: later |" in report
    assert r"| 5.00\* / 5.00\* |" in report
    runs = baconian.results("runs").runs
    assert runs.filter(like="cut_episodes").to_numpy().tolist() == [[3, 3, 20]] * 2


def test_a_suite_that_release_1_0_stored_is_not_run_again_and_its_cut_episodes_are_marked(capsys):
    suite = write_suite(PPO, episodes=2)
    run = TrainingFolder("runs/mine/runs/CartPole-v1/ppo/seed-0")
    (entry,) = load_suite(suite).entries
    newer = ("eval_env", "tuned", "noise_colour")
    config = {k: v for k, v in entry.spec.config.items() if k not in newer}
    run.create(replace(entry.spec, config=config | {"eval_episode_limit": 10_000}), "cpu")
    run.update_status(status="finished")
    (run.path / "progress.csv").write_text("step,seconds,train_return,eval_return\n192,1,,5\n")
    result = {"step": 192, "returns": [700, 900], "lengths": [9, 10_000], "mean_return": 800}
    outcome = {"best": result, "last": result, "random_return": 1, "machine": "a machine"}
    (run.path / "benchmark.json").write_text(json.dumps({"outcome": outcome}))
    assert main(["benchmark", suite]) == 0
    assert "800*" in capsys.readouterr().out


def test_rules_and_metrics_stand_beside_the_learners(capsys):
    env, config = "toy_envs:Measured-v0", QUICK | {"sum_info": ["cost"], "best_metric": "cost"}
    entries = {"algorithm": "ppo", "env": env}, {"rule": ["toy_envs:dearest", "random"], "env": env}
    suite = write_suite(*entries, steps=64, episodes=8, config=config)
    assert main(["benchmark", suite, "--jobs", "1", "--quiet"]) == 0
    assert r"two\nlines" in capsys.readouterr().out
    tables = baconian.results("runs")
    runs = tables.runs.set_index("name")
    assert runs["rule"].to_dict() == {"ppo": False, "random": True, "toy_envs:dearest": True}
    assert runs["info/start"].nunique() == 1  # They played the same episodes.
    assert 0 < runs["best"]["random"] < runs["info/cost"]["toy_envs:dearest"] == 4
    legend = plot("runs", metric="cost").axes[1].get_legend().get_texts()
    assert [text.get_text() for text in legend][1:] == ["random (rule)", "toy_envs:dearest (rule)"]
    markdown, html = (Path("runs/mine/report." + x).read_text() for x in ("md", "html"))
    assert r'| random | Measured-v0 | =a,"b"\|\$x\_\$ &lt;b&gt; | 1 | 1.00 |' in markdown
    assert "cut at" not in markdown and "highest cost" in markdown
    assert "<b>" not in html and "<td>成功</td>" in html and "eval_info/cost on" in html
    assert main(["benchmark", write_suite(entries[0] | {"name": "random"})]) == 2
    assert "was made with 'random'" in capsys.readouterr().err


def test_a_rule_is_a_function_from_outside_any_run(monkeypatch):
    TrainingFolder("theirs").create(load_suite(write_suite(PPO)).entries[0].spec, "cpu")
    Path("theirs/rules.py").write_text("open('ran', 'w')")
    monkeypatch.syspath_prepend(Path.cwd())
    for name, words in (
        ("theirs.rules:f", "lies in a run"),
        ("toy_envs:Counter", "not a function"),
    ):
        with pytest.raises(UsageError, match=words):
            import_function(name)
    assert not Path("ran").exists()
    with pytest.raises(UsageError, match="or module:function"):
        load_suite(write_suite({"rule": "lean", "env": "CartPole-v1"}))


@contextlib.contextmanager
def cluster_of_two():
    """The head has no GPU, and so takes no run."""
    import ray
    from ray.cluster_utils import Cluster

    with kept_private(ray):
        options = {"include_dashboard": False, "num_cpus": 1, "object_store_memory": 2**27}
        cluster = Cluster(initialize_head=True, head_node_args=options | {"num_gpus": 0})
        try:
            yield cluster, lambda: cluster.add_node(num_gpus=1, **options)
        finally:
            cluster.shutdown()


def test_a_run_whose_node_is_killed_goes_on_elsewhere_to_the_local_result(
    unbroken, monkeypatch, capsys
):
    monkeypatch.setattr(ray_pool, "SECONDS_BETWEEN_COPIES", 0)
    frail = Path("runs/mine/runs/frail/ppo/seed-7")
    Path("mishap").write_text("hang")
    with cluster_of_two() as (cluster, add_node), ThreadPoolExecutor(1) as thread:
        doomed = add_node()  # Only the main thread can start a node.
        command = ["benchmark", write_suite(FRAIL), "--ray", cluster.address, "--device", "cpu"]
        assert main([*command, "--gpus", "2"]) == 2
        status = thread.submit(main, [*command, "--gpus", "1"])
        while not (Path("happened").exists() or status.done()):
            time.sleep(0.1)
        copied = [path.name for path in frail.glob("checkpoints/*")]
        cluster.remove_node(doomed, allow_graceful=False)
        add_node()
        assert status.result() == 0
    said = capsys.readouterr().err
    assert "has the 1 CPUs and 2 GPUs" in said
    assert "is tried again. Ray lost it" in said
    assert sorted(copied) == ["step-000000064", "step-000000066"]  # periodic, and then evaluated
    assert (essence_of(frail), baconian.results(frail).runs["last"].item()) == unbroken


def test_a_folder_is_replaced_only_by_a_whole_one(monkeypatch):
    monkeypatch.setattr(parcels, "PARCEL_BYTES", 50)
    for name in ("there", "here"):
        Path(name, "inner").mkdir(parents=True)
        Path(name, "inner", name).write_text(100 * name)
    unpacker, (*first, last) = parcels.Unpacker(Path("here")), parcels.parcels_of(Path("there"))
    assert all(map(unpacker.add, first))
    assert Path("here/inner/here").exists()
    assert not unpacker.add(last)
    assert [path.read_text() for path in Path("here/inner").iterdir()] == [100 * "there"]
