import gc
import json
import shutil
import signal
import subprocess
import sys
import time
from pathlib import Path

import pytest

import baconian
from baconian.cli import main
from baconian.common import garbage
from baconian.testing.contract import differences
from helpers import QUICK, TESTS, quick_train, rows_of, run_python, users_environment

SET_QUICK = [word for key, value in QUICK.items() for word in ("--set", f"{key}={value}")]


def test_train_then_evaluate_in_new_processes_with_a_users_environment():
    shutil.copy(TESTS / "toy_envs.py", "my_envs.py")
    command = ["train", "ppo", "--env", "my_envs:Chatty-v0", "--steps", "1e2", "--out", "my run"]
    trained = run_python("-m", "baconian", *command, *SET_QUICK)
    assert trained.returncode == 0, trained.stderr
    progress, done = trained.stderr.splitlines()  # and nothing from TensorFlow
    assert progress.startswith("100/100 steps") and "return 2" in progress
    assert done.endswith("baconian evaluate 'my run'")

    evaluated = run_python("-m", "baconian", "evaluate", "my run", "--episodes", 3, "--json")
    assert json.loads(evaluated.stdout) == {
        "mean_return": 2,
        "std_return": 0,
        "returns": [2, 2, 2],
        "lengths": [2, 2, 2],
        "step": 100,
        "metrics": {},
        "cut_episodes": 0,
    }


@pytest.mark.skipif(sys.platform == "win32", reason="needs POSIX signals")
def test_a_stopped_command_resumes_to_the_bits_of_an_unbroken_python_run():
    command = ["train", "ppo", "--env", "CartPole-v1", "--steps", "6_000", "--out", "run"]
    process = subprocess.Popen(
        [sys.executable, "-m", "baconian", *command, *SET_QUICK],
        stderr=subprocess.PIPE,
        text=True,
        env=users_environment(),
    )
    episodes = Path("run/episodes.csv")
    while process.poll() is None and not (episodes.exists() and len(rows_of(episodes)) > 5):
        time.sleep(0.02)
    process.send_signal(signal.SIGTERM)
    assert "To go on: baconian resume run" in process.communicate()[1]
    assert json.loads(Path("run/run.json").read_text())["status"] == "stopped"

    assert main(["resume", "run", "--quiet"]) == 0
    with quick_train(steps=6000, out="whole") as whole, baconian.load("run") as resumed:
        assert not differences(whole.algo, resumed.algo)
    assert rows_of(episodes) == rows_of("whole/episodes.csv")


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("pppo --env CartPole-v1", "Unknown algorithm 'pppo'. Did you mean 'ppo'?"),
        ("absent.json", "Cannot read absent.json"),
        ("absent:Algo --env CartPole-v1", "Cannot import 'absent'"),
        ("pathlib:Path --env CartPole-v1", "not a subclass of Algo"),
        ("ppo", "--env"),
        ("ppo --env cartpole-v1", "Did you mean 'CartPole-v1'?"),
        ("ppo --env absent:Mine-v0", "Cannot import 'absent'"),
        ("ppo --env LunarLander-v2", "Use LunarLander-v3"),
        ("ppo --env toy_envs:Wordy-v0", "Text("),
        ("dqn --env toy_envs:Compound-v0", "DQN does not support the action space Dict("),
        ("dqn --env Pendulum-v1", "fit: ppo, ppo-kl, ppo-recurrent, ddpg, ddpg-popart, td3, sac,"),
        ("td3 --env CartPole-v1", "ppo-recurrent, dqn, dqn-crw, dqn-rnd, qrdqn, sac, mpo, awr,"),
        ("sac --env Humanoid-v5 --set replay_size=2e9", "needs 5,720.00 GB"),
        ("dqn --env CartPole-v1 --set replay_size=10", "below batch_size"),
        ("ppo --env CartPole-v1 --set gama=0.9", "Did you mean 'gamma'?"),
        ("ppo --env CartPole-v1 --set gamma=high", "gamma must be a number"),
        ("ppo --env CartPole-v1 --set num_envs=0", "num_envs must be a whole number at least 1"),
        ("ppo --env CartPole-v1 --seed -1", "seed must be at least 0"),
        ("ppo --env CartPole-v1 --device gpu:7", "GPU"),
        ("ppo --env CartPole-v1 --init-from absent", "There is no folder absent"),
    ],
)
def test_a_mistake_exits_2_with_one_line_and_leaves_nothing(arguments, message, capsys):
    assert main(["train", *arguments.split(), "--out", "runs/new"]) == 2
    (line,) = capsys.readouterr().err.splitlines()
    assert message in line
    assert list(Path().iterdir()) == []


@pytest.mark.parametrize(
    ("module", "env", "extra"),
    [("mujoco", "Hopper-v5", "mujoco"), ("Box2D", "LunarLander-v3", "box2d")],
)
def test_a_missing_extra_is_named(module, env, extra, monkeypatch, capsys):
    monkeypatch.setitem(sys.modules, module, None)
    for name in [name for name in sys.modules if name.startswith(f"gymnasium.envs.{extra}")]:
        monkeypatch.delitem(sys.modules, name)
    assert main(["train", "ppo", "--env", env]) == 2
    assert f'pip install ".[{extra}]"' in capsys.readouterr().err
    assert not Path("runs").exists()


def test_a_run_is_never_overwritten(capsys):
    command = ["train", "ppo", "--env", "CartPole-v1", "--steps", "10", "--quiet", *SET_QUICK]
    assert main(command) == main(command) == 0
    first, second = sorted(Path("runs").iterdir())
    assert second.name == f"{first.name}-2"
    assert main([*command, "--out", str(first)]) == 2
    assert f"baconian resume {first}" in capsys.readouterr().err
    assert main(["evaluate", str(first), "--checkpoint", "5"]) == 2
    assert "no checkpoint at 5, only at 10" in capsys.readouterr().err
    assert main(["evaluate", "runs"]) == 2


@pytest.mark.parametrize("collects", [True, False])
def test_importing_tensorflow_leaves_the_garbage_collector_as_it_was(collects):
    was_frozen = bool(gc.get_freeze_count())
    (gc.enable if collects else gc.disable)()
    try:
        with pytest.raises(ImportError), garbage.without_garbage_collection():
            assert not gc.isenabled()
            raise ImportError
        assert (gc.isenabled(), bool(gc.get_freeze_count())) == (collects, was_frozen)
    finally:
        gc.enable()


def test_a_script_that_begins_with_the_parts_loads_only_what_it_needs_and_can_use_keras():
    script = """
import sys
from baconian.experiment import Callback
assert "tensorflow_probability.python.distributions" in sys.modules
assert "tensorflow_probability.python.sts" not in sys.modules
assert "keras" not in sys.modules
import tensorflow as tf
from tensorflow.keras.layers import Dense
assert Dense is tf.keras.layers.Dense is tf.compat.v2.keras.layers.Dense
model = tf.keras.Sequential([Dense(1)])
assert model(tf.ones([2, 3])).shape == (2, 1)
"""
    result = run_python("-c", script)
    assert result.returncode == 0, result.stderr


def test_list_needs_no_tensorflow():
    script = """
import sys
from baconian.cli import main
main(["list"]), main(["list", "ppo-kl"])
assert "tensorflow" not in sys.modules
"""
    result = run_python("-c", script)
    assert result.returncode == 0, result.stderr
    assert "clipping_range = null" in result.stdout
    assert [line.split()[0] for line in result.stdout.splitlines()[:2]] == ["ppo", "ppo-kl"]
