"""What only ONNX has. `test_export.py` runs it beside the other formats."""

import sys
from pathlib import Path

import numpy as np
import onnxruntime
import pytest
import tensorflow as tf
from onnxruntime.capi.onnxruntime_pybind11_state import InvalidArgument

import baconian
from baconian.algo import PPO
from baconian.cli import main
from baconian.common import error
from helpers import LATENT_FOR_THE_CONTRACT, QUICK_REPLAY, quick_train, scramble
from test_export import STORED, Choosy, check_played, export_with_actions, save_scrambled
from toy_envs import Bandit, spaces

PLACE = spaces.Box(-1, 1, (2,))


def ends_of(path):
    session = onnxruntime.InferenceSession(path)
    return [{x.name: x.shape for x in xs} for xs in (session.get_inputs(), session.get_outputs())]


@pytest.mark.parametrize("cell", ["lstm", "gru"])
def test_memory_is_an_input_and_an_output(cell):
    env = Choosy(PLACE, spaces.MultiDiscrete([3, 2]))
    config = {"recurrent_cell": cell, "recurrent_size": 4}
    with quick_train(env, 64, "ppo-recurrent", config) as agent:
        scramble(agent.algo.policy)
        agent.save("run")
        memory = ["rows", agent.algo.memory_size]
    check_played(export_with_actions("run", "policy", endings=[".onnx"]))
    assert ends_of("policy.onnx") == [
        {"observation": ["rows", 2], "action_mask": ["rows", 5], "memory": memory},
        {"action": ["rows", 2], "next_memory": memory},
    ]


def test_the_other_algorithms_and_encoders_convert():
    frames = spaces.Box(0, 255, (4, 84, 84), np.uint8)
    cases = {
        "xqc": (Bandit(PLACE, PLACE), {}),
        "qrdqn": (Choosy(PLACE, spaces.Discrete(5)), {"activation": "elu"}),
        "dqn": (Bandit(frames, spaces.Discrete(3)), {"encoder": "atari"}),
        "rdpg": (Bandit(spaces.Box(0, 255, (16, 16, 3), np.uint8), PLACE), {}),
    }
    paths = []
    for name, (env, settings) in cases.items():
        config = QUICK_REPLAY | settings | {"replay_size": 200, "eval_episodes": 1}
        baconian.train(name, env, 18, config=config, quiet=True, out=f"runs/{name}").close()
        paths += export_with_actions(f"runs/{name}", name, endings=[".onnx"])
    for name in ("awr", "dyna", "keras", "me-ppo", "mpo", "sac"):
        paths += export_with_actions(STORED / f"format-1-{name}", name, endings=[".onnx"])
    check_played(paths)


def test_an_output_gives_way_to_an_input_of_its_name():
    save_scrambled(Bandit(spaces.Dict({"action": PLACE}), PLACE)).close()
    baconian.export("run", "policy.ONNX")
    assert ends_of("policy.ONNX") == [{"action": ["rows", 2]}, {"action_": ["rows", 2]}]


@pytest.mark.parametrize("algorithm", ["dqn", "sac"])
def test_scores_that_overflow_are_an_error_and_no_choice(algorithm):
    env = Bandit(spaces.Box(-1e-3, 1e-3, (2,)), spaces.Discrete(3))
    config = QUICK_REPLAY | {"observation_clip": None, "eval_episodes": 1}
    baconian.train(algorithm, env, 18, config=config, quiet=True, out="run").close()
    assert main(["export", "run", "policy", "--format", "onnx"]) == 0
    with pytest.raises(InvalidArgument, match="The_action_is_not_finite"):
        onnxruntime.InferenceSession("policy").run(None, {"observation": np.float32([[3e38] * 2])})


@pytest.mark.filterwarnings("ignore:Too few steps")
@pytest.mark.parametrize("name", ["pets", "tdmpc2"])
def test_a_planner_is_refused_by_name(name):
    run = STORED / "format-1-pets"
    if name == "tdmpc2":
        run, config = "run", {**LATENT_FOR_THE_CONTRACT, "xla": False, "eval_episodes": 0}
        baconian.train(name, "Pendulum-v1", 1, config=config, quiet=True, out=run).close()
    with pytest.raises(error.UsageError, match=f"{name} is a planner, and onnx cannot"):
        baconian.export(run, "policy.onnx")
    assert not Path("policy.onnx").exists()


def test_inputs_of_every_type_convert():
    kinds = ("bool", "float16", "float64", "int16", "int32", "int8", "uint16", "uint32", "uint8")
    parts = {kind: spaces.Box(0, 1, (2,), np.dtype(kind).type) for kind in kinds}
    save_scrambled(Bandit(spaces.Dict(parts), spaces.MultiBinary(3))).close()
    check_played(export_with_actions("run", "policy", kinds, endings=[".onnx"]))


def test_an_operation_that_onnx_lacks_is_named(monkeypatch):
    def act_in_graph(self, numbers, memory):
        return tf.math.digamma(tf.cast(numbers[:, :1], tf.float32)), memory

    monkeypatch.setattr(PPO, "act_in_graph", act_in_graph)
    with pytest.raises(error.UsageError, match="ONNX cannot hold this policy: it lacks Digamma"):
        baconian.export(STORED / "format-1-ppo", "policy.onnx")


def test_a_missing_extra_is_named(monkeypatch):
    monkeypatch.setitem(sys.modules, "tf2onnx", None)
    with pytest.raises(error.MissingExtraError, match=r'pip install "\.\[onnx\]"'):
        baconian.export(STORED / "format-1-ppo", "policy.onnx")
