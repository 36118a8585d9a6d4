import json
import re
import sys
from pathlib import Path

import gymnasium
import minari
import numpy as np
import pytest
from gymnasium import spaces
from minari.data_collector import EpisodeBuffer

from baconian.cli import main
from baconian.common import Recording, error, load_episodes, save_episodes
from baconian.core import EnvSpec
from baconian.envs import Sampler, VectorEnv
from helpers import TESTS, steps_of
from toy_envs import Bandit, Counter

SPEC = EnvSpec(spaces.Box(0, 1, (2,)), spaces.Box(-1, 0.1, (1,)))
MIXED = spaces.Dict(
    {
        "gear": spaces.Discrete(3, start=1),
        "pair": spaces.Tuple([spaces.Box(0, 1, (2,)), spaces.Discrete(2)]),
    }
)


def arrays(**changes):
    """As someone else's program might write them: doubles, columns and numbers for flags."""
    states = np.arange(14.0).reshape(7, 2)
    clean = {
        "observations": states[:-1],
        "next_observations": states[1:],
        "actions": np.full(6, 0.1),
        "rewards": np.ones((6, 1)),
        "terminations": [0, 1, 0, 0, 0, 0],
        "truncations": [0.0, 1, 0, 1, 0, 0],
    }
    return {name: rows for name, rows in (clean | changes).items() if rows is not None}


def with_value(name, row, value):
    rows = np.array(arrays()[name], float)
    rows[row] = value
    return {name: rows}


class RandomActor:
    def __init__(self, space):
        self.space, self.rng = space, np.random.default_rng(0)

    def predict(self, obs, batch_flag=False):
        return self.space.sample_batch(len(obs) if batch_flag else 1, self.rng)


def sampled(env, count):
    with VectorEnv(env, 2, seed=0) as envs:
        return Sampler.sample(envs, RandomActor(envs.env_spec.action_space), count)


def test_ends_come_from_the_flags_the_last_row_and_a_jump():
    np.savez("a.npz", **arrays(**with_value("observations", 5, -1)), notes=np.array([{}]))
    steps = load_episodes("a.npz", SPEC)
    assert steps.terminated_set.tolist() == [0, 1, 0, 0, 0, 0]
    assert steps.truncated_set.tolist() == [0, 0, 0, 1, 1, 1]
    lengths = map(len, load_episodes(["a.npz", Path("a.npz")], SPEC).split_episodes())
    assert list(lengths) == [2, 2, 1, 1] * 2


@pytest.mark.parametrize(
    "env",
    [
        Counter(3),
        Counter(3, terminates=False, truncates=True),
        Bandit(MIXED, spaces.MultiDiscrete([2, 3], start=[-1, 4])),
        Bandit(spaces.Discrete(4), spaces.MultiBinary([2, 2])),
    ],
)
def test_what_several_environments_sampled_comes_back_episode_by_episode(env):
    steps = sampled(env, 10)
    save_episodes("new folder/steps", steps)
    loaded = load_episodes("new folder/steps", steps.env_spec)
    assert loaded.done_set.sum() == len(steps.split_episodes())
    for before, after in zip(steps.split_episodes(), loaded.split_episodes(), strict=True):
        for name in ("state_set", "action_set", "new_state_set", "reward_set", "terminated_set"):
            np.testing.assert_array_equal(getattr(after, name), getattr(before, name), strict=True)
    with pytest.raises(error.FolderInUseError, match="already exists"):
        save_episodes("new folder/steps", steps)


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"terminations": None, "dones": [1]}, "lacks terminations; it has observations, "),
        ({"actions": np.zeros(4)}, "actions has 4 rows and observations has 6: row 4 is missing"),
        ({"observations": np.zeros((7, 2))}, "observations has 7 rows and actions has 6: row 6 is"),
        ({"rewards": 1.0}, "rewards has 0 rows"),
        ({name: np.zeros(0) for name in arrays()}, "it has no rows"),
        (with_value("rewards", 3, np.nan), "in rewards, row 3, nan is not a finite"),
        (with_value("observations", (2, 1), -np.inf), "in observations, row 2, -inf is not"),
        (with_value("next_observations", 5, 1e300), "in next_observations, row 5, 1e+300 is not"),
        (with_value("actions", 1, np.nan), "in actions, row 1, nan is not"),
        (with_value("actions", 4, 0.25), "in actions, row 4, 0.25 lies outside Box"),
        (with_value("truncations", 2, 2), "in truncations, row 2, 2.0 is not true or false"),
        ({"observations": 1e9 + np.arange(12.0).reshape(6, 2)}, "entry 0 is near 1000000000.0"),
        ({"observations": np.full((6, 2), 255, np.uint8)}, "row 0, 255.0 lies outside Box"),
        ({"actions": np.zeros((6, 2))}, "actions has rows of shape (2,), not (1,)"),
        ({"rewards": ["1"] * 6}, "rewards holds <U1, where numbers are needed"),
        ({"actions": np.array([{}] * 6)}, "actions cannot be read"),
    ],
)
def test_a_bad_array_is_named_with_its_row(changes, message):
    np.savez("bad.npz", **arrays(**changes))
    with pytest.raises(error.DataError, match=f"bad.npz is refused: .*{re.escape(message)}"):
        load_episodes("bad.npz", SPEC)


@pytest.mark.parametrize(
    ("action", "message"),
    [(0.5, "is not a whole number"), (2, "lies outside"), (-1, "lies outside")],
)
def test_a_choice_must_be_one_of_its_space(action, message):
    np.savez("bad.npz", **arrays(actions=[0, 1, 1, action, 0, 0]))
    with pytest.raises(error.DataError, match=f"in actions, row 3, {action} {message}"):
        load_episodes("bad.npz", EnvSpec(SPEC.obs_space, spaces.Discrete(2)))


def test_no_part_of_a_recording_is_dropped_or_wrapped_to_fit_another_task():
    with_extra = spaces.Dict({**MIXED.spaces, "more": spaces.Discrete(2)})
    save_episodes("more.npz", sampled(Bandit(with_extra, SPEC.action_space), 4))
    with pytest.raises(error.DataError, match="has the field 'more'"):
        load_episodes("more.npz", EnvSpec(MIXED, SPEC.action_space))

    wide = EnvSpec(spaces.Box(-500, 500, (1,)), spaces.Discrete(2))
    narrow = EnvSpec(spaces.Box(0, 255, (1,), np.uint8), spaces.Discrete(2))
    steps = steps_of(narrow, ([1], 0, [2], False, 0.0))
    with pytest.raises(error.StateOrActionOutOfBoundError, match="uint8, not 300"):
        steps.union(steps_of(wide, ([2], 0, [300], False, 0.0)))
    steps.union(steps_of(wide, ([2], 0, [200], False, 0.0)))
    assert steps.new_state_set.tolist() == [[2], [200]]


def test_what_is_no_data_is_explained():
    np.savez("whole.npz", **arrays())
    content = Path("whole.npz").read_bytes()
    Path("cut.npz").write_bytes(content[:-50])
    Path("flipped.npz").write_bytes(content[:200] + b"?" + content[201:])
    np.save("one.npy", np.zeros(3))
    for source, message in [
        ("cut.npz", "not a whole .npz"),
        ("one.npy", "not a whole .npz"),
        ("flipped.npz", "observations cannot be read"),
        (".", "no Minari data set"),
        ("absent.npz", "no data file absent.npz"),
        ("group/absent-v0", "minari download group/absent-v0"),
    ]:
        with pytest.raises(error.UsageError, match=message):
            load_episodes(source, SPEC)


@pytest.mark.filterwarnings("ignore::UserWarning:minari")
def test_a_minari_data_set_is_found_by_id_or_folder(tmp_path, monkeypatch):
    monkeypatch.setenv("MINARI_DATASETS_PATH", str(tmp_path / "sets"))
    seen = {"gear": np.array([1, 2, 3]), "pair": (np.eye(3, 2, dtype="f"), np.array([0, 1, 0]))}
    episodes = [
        EpisodeBuffer(
            i,
            observations=seen,
            actions=[i, 1],
            rewards=[2.0, i],
            terminations=[False, not i],
            truncations=[False, bool(i)],
        )
        for i in range(2)
    ]
    spec = EnvSpec(MIXED, spaces.Discrete(2))
    minari.create_dataset_from_buffers(
        "toy/mixed-v0", episodes, observation_space=MIXED, action_space=spaces.Discrete(2)
    )
    for source in ("toy/mixed-v0", "sets/toy/mixed-v0"):
        steps = load_episodes(source, spec)
        assert steps.state_set["gear"].tolist() == [1, 2, 1, 2]
        assert steps.new_state_set["pair"]["0"].tolist() == [[0, 1], [0, 0]] * 2
        assert (steps.action_set.tolist(), steps.reward_set.tolist()) == (
            [0, 1, 1, 1],
            [2, 0, 2, 1],
        )
        assert (steps.terminated_set.argmax(), steps.truncated_set.argmax()) == (1, 3)
    assert Recording("toy/mixed-v0").spaces() == (MIXED, spaces.Discrete(2), False)
    with pytest.raises(error.DataError, match=r"in actions, row 1, 1 lies outside"):
        load_episodes("toy/mixed-v0", EnvSpec(MIXED, spaces.Discrete(1)))

    metadata = tmp_path / "sets/toy/mixed-v0/data/metadata.json"
    stored = json.loads(metadata.read_text())
    del stored["action_space"]
    metadata.write_text(json.dumps(stored | {"env_spec": gymnasium.spec("CartPole-v1").to_json()}))
    with pytest.raises(error.DataError, match="gives no spaces"):
        load_episodes("toy/mixed-v0", spec)
    monkeypatch.setitem(sys.modules, "minari.dataset.minari_storage", None)
    with pytest.raises(error.MissingExtraError, match=r'pip install "\.\[minari\]"'):
        load_episodes("toy/mixed-v0", spec)


def test_the_command_records_what_it_reports_and_bad_data_leaves_no_run(capsys):
    run = str(TESTS / "stored_runs/format-1-sac")
    assert main(["record", run, "played.npz", "--episodes", "2", "--stochastic", "--json"]) == 0
    reported = json.loads(capsys.readouterr().out)
    with np.load("played.npz") as file:
        np.testing.assert_allclose(file["rewards"].reshape(2, 200).sum(axis=1), reported["returns"])
        assert np.flatnonzero(file["truncations"]).tolist() == [199, 399]
    training = "train awr --env CartPole-v1 --set data=played.npz --out run"
    assert main(training.split()) == 2
    assert "observations has rows of shape (3,), not (4,)" in capsys.readouterr().err
    assert not Path("run").exists()
