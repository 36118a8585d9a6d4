"""A run's folder as training sees it: how it begins, and how to go on from what it holds."""

import contextlib
import importlib.metadata
import platform
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any

from baconian._version import __version__
from baconian.algo.dynamics.tensor_task import TASK
from baconian.common.error import FolderInUseError, UsageError
from baconian.common.files import write_json
from baconian.common.importing import modules_named_in
from baconian.config.spec import MODULES, SUPPLIED, Spec
from baconian.core.blueprint import unsaved_arguments
from baconian.core.data_set import lacks_an_env
from baconian.core.run_folder import CONFIG, STATUS, RunFolder
from baconian.experiment.run_checkpoints import RunCheckpoints

_SUPPLIED_FOR = {"encoder": "network", "data": "data"}
_PACKAGES = ("tensorflow", "tensorflow-probability", "gymnasium", "numpy")


class TrainingFolder(RunFolder):
    def check_unused(self) -> None:
        if self.holds_a_run:
            raise FolderInUseError(
                f"{self.shown} already holds a run. Choose another folder, or carry on with: "
                f"{self.how_to_resume()}"
            )
        if taken := self.taken_names():
            raise FolderInUseError(
                f"{self.shown} already has {taken[0]}, but no run to resume. Choose another folder."
            )

    def create(
        self, spec: Spec, device: str, blueprint: Any = None, fill: Callable[[], None] | None = None
    ) -> None:
        """`blueprint` is the algorithm's, and `fill` writes what else a resume needs."""
        self.check_unused()
        modules = sorted(modules_named_in(blueprint) - modules_named_in(spec.to_json()))
        versions = {name: _version_of(name) for name in _PACKAGES}
        status = {
            "status": "running",
            "steps": spec.steps,
            "device": device,
            "command": [Path(sys.argv[0]).name, *sys.argv[1:]],
            "versions": {"baconian": __version__, "python": platform.python_version(), **versions},
        }
        with self.locked():
            self.check_unused()  # Of two runs that start at once, one fails here.
            write_json(self.path / CONFIG, spec.to_json() | {MODULES: modules})
            write_json(self.path / STATUS, status)
            if fill is not None:
                fill()

    def how_to_resume(self) -> str:
        with contextlib.suppress(UsageError):
            spec = self.read_spec()
            if spec.origin == "script":
                return f"Experiment(..., out={self.shown!r}).run(resume=True)"
            if arguments := self._given_in_python(spec):
                return f"baconian.resume({self.shown!r}, {', '.join(arguments)})"
        return self.command("resume")

    def _given_in_python(self, spec: Spec) -> list[str]:
        """The arguments that `baconian.resume` needs for what no file holds."""
        if newest := RunCheckpoints(self.path).newest():
            spec = Spec.from_json(newest.info["spec"])
            # A task that is its own model comes back with the environment.
            names = [name for name in unsaved_arguments(newest.blueprint) if name != TASK]
        else:  # The run starts over from its config.
            names = [name for name in spec.config["supplied"] if name != "env"]
            names += [
                name for key, name in _SUPPLIED_FOR.items() if spec.config.get(key) == SUPPLIED
            ]
        arguments = ["env=..."] if spec.env is None and not lacks_an_env(spec) else []
        if spec.config["eval_env"] == SUPPLIED:
            arguments.append("eval_env=...")
        if supply := ", ".join(f"{name!r}: ..." for name in dict.fromkeys(names)):
            arguments.append(f"supply={{{supply}}}")
        return arguments


def _version_of(package: str) -> str:
    try:
        return importlib.metadata.version(package)
    except importlib.metadata.PackageNotFoundError:  # TensorFlow has several distribution names.
        return str(getattr(sys.modules.get(package), "__version__", "unknown"))
