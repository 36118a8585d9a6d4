"""Reinforcement learning on TensorFlow static graphs.

Outside a run folder, importing the package changes nothing global, but for registering the ids
`baconian/...` with gymnasium. TensorFlow is imported only when first needed.
"""

from baconian._quarantine import quarantine_runs

quarantine_runs()  # before any import that a run folder could answer

from pathlib import Path
from typing import TYPE_CHECKING, Any

from baconian._tasks import register_tasks
from baconian._version import __version__

if TYPE_CHECKING:
    from baconian.checking import check
    from baconian.evaluating import evaluate
    from baconian.experiment import export, load, resume, train
    from baconian.study import results

__all__ = [
    "ROOT_PATH",
    "__version__",
    "check",
    "evaluate",
    "export",
    "load",
    "results",
    "resume",
    "train",
]

register_tasks()

ROOT_PATH = str(Path(__file__).resolve().parent)


def __getattr__(name: str) -> Any:
    quarantine_runs()  # The working directory may have changed.
    if name == "check":
        from baconian.checking import check

        return check
    if name == "evaluate":
        from baconian.evaluating import evaluate

        return evaluate
    if name == "results":
        from baconian.study import results

        return results
    if name not in ("export", "load", "resume", "train"):
        raise AttributeError(f"module 'baconian' has no attribute {name!r}")
    from baconian import experiment

    return getattr(experiment, name)


def __dir__() -> list[str]:
    return sorted({*globals(), *__all__})
