"""Sending a run's settings and rows of progress to Weights & Biases or MLflow."""

import contextlib
import os
import queue
import re
import threading
import time
import warnings
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, ClassVar

from baconian.common.checks import suggestion
from baconian.common.error import InappropriateParameterSetting, MissingExtraError
from baconian.common.files import write_json
from baconian.common.importing import import_extra
from baconian.common.json_input import read_json_object
from baconian.config.spec import Spec

_PROJECT = "baconian"
_SECONDS_TO_FINISH = 60

Row = Mapping[str, float]


class _Client:
    """One tracked run: that of `run_id`, or else a new one."""

    opt_out: ClassVar[tuple[str, str]]
    """The variable that keeps the package from reporting to its makers."""
    run_id: str

    def __init__(self, package: Any, run_id: str | None, name: str, settings: Any) -> None:
        raise NotImplementedError

    def add(self, step: int, row: Row) -> None:
        raise NotImplementedError

    def end(self, has_failed: bool) -> None:
        raise NotImplementedError


class _WeightsAndBiases(_Client):
    opt_out = ("WANDB_ERROR_REPORTING", "false")

    def __init__(self, package: Any, run_id: str | None, name: str, settings: Any) -> None:
        # By default it would send the terminal's output, the git state and the machine's too.
        sparing = package.Settings(
            console="off",
            disable_git=True,
            save_code=False,
            x_disable_meta=True,
            x_disable_stats=True,
            x_save_requirements=False,
            quiet=True,
        )
        self._run = package.init(
            project=os.environ.get("WANDB_PROJECT", _PROJECT),
            id=run_id,
            resume="allow" if run_id else None,
            name=os.environ.get("WANDB_NAME", name),
            config=settings,
            reinit="create_new",
            settings=sparing,
        )
        self.run_id = self._run.id
        # Its own step cannot go back, as ours does in a run that resumes after a kill.
        self._run.define_metric("*", step_metric="step")

    def add(self, step: int, row: Row) -> None:
        self._run.log({"step": step, **row})

    def end(self, has_failed: bool) -> None:
        self._run.finish(exit_code=int(has_failed))


class _MLflow(_Client):
    opt_out = ("MLFLOW_DISABLE_TELEMETRY", "true")

    def __init__(self, package: Any, run_id: str | None, name: str, settings: Any) -> None:
        self._client, self._entities = package.MlflowClient(), package.entities
        self.run_id = run_id or self._new_run(name, settings)
        self._client.update_run(self.run_id, "RUNNING")

    def add(self, step: int, row: Row) -> None:
        now = round(1000 * time.time())
        metrics = [self._entities.Metric(_plain(k), x, now, step) for k, x in row.items()]
        self._client.log_batch(self.run_id, metrics)

    def end(self, has_failed: bool) -> None:
        self._client.set_terminated(self.run_id, "FAILED" if has_failed else "FINISHED")

    def _new_run(self, name: str, settings: Mapping[str, Any]) -> str:
        client, title = self._client, os.environ.get("MLFLOW_EXPERIMENT_NAME", _PROJECT)
        found = client.get_experiment_by_name(title)
        experiment = found.experiment_id if found else client.create_experiment(title)
        run_id = client.create_run(experiment, run_name=name).info.run_id
        client.log_batch(
            run_id, params=[self._entities.Param(k, str(x)) for k, x in settings.items()]
        )
        return run_id


def _plain(name: str) -> str:
    """MLflow reads a name as a path, and takes few signs in it."""
    return re.sub(r"[^\w/ -]|(?<=/)/|/$", "_", name)


_CLIENTS: dict[str, type[_Client]] = {"wandb": _WeightsAndBiases, "mlflow": _MLflow}


class Tracker:
    """The tracker of that `name`. Its client works in a thread, so training never waits for it.

    A run folder's `tracked-NAME.json` holds the tracked run's id.
    """

    def __init__(self, name: str) -> None:
        if name not in _CLIENTS:
            raise InappropriateParameterSetting(
                f"track is {' or '.join(_CLIENTS)}, not {name!r}.{suggestion(name, _CLIENTS)}"
            )
        os.environ.setdefault(*_CLIENTS[name].opt_out)
        self.name, self._package = name, import_extra(name, name, f"Tracking with {name}")
        self._run_id: str | None = None

    def open(self, spec: Spec, folder: Path | None) -> None:
        self._rows: queue.SimpleQueue[tuple[int, Row] | bool] = queue.SimpleQueue()
        self._failure: Exception | None = None
        self._has_given_up = False
        if folder and not (file := _file_of(self.name, folder)).exists():
            write_json(file, {"id": None})
        self._thread = threading.Thread(target=self._send, args=(spec, folder), daemon=True)
        self._thread.start()

    def add(self, step: int, row: Row) -> None:
        if self._failure is None:
            self._rows.put((step, dict(row)))
        else:
            self._give_up(f"{self._failure!r}")

    def close(self, has_failed: bool) -> None:
        self._rows.put(has_failed)
        self._thread.join(_SECONDS_TO_FINISH)
        if self._failure is not None or self._thread.is_alive():
            self._give_up(repr(self._failure or TimeoutError("It did not answer.")))

    def _send(self, spec: Spec, folder: Path | None) -> None:
        facts = {
            "algorithm": spec.algorithm,
            "env": spec.env,
            "steps": spec.steps,
            "seed": spec.seed,
        }
        try:
            if folder:
                self._run_id = read_json_object(_file_of(self.name, folder))["id"]
            title = folder.name if folder else spec.algorithm
            client = _CLIENTS[self.name](
                self._package, self._run_id, title, {**facts, **spec.config}
            )
            self._run_id = client.run_id
            if folder:
                write_json(_file_of(self.name, folder), {"id": client.run_id})
            while not isinstance(item := self._rows.get(), bool):
                client.add(*item)
            client.end(has_failed=item)
        except Exception as error:
            self._failure = error

    def _give_up(self, reason: str) -> None:
        if not self._has_given_up:
            self._has_given_up = True
            warnings.warn(
                f"{self.name} lacks rows of this run, which goes on. {reason}", stacklevel=1
            )


@contextlib.contextmanager
def tracking(
    trackers: Sequence[Tracker], spec: Spec, folder: Path | None
) -> Iterator[Callable[[int, Row], None]]:
    """Gives a function that sends a step's row to them all."""

    def send(step: int, row: Row) -> None:
        for tracker in trackers:
            tracker.add(step, row)

    for tracker in trackers:
        tracker.open(spec, folder)
    has_failed = True
    try:
        yield send
        has_failed = False
    finally:
        for tracker in trackers:
            tracker.close(has_failed)


def trackers_named(names: str | Iterable[str]) -> list[Tracker]:
    names = [names] if isinstance(names, str) else names
    return [Tracker(name) for name in dict.fromkeys(str(each).lower() for each in names)]


def trackers_of(folder: Path) -> list[Tracker]:
    """Those that the run in `folder` has used, and that are installed here."""
    found = []
    for name in _CLIENTS:
        if _file_of(name, folder).exists():
            try:
                found.append(Tracker(name))
            except MissingExtraError as error:
                warnings.warn(f"The run goes on without its tracker. {error}", stacklevel=1)
    return found


def _file_of(name: str, folder: Path) -> Path:
    return folder / f"tracked-{name}.json"
