import runpy
import sys
from types import MappingProxyType

import pytest

from baconian.cli import main
from baconian.testing import AlgorithmContract
from helpers import REPLAY_FOR_THE_CONTRACT, ROLLOUTS_FOR_THE_CONTRACT, TESTS, run_python

BRIEFLY = {
    "ppo_from_parts.py": (["--steps", "4096"], -2000, -1),
    "dqn_from_parts.py": (["--steps", "5200"], 50, 500),
    "reward_scale.py": (["ddpg-popart", "--steps", "1100"], -2000, -100),
    "own_bonus.py": (["--steps", "1100"], -200, -80),
    "own_equations.py": ([], -0.1, 0.1),
    "learn_a_model.py": (["--steps", "1000"], 0, 0.3),
    "mpo_by_episodes.py": (["--iterations", "8"], 40, 500),
    "average_awr_weights.py": (["--steps", "1"], 50, 500),
    "learn_from_data.py": (["--teacher-steps", "2048", "--steps", "600"], 50, 500),
    "train_on_workers.py": (["--workers", "1", "--steps", "2048"], 30, 500),
    "see_and_steer.py": (["--own", "--steps", "1040"], -5, 10),
    "remember_a_cue.py": (["--steps", "8000"], 0.7, 1),
    "film_a_changed_task.py": (["--steps", "8"], -2000, 0),
    "own_environment.py": (["--steps", "6200"], 0, 5),
    "load_and_evaluate.py": ([str(TESTS / "stored_runs/format-1-ppo"), "Pendulum-v1"], -2000, 0),
    "own_tensor_env.py": (["--steps", "200000"], 40, 100),
    "keep_a_stockroom.py": (["--steps", "8192"], 0, 300),
    "write_a_log.py": ([], -120, -90),
    "hold_another_angle.py": ([], 0.25, 0.35),
    "sweep.py": (["--steps", "1024", "--seeds", "1"], 8, 500),
}
EXAMPLES = TESTS.parent / "examples"
NOT_ALONE = ("reinforce", "tqc", "smooth_ppo", "keras_sac", "run_on_a_device")
SCRIPTS = sorted(path for path in EXAMPLES.rglob("*.py") if path.stem not in NOT_ALONE)


@pytest.fixture(autouse=True)
def among_the_examples(monkeypatch):
    monkeypatch.syspath_prepend(EXAMPLES / "new_algorithms")


@pytest.mark.parametrize("path", SCRIPTS, ids=lambda p: p.name)
def test_each_example_runs_and_reports_its_result(path, monkeypatch, capsys):
    arguments, lowest, highest = BRIEFLY[path.name]
    monkeypatch.setattr(sys, "argv", [str(path), *arguments])
    runpy.run_path(str(path), run_name="__main__")
    assert lowest <= float(capsys.readouterr().out.rpartition(":")[2]) <= highest


def test_a_policy_from_the_log_beats_the_thermostat_on_a_device():
    assert run_python(EXAMPLES / "fixed_data/write_a_log.py").returncode == 0
    settings = ["--set", "data=log.csv", "--set", "estimate_updates=0", "--steps", "4000"]
    main(["train", "iql", *settings, "--out", "run"])
    main(["export", "run", "policy.onnx", "--format", "onnx"])
    shown = run_python(EXAMPLES / "fixed_data/run_on_a_device.py", "policy.onnx").stdout
    assert float(shown.rpartition(":")[2]) > -60  # The thermostat earns -107.


@pytest.mark.parametrize("algorithm", ["reinforce:Reinforce"])
class TestTheExampleAlgorithm(AlgorithmContract):
    discrete = True


@pytest.mark.parametrize("algorithm", ["tqc:TQC", "keras_sac:KerasSAC"])
class TestTheExamplesOnReplay(AlgorithmContract):
    # At a steady rate, batch normalisation on 32 rows never lets the policy settle.
    config = MappingProxyType({**REPLAY_FOR_THE_CONTRACT, "final_lr_fraction": 0.0})
    steps_to_learn, steps_to_update = 4000, 80


@pytest.mark.parametrize("algorithm", ["smooth_ppo:SmoothPPO"])
class TestTheExampleOnRollouts(AlgorithmContract):
    config = ROLLOUTS_FOR_THE_CONTRACT
    steps_to_learn, steps_to_update = 8000, 256
