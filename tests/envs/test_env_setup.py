"""A spec's environment arguments and wrappers, and rendering."""

import contextlib
import json
import sys
from pathlib import Path

import av
import gymnasium
import numpy as np
import pytest

import baconian
from baconian.cli import main
from baconian.common import error
from baconian.config.spec import resolve_spec
from baconian.envs import GymEnv
from baconian.envs.maker import EnvMaker
from baconian.envs.setup import EnvSetup
from baconian.envs.viewer import Viewer
from helpers import quick_train, rows_of
from toy_envs import Counter, Screen

STACK = {"frame_stack": {"stack_size": 3}}


def made(source, wrappers=(), viewer=None, **kwargs):
    maker, opened = EnvMaker(source, EnvSetup(kwargs, wrappers), viewer), contextlib.ExitStack()
    return maker.wrapped(maker.bare(0, opened), opened)


def brightness_of(path):
    with av.open(str(path)) as video:
        return [frame.to_ndarray(format="rgb24").mean() for frame in video.decode(video=0)]


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    folder = tmp_path_factory.mktemp("screen")
    wrappers = [{"action_repeat": {"num_repeats": 2}}, {"toy_envs:Shifted": {"by": 100}}, STACK]
    config = {"env_kwargs.length": 6, "wrappers": wrappers}
    quick_train("toy_envs:Screen-v0", 70, config=config, out=folder).close()
    return folder


def test_wrappers_apply_in_order():
    wrappers = [
        {"resize": {"shape": [2.0, 4]}},
        "grey",
        STACK,
        {"time_limit": {"max_episode_steps": 2}},
    ]
    env = made(lambda: gymnasium.wrappers.AddRenderObservation(Screen(9, "rgb_array")), wrappers)
    assert (env.observation_space.shape, env.observation_space.dtype) == ((3, 2, 4), np.uint8)
    (_, _, done, _), (frames, _, done_next, _) = env.step(0), env.step(0)
    np.testing.assert_allclose(frames.mean(axis=(1, 2)), [0, 40, 80], atol=1)
    assert (done, done_next) == (False, True)


def test_evaluating_and_resuming_see_what_training_saw(run):
    assert {(row["return"], row["length"]) for row in rows_of(run / "episodes.csv")} == {
        ("6.0", "3")
    }
    with baconian.load(run, quiet=True) as agent:
        assert (
            agent.evaluate(1).lengths == agent.evaluate(1, env="toy_envs:Screen-v0").lengths == [3]
        )
        assert agent.evaluate(1, env=Counter(10)).lengths == [5]
        assert agent.learn(10).algo.scaler.get_param()["mean"][0] == 100
    with baconian.load(run, env="toy_envs:Chatty-v0", quiet=True) as moved:
        with pytest.warns(match="does not repeat itself"):
            moved.learn(2, out="moved")
        assert json.loads(Path("moved/config.json").read_text())["config"]["env_kwargs"] == {}
    assert resolve_spec(run / "config.json").config["env_kwargs"] == {"length": 6}
    elsewhere = resolve_spec(run / "config.json", "CartPole-v1").config
    assert (elsewhere["env_kwargs"], len(elsewhere["wrappers"])) == ({}, 3)


def test_known_equations_are_not_assumed_of_a_changed_task():
    def task(**config):
        return resolve_spec("mpc", "Pendulum-v1", config=config).config["task"]

    assert task() == task(env_kwargs={"g": 3}, task="Pendulum-v1") == "Pendulum-v1"
    assert task(env_kwargs={"g": 3}) is task(wrappers=[STACK]) is None


@pytest.mark.parametrize(
    ("wrapper", "message"),
    [
        ("gray", "Did you mean 'grey'"),
        ("frame_stack", "frame_stack does not fit.*stack_size"),
        ({"frame_stack": 4}, "one name with its arguments"),
        ({"name": "grey", "keep_dim": True}, "one name with its arguments"),
        ("grey", r"grey does not fit.*Box\(0.0, inf, \(1,\)"),
        ("atari", "atari does not fit"),
        ("logging:FileHandler", "not a subclass of Wrapper"),
        ({"gymnasium.wrappers:RecordVideo": {"video_folder": "made"}}, "must write no file"),
        ("gymnasium.wrappers:NormalizeObservation", "Use scale_observations"),
    ],
)
def test_a_bad_wrapper_is_explained(wrapper, message):
    with pytest.raises(error.UsageError, match=message):
        made("Screen-v0", [wrapper])
    assert list(Path().iterdir()) == []


def test_bad_arguments_are_explained():
    with pytest.raises(error.UsageError, match=r"Pendulum-v1 cannot take .*'gravity'$"):
        made("Pendulum-v1", gravity=3)
    with pytest.raises(error.UsageError, match="given by its id"):
        quick_train(Counter, config={"env_kwargs.length": 3})


@pytest.mark.parametrize(
    ("typed", "meant"), [("Scren-v0", "toy_envs:Screen-v0"), ("CartPol-v1", "CartPole-v1")]
)
def test_a_suggested_id_keeps_the_module_only_if_it_needs_one(typed, meant):
    with pytest.raises(error.EnvNotExistedError, match=f"Did you mean '{meant}'"):
        GymEnv(f"toy_envs:{typed}")


def test_a_submodule_may_be_named_py(tmp_path, monkeypatch):
    (tmp_path / "tasks_in_c_and").mkdir()
    (tmp_path / "tasks_in_c_and" / "py.py").touch()
    monkeypatch.syspath_prepend(tmp_path)
    with contextlib.closing(GymEnv("tasks_in_c_and.py:CartPole-v1")):
        assert "tasks_in_c_and.py" in sys.modules


def test_atari_is_found_and_preprocessed_and_repeats_itself():
    def frames():
        env = made("ALE/Pong-v5", ["atari", {"frame_stack": {"stack_size": 4}}], frameskip=1)
        env.seed(1)
        return [env.step(action % 6)[0] for action in range(30)][-1]

    first = frames()
    assert (first.shape, first.dtype) == ((4, 84, 84), np.uint8)
    assert (first[0] != first[3]).any()
    np.testing.assert_array_equal(first, frames())


@pytest.mark.parametrize(
    ("module", "extra", "use"),
    [
        ("ale_py", "atari", lambda: GymEnv("ALE/Unregistered-v5")),
        ("shimmy", "dm-control", lambda: GymEnv("dm_control/unregistered-v0")),
        ("cv2", "images", lambda: made("Screen-v0", ["atari"])),
        ("av", "video", lambda: Viewer(False, "a.mp4")),
        ("pygame", "video", lambda: made("CartPole-v1", viewer=Viewer(True, None)).reset()),
    ],
)
def test_a_missing_extra_is_named(module, extra, use, monkeypatch):
    monkeypatch.setenv("SDL_VIDEODRIVER", "dummy")
    monkeypatch.setitem(sys.modules, module, None)
    with pytest.raises(error.UsageError, match=rf'pip install "\.\[{extra}\]"'):
        use()


@pytest.fixture
def no_display(monkeypatch):
    for name in ("DISPLAY", "WAYLAND_DISPLAY", "SDL_VIDEODRIVER"):
        monkeypatch.delenv(name, raising=False)
    monkeypatch.setenv("MUJOCO_GL", "disable")


@pytest.mark.usefixtures("no_display")
def test_a_video_has_every_frame_inside_the_wrappers_and_a_failure_keeps_the_old_one(run, capsys):
    film = Path("new [1] é/a:b.MP4")
    assert main(["evaluate", str(run), "--episodes", "2", "--video", str(film), "--json"]) == 0
    assert json.loads(capsys.readouterr().out)["returns"] == [6, 6]
    np.testing.assert_allclose(brightness_of(film), [*range(0, 241, 40)] * 2, atol=4)
    with baconian.load(run) as agent:
        agent.evaluate(1, video="a.gif")
        np.testing.assert_allclose(brightness_of("a.gif"), range(0, 241, 40), atol=20)
        for options, message in [
            ({"video": film, "env": Counter()}, 'needs render_mode="rgb_array"'),
            ({"video": "a.avi"}, "an .mp4 or .gif"),
            ({"video": "a.gif/b.gif"}, "Cannot write"),
        ]:
            with pytest.raises(error.UsageError, match=message):
                agent.evaluate(1, **options)
    assert list(film.parent.iterdir()) == [film]
    assert len(brightness_of(film)) == 14


@pytest.mark.skipif(sys.platform != "linux", reason="others always have a display")
@pytest.mark.usefixtures("no_display")
@pytest.mark.parametrize("video", [None, "a.mp4"])
def test_a_window_needs_a_display_and_shows_the_task(video, monkeypatch):
    import pygame

    with pytest.raises(error.UsageError, match="no display"):
        Viewer(True, video)
    monkeypatch.setenv("SDL_VIDEODRIVER", "dummy")
    with Viewer(True, video) as viewer, made("CartPole-v1", viewer=viewer) as env:
        env.step(0)
        assert pygame.surfarray.array3d(pygame.display.get_surface()).std() > 10
    assert video is None or len(brightness_of(video)) == 2
