"""Keeping run folders out of every place where this process and its children look for code.

The process stays in its working directory, so that relative paths keep their meaning. A run is
known by its files, so each worker finds it again with no word from its parent.

This module is imported while Python's path may still lead into a run. So it imports only what
Python has loaded already, and it lies outside `common`, which imports NumPy.
"""

import os
import sys

TYPE_CHECKING = False  # as `typing` is not loaded yet
if TYPE_CHECKING:
    from importlib.machinery import ModuleSpec

ELSEWHERE = os.path.dirname(os.__file__)
"""A working directory whose code is trusted anyway: the standard library's."""

_FIRST_STEP = "step-000000000"
_SEARCH_PATHS = ("PATH", "PYTHONPATH", "LD_LIBRARY_PATH", "DYLD_LIBRARY_PATH")
# What keeps a program from searching its working directory: Python, and any on Windows.
_SWITCHES = ("PYTHONSAFEPATH", "NoDefaultCurrentDirectoryInExePath")
_NO_LOCAL_CUDA = f"--xla_gpu_cuda_data_dir={os.devnull}"  # or XLA runs ./cuda_sdk_lib/bin/ptxas
# They have no switch, and read ./matplotlibrc or ./libglfw.so as they are imported.
_LIBRARIES = ("matplotlib", "glfw")

_changes: dict[str, tuple[str | None, str | None]] = {}
"""For each variable that we have changed: the user's value, and ours."""


def quarantine_runs() -> None:
    """Closes each way into a run folder, or if we have left one, opens those that are safe again.

    Call it before anything that may import a module or start a process on a run's behalf.
    """
    is_inside = is_in_a_run(os.curdir)
    if not is_inside:
        _release()
    _filter_python_path()
    for name in _SEARCH_PATHS:
        entries = os.environ[name].split(os.pathsep) if name in os.environ else []
        if (kept := [entry for entry in entries if not is_in_a_run(entry)]) != entries:
            _change(name, os.pathsep.join(kept) or None)  # An empty one means "here".
    if is_inside:
        for name in _SWITCHES:
            _change(name, "1")
        if _NO_LOCAL_CUDA not in (flags := os.environ.get("XLA_FLAGS", "")):
            _change("XLA_FLAGS", f"{_NO_LOCAL_CUDA} {flags}")
        _import_libraries_elsewhere()


def is_in_a_run(path: str | os.PathLike[str]) -> bool:
    return bool(runs_around(path))


def runs_around(path: str | os.PathLike[str]) -> list[str]:
    """The runs and checkpoints that `path` is or lies in, nearest first, at both ends of a link."""
    try:
        ends = (os.path.abspath(path), os.path.realpath(path))
    except FileNotFoundError:  # The working directory has been removed.
        return []
    folders = dict.fromkeys(folder for end in ends for folder in _upwards_from(end))
    return list(filter(_is_saved, folders))


def _upwards_from(path: str) -> list[str]:
    """It stops short of the Python that is running, which a user may have installed in a run."""
    parent = os.path.dirname(path)
    is_last = parent in (path, sys.prefix, sys.base_prefix)
    return [path] if is_last else [path, *_upwards_from(parent)]


def _is_saved(folder: str) -> bool:
    """One file proves nothing, as a user's project may have a `config.json` or a `run.json`."""

    def has(*names: str) -> bool:
        return os.path.lexists(os.path.join(folder, *names))

    if has("config.json") and (has("run.json") or has(".lock")):
        return True
    if has("manifest.json") and has("arrays.npz"):
        return True
    try:
        names = os.listdir(os.path.join(folder, "checkpoints"))
    except OSError:
        return False
    # A run pads its steps, unlike a user who saves to "checkpoints/step-100".
    padded = (name for name in names if name.startswith("step-") and len(name) >= len(_FIRST_STEP))
    return any(has("checkpoints", name, "manifest.json") for name in padded)


def _filter_python_path() -> None:
    for entry in list(sys.path):
        # An entry that is no file is an import hook's token, as for an editable install.
        if os.path.exists(entry or os.curdir) and is_in_a_run(entry):
            sys.path.remove(entry)
            if entry == "" and _WorkingDirectoryFinder not in sys.meta_path:
                sys.meta_path.append(_WorkingDirectoryFinder)


class _WorkingDirectoryFinder:
    """Stands in for "" on Python's path, for a notebook that changes directory out of the run."""

    @staticmethod
    def find_spec(name: str, path: object, target: object = None) -> "ModuleSpec | None":
        if path is not None or is_in_a_run(os.curdir):
            return None
        from importlib.machinery import PathFinder

        return PathFinder.find_spec(name, [""])


def _import_libraries_elsewhere() -> None:
    import contextlib

    for name in _LIBRARIES:
        if name not in sys.modules:
            with contextlib.chdir(ELSEWHERE), contextlib.suppress(ImportError):
                __import__(name)


def _change(name: str, value: str | None) -> None:
    _changes[name] = (_users_value(name), value)
    _set(name, value)


def _users_value(name: str) -> str | None:
    """What it was before we changed it, unless it has been set since."""
    present = os.environ.get(name)
    earlier, ours = _changes.get(name, (present, present))
    return earlier if present == ours else present


def _release() -> None:
    for name in list(_changes):
        _set(name, _users_value(name))
    _changes.clear()
    if _WorkingDirectoryFinder in sys.meta_path:
        sys.meta_path.remove(_WorkingDirectoryFinder)
        sys.path.insert(0, "")


def _set(name: str, value: str | None) -> None:
    if value is None:
        os.environ.pop(name, None)
    else:
        os.environ[name] = value
