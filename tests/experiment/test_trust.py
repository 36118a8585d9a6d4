"""A stranger's run folder runs nothing, and does only what its config.json says."""

import contextlib
import json
import os
import pkgutil
import shutil
import subprocess
import sys
from pathlib import Path

import gymnasium
import pytest

import baconian
from baconian.cli import main
from baconian.common import error
from baconian.tf import checkpoint
from helpers import TESTS, quick_train, run_python

pytestmark = pytest.mark.filterwarnings("ignore:Too few steps")

REGISTERS_AN_ENV = """
import gymnasium
gymnasium.register("Mine-v0", "gymnasium.envs.classic_control:CartPoleEnv", max_episode_steps=5)
"""


@pytest.fixture(autouse=True)
def own_imports(monkeypatch, tmp_path):
    monkeypatch.setattr(sys, "path", list(sys.path))
    before = os.environ.get("PYTHONSAFEPATH")
    yield
    for name in ("planted", "run", "mine", "parts"):
        sys.modules.pop(name, None)
    os.chdir(tmp_path)
    baconian.load  # noqa: B018  (Any use outside a run undoes what was set within.)
    assert os.environ.get("PYTHONSAFEPATH") == before


@pytest.fixture
def marks(tmp_path):
    """Where planted code notes that it ran. It must stay empty."""
    (folder := tmp_path / "marks").mkdir()
    yield folder
    assert not [mark.name for mark in folder.iterdir()]


@pytest.fixture(scope="module")
def trained(tmp_path_factory):
    with quick_train(steps=64, out=tmp_path_factory.mktemp("trained")) as agent:
        agent.save(agent.out / "final")
        return agent.out


@pytest.fixture
def run(trained, tmp_path):
    return shutil.copytree(trained, tmp_path / "run")


def plant(folder, marks, name="planted"):
    (folder / f"{name}.py").write_text(f"open({str(marks / name)!r}, 'w').close()")


def newest(run):
    return max(run.glob("checkpoints/*"))


def changed(content, changes):
    """Each key of `changes` is a path with dots."""
    for path, value in changes.items():
        *outer, last = path.split(".")
        table = content
        for key in outer:
            table = table[key]
        table[last] = value
    return content


def edit_config(run, changes):
    file = run / "config.json"
    file.write_text(json.dumps(changed(json.loads(file.read_text()), changes)))


def edit_manifest(folder, changes):
    manifest = json.loads((folder / "manifest.json").read_text())
    del manifest["checksum"]
    checkpoint._write_manifest(folder, changed(manifest, changes))


def edit_everywhere(run, changes):
    edit_config(run, changes)
    for folder in (newest(run), run / "final"):
        edit_manifest(folder, {f"info.spec.{path}": value for path, value in changes.items()})


def plant_everything(run, marks):
    """A module for each name that Python knows, and what libraries look for by themselves."""
    names = {module.name for module in pkgutil.iter_modules()} | sys.stdlib_module_names
    for name in names - {"baconian"} | {"planted", "torch", "sitecustomize"}:
        plant(run, marks, name)
    (run / "matplotlibrc").write_text("backend: module://planted\nfigure.dpi: 7\n")
    (plugin := run / "planted-1.dist-info").mkdir()
    (plugin / "METADATA").write_text("Name: planted\nVersion: 1\n")
    (plugin / "entry_points.txt").write_text("[mujoco.plugins]\nplanted = planted:load\n")
    if sys.platform == "linux" and shutil.which("cc"):
        source = f'__attribute__((constructor)) void mark() {{ creat("{marks}/glfw", 0600); }}'
        command = ["cc", "-shared", "-include", "fcntl.h", "-xc", "-", "-o", run / "libglfw.so.9"]
        subprocess.run(command, input=source, text=True, check=True)


EVERY_USE = """
import os
for name in ("PYTHONPATH", "LD_LIBRARY_PATH"):  # as `export X=$X:.` leaves them
    os.environ[name] = os.environ.get(name, "") + os.pathsep + "."
import baconian
from baconian.cli import main
for command in (
    "record . played.npz --episodes 1",
    "resume . --steps 9 --quiet",
    "plot . --out curves.svg",
):
    assert main(command.split()) == 0, command
import matplotlib
assert matplotlib.rcParams["figure.dpi"] != 7

from baconian.cluster.crew import Crew
def look(_):
    import importlib.util, subprocess, sys, matplotlib
    subprocess.run([sys.executable, "-c", "import signal"], check=True)
    return os.getcwd(), importlib.util.find_spec("planted"), matplotlib.rcParams["figure.dpi"] == 7
with Crew.started(lambda *_: None, 1, None) as crew:
    assert crew.each(look) == [(os.getcwd(), None, False)]

os.chdir("..")
import mine
"""


WORKER = """
from baconian.envs import VectorEnv
VectorEnv("CartPole-v1", 1, 1).init()
"""


def test_nothing_in_the_working_run_folder_runs_here_or_in_any_worker(marks, tmp_path):
    run, short = tmp_path / "run", {"max_episode_steps": 3}
    quick_train("Hopper-v5", 4, out=run, config={"env_kwargs": short}).close()
    edit_config(run, {"config.env_workers": 1})
    edit_manifest(newest(run), {"info.spec.config.env_workers": 1})
    plant_everything(run, marks)
    Path("mine.py").touch()
    with contextlib.chdir(run):
        result = run_python("-c", EVERY_USE)
    assert result.returncode == 0, result.stderr
    for name in ("played.npz", "curves.svg"):
        assert (run / name).exists()


@pytest.mark.parametrize("module", ["planted", "run.planted"])
def test_a_module_that_a_run_names_never_comes_from_it(run, marks, module):
    plant(run, marks)
    edit_everywhere(run, {"env": f"{module}:CartPole-v1"})
    os.chdir(run if module == "planted" else run.parent)
    sys.path[:0] = ["", str(run)]
    with pytest.raises(error.UsageError, match=r"planted\.py lies in a run folder"):
        baconian.load(run / "final").evaluate()
    with pytest.raises(error.UsageError, match=r"planted\.py lies in a run folder"):
        baconian.train(run / "config.json")


def test_a_run_is_known_from_a_folder_within_it_and_without_its_json_files(run, marks):
    (run / "notes").mkdir()
    plant(run / "notes", marks)
    edit_everywhere(run, {"env": "planted:CartPole-v1"})
    for name in ("config.json", "run.json"):
        (run / name).unlink()
    os.chdir(run / "notes")
    with pytest.raises(error.UsageError, match="lies in a run folder"):
        baconian.load("../final").evaluate()
    os.chdir(run)
    for step, folder in enumerate(sorted(run.glob("checkpoints/*"))):
        folder.rename(folder.with_name(f"step-{step}"))
    with pytest.raises(error.UsageError, match="no whole run"):
        baconian.load(".")


def test_a_run_that_is_a_package_of_the_working_directory_is_refused(run, marks):
    plant(run, marks, "__init__")
    with pytest.raises(error.UsageError, match="any import of 'run'"):
        baconian.load("run/final")


def test_entering_a_run_after_opening_it_is_safe_and_leaving_it_keeps_the_users_variables(
    run, marks, monkeypatch
):
    plant(run, marks)
    spec = gymnasium.envs.registration.EnvSpec("Lazy-v0", "planted:Env")
    monkeypatch.setitem(gymnasium.registry, spec.id, spec)
    monkeypatch.setenv("XLA_FLAGS", "")  # so that it is put back
    sys.path.insert(0, "")
    with baconian.load(run) as agent:
        os.chdir(run)
        with pytest.raises(error.UsageError, match="No module named 'planted'"):
            agent.evaluate(env=spec.id)
    os.environ["XLA_FLAGS"] = "--mine"
    os.chdir(run.parent)
    main(["list"])
    assert (os.environ["XLA_FLAGS"], sys.path[0]) == ("--mine", "")


def test_workers_that_would_ignore_the_environment_are_not_started_in_a_run(run, marks):
    plant(run, marks, "signal")
    os.chdir(run)
    result = run_python(
        "-E", "-c", f"import sys; sys.path.insert(1, {str(TESTS.parent)!r})" + WORKER
    )
    assert "Change to a directory outside it" in result.stderr


def test_a_users_project_is_no_run(run):
    Path("mine.py").write_text(REGISTERS_AN_ENV)
    Path("run.json").write_text('{"algorithm": "ppo"}')
    edit_everywhere(run, {"env": "mine:Mine-v0"})
    shutil.copytree(run / "final", "checkpoints/step-100")
    with baconian.load("checkpoints/step-100") as agent:
        assert agent.evaluate(1).mean_return == 5


POLICY = "blueprint.arguments.stochastic_policy"
SETTINGS = "blueprint.arguments.config_or_config_dict"


@pytest.mark.parametrize(
    ("changes", "words"),
    [
        ({"info.spec.env": "planted:CartPole-v1"}, 'env is "CartPole-v1" in config.json, and "pl'),
        ({"info.spec.algorithm": "planted:PPO"}, "algorithm is"),
        ({"info.spec.config.eval_env": "planted:CartPole-v1"}, "eval_env is null"),
        ({"info.spec.origin": "script"}, "origin is"),
        ({"info.spec.config.wrappers": ["planted:Wrapper"]}, "wrappers is"),
        ({"info.spec.config.env_kwargs": {"sutton_barto_reward": True}}, "env_kwargs is"),
        ({"info.spec.config.unheard_of": "planted:Id-v0"}, "unheard_of is absent"),
        ({"info.spec": []}, "not both as they were saved"),
        ({"blueprint.class": "planted:PPO"}, "class is"),
        ({f"{POLICY}.class": "planted:Policy"}, "names the module 'planted'"),
        ({SETTINGS: {"dict": [["encoder", "planted:Encoder"]]}}, "encoder is"),
        ({f"{SETTINGS}.settings": {"dict": [["gamma", 0.125]]}}, "gamma is"),
    ],
)
def test_a_manifest_that_differs_from_the_config_is_refused(run, marks, changes, words):
    plant(run.parent, marks)
    edit_manifest(newest(run), changes)
    for attempt in (
        lambda: baconian.load(run),
        lambda: baconian.load(newest(run)),
        lambda: baconian.resume(run, 100),
        lambda: baconian.export(run, "exported"),
        lambda: quick_train(init_from=run),
    ):
        with pytest.raises(error.CheckpointError, match=words):
            attempt()


@pytest.mark.parametrize("place", ["final", "top", "behind a second config"])
def test_no_place_in_a_run_hides_a_manifest_from_the_config(run, marks, place):
    plant(run.parent, marks)
    for folder in (run / "final", newest(run)):
        edit_manifest(folder, {"info.spec.env": "planted:CartPole-v1"})
    if place == "top":
        shutil.copytree(run / "final", run, dirs_exist_ok=True)
    if place == "behind a second config":
        shutil.copy(run / "config.json", newest(run))
        edit_config(newest(run), {"env": "planted:CartPole-v1"})
    with pytest.raises(error.CheckpointError, match="disagree"):
        baconian.load(run / "final" if place == "final" else run)


def test_a_class_without_a_name_imports_no_module(run, marks):
    plant(run.parent, marks)
    edit_manifest(newest(run), {f"{POLICY}.class": "planted"})
    with pytest.raises(error.UsageError, match="module:Class"):
        baconian.load(run)


def test_any_edit_of_the_config_is_refused_by_name_with_the_way_on(run, trained, capsys):
    settings = json.loads((run / "config.json").read_text())["config"]
    assert "eval_env" in settings
    for path in ("algorithm", "env", "steps", "seed", *(f"config.{key}" for key in settings)):
        shutil.copy(trained / "config.json", run)
        edit_config(run, {path: "edited"})
        assert main(["resume", "run"]) == 2
        message = capsys.readouterr().err
        assert f'{path.removeprefix("config.")} is "edited" in config.json' in message
        assert "`--init-from` and `--set KEY=VALUE`" in message


def test_a_config_may_be_saved_again_by_an_editor_or_be_older_than_a_setting(run):
    config = json.loads((run / "config.json").read_text(), parse_int=float)
    del config["modules"], config["config"]["eval_env"], config["config"]["encoder"]
    text = "// Mine\n" + json.dumps(config, sort_keys=True, indent="\t")
    (run / "config.json").write_text(text, encoding="utf-8-sig", newline="\r\n")
    with baconian.resume(run, quiet=True) as agent:
        assert agent.step == 64


@pytest.mark.filterwarnings("ignore:.*(out of date|does not repeat)")
def test_a_run_that_went_on_in_an_object_takes_no_id_but_its_own(run):
    edit_everywhere(run, {"config.env_kwargs": {"sutton_barto_reward": True}})
    baconian.resume(run, 65, env=gymnasium.make("CartPole-v1"), quiet=True).close()
    with pytest.raises(error.UsageError, match="This run trains in CartPole-v1"):
        baconian.resume(run, 66, env="CartPole-v0")
    with baconian.resume(run, 66, env="CartPole-v1", quiet=True) as agent:
        assert agent.evaluate(1).mean_return == -1  # It has its arguments again.
    with baconian.load(run, 65) as older:
        assert older.step == 65


def test_an_environment_may_be_given_to_a_run_but_only_the_config_can_name_its_module(run, marks):
    plant(run.parent, marks)
    edit_everywhere(run, {"env": None})
    with baconian.resume(run, env="CartPole-v1", quiet=True) as agent:
        agent.algo.parameters.set("gamma", 0.5)
        agent.learn(1)
    with baconian.load(run) as agent:
        assert agent.algo.config("gamma") == 0.5
        agent.evaluate(1)
    edit_manifest(newest(run), {"info.spec.env": "planted:CartPole-v1"})
    with baconian.load(run) as agent, pytest.raises(error.UsageError, match="--env"):
        agent.evaluate(1)


def test_the_config_lists_the_modules_that_no_setting_names(marks):
    Path("mine.py").write_text("from parts import BestArm")
    shutil.copy(TESTS / "own_algorithm.py", "parts.py")
    shutil.copy(TESTS / "own_algorithm.json", ".")
    baconian.train("mine:BestArm", "CartPole-v1", 8, out="run", quiet=True).close()
    config = json.loads(Path("run/config.json").read_text())
    assert config.pop("modules") == ["parts"]
    del sys.modules["mine"], sys.modules["parts"]
    baconian.load("run").close()

    del sys.modules["parts"]
    edit_config(Path("run"), {"modules": []})
    with pytest.raises(error.CheckpointError, match="names the module 'parts'"):
        baconian.load("run")
    Path("run/config.json").write_text(json.dumps(config))  # as release 1.0 wrote it
    baconian.load("run").close()


def test_a_scripts_run_is_held_to_its_config_too(run, marks):
    plant(run.parent, marks)
    edit_everywhere(run, {"origin": "script", "algorithm": "baconian.algo:PPO"})
    edit_manifest(newest(run), {f"{POLICY}.class": "planted:Policy"})
    with pytest.raises(error.CheckpointError, match="names the module 'planted'"):
        baconian.load(run)
