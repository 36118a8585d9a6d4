import zlib
from pathlib import Path

import numpy as np
import pytest
import tensorflow as tf

import baconian
from baconian.algo import ModelPredictiveControl
from baconian.algo.dynamics import EquationsModel
from baconian.algo.planning.planning_algo import _key_in_graph
from baconian.cli import main
from baconian.common import error
from baconian.tf import from_numpy
from helpers import QUICK_REPLAY, TESTS, quick_train, run_python, scramble
from model_helpers import LINE
from toy_envs import Bandit, spaces

STORED = TESTS / "stored_runs"


def export_with_actions(run, name, inputs=("observation",), lite=False):
    """Three steps of two episodes, for `play_exported.py`."""
    assert main(["export", str(run), name]) == 0
    if lite:
        assert main(["export", str(run), f"{name}.tflite", "--format", "tflite"]) == 0
    with baconian.load(run) as agent:
        space, rng = agent.algo.env_spec.obs_space, np.random.default_rng(0)
        steps = np.stack([space.sample_batch(2, rng) for _ in range(3)])
        actions = np.stack([agent.predict(batch) for batch in steps])
    np.savez(name, action=actions, **dict(zip(inputs, space.split_leaves(steps), strict=True)))
    return name


def test_exported_policies_act_as_the_agents_do_without_the_package():
    names = [
        export_with_actions(STORED / f"format-1-{name}", name)
        for name in ("mbpo", "rsvg", "pets", "ilqr")
    ]
    names.append(
        export_with_actions(STORED / "format-1-dqn", "dqn", ("image", "position"), lite=True)
    )
    parts = {
        "front camera": spaces.Box(0, 255, (16, 16, 1), np.uint8),
        "memory": spaces.Tuple([spaces.Discrete(3, start=1), spaces.Box(-1, 1, (2, 1))]),
    }
    choices = Bandit(spaces.Dict(parts), spaces.MultiDiscrete([3, 4], start=[-1, 2]))
    with quick_train(choices, 64) as agent:
        scramble(agent.algo.policy)
        agent.save("mixed run")
    inputs = ("front_camera", "memory_0", "memory_1")
    names.append(export_with_actions("mixed run", "mixed [1] é", inputs, lite=True))

    # Float32 could not tell these observations apart.
    precise = Bandit(spaces.Box(1e9, 1e9 + 1, (2,), float), spaces.Box(1, 3, (2, 1), float))
    with baconian.train("td3", precise, 20, config=QUICK_REPLAY, quiet=True) as agent:
        scramble(agent.algo.actor)
        agent.save("precise run")
    names.append(export_with_actions("precise run", "precise"))
    names[-2] = str(Path(names[-2]).rename("mixed"))  # TensorFlow cannot load from such a path.
    for end in ("npz", "tflite"):
        Path(f"mixed [1] é.{end}").rename(f"mixed.{end}")

    played = run_python(TESTS / "play_exported.py", *names)
    assert played.returncode == 0, played.stderr
    assert len(played.stdout.splitlines()) == len(names) + 2


def test_a_planners_key_in_the_graph_is_the_checksum_of_its_state(workspace):
    for state in np.random.default_rng(0).normal(size=(3, 5)).astype("f"):
        key = workspace.session.run(_key_in_graph(tf.constant(state)))
        assert key.tolist() == [0, zlib.crc32(state.tobytes()) >> 1]


def test_what_cannot_be_exported_says_why_and_leaves_nothing(workspace):
    with pytest.raises(error.UsageError, match="tflite is for feed-forward policies"):
        baconian.export(STORED / "format-1-rdpg", "model", format="tflite")
    equations = from_numpy(np.add)
    config = {"SAMPLED_HORIZON": 1, "SAMPLED_PATH_NUM": 2, "dynamics_model_train_iter": 1}
    algo = ModelPredictiveControl(
        LINE, EquationsModel(LINE, equations), config, reward_func=lambda s, a, new: new[:, 0]
    )
    algo.init()
    algo.save(0, "saved")
    supply = {"equations": equations, "reward": lambda s, a, new: new[:, 0]}
    with pytest.raises(error.UsageError, match="calls a NumPy function"):
        baconian.export("saved/mpc-0", "model", supply=supply)
    assert not Path("model").exists()
    with pytest.raises(error.FolderInUseError, match="saved exists"):
        baconian.export("saved/mpc-0", "saved")
