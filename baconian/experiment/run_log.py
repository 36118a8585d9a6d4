"""A run's CSV files and TensorBoard events."""

import csv
import io
import os
import time
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

import tensorflow as tf

from baconian.common.files import write_atomically
from baconian.experiment.run_folder import EPISODES, PROGRESS, TENSORBOARD

PROGRESS_COLUMNS = ("step", "seconds", "train_return", "eval_return", "eval_return_std")


class _Table:
    """A CSV file that is flushed after each row, and gains a column when a row brings one.

    Rows past `step` are dropped on opening, since the run is about to write them again.
    """

    def __init__(self, path: Path, columns: Sequence[str], step: int) -> None:
        self._path = path
        self._columns = list(columns)
        rows = [row for row in self._read() if int(row["step"]) <= step]
        self.last_row = rows[-1] if rows else {}
        self._rewrite(rows)

    def append(self, row: Mapping[str, Any]) -> None:
        if not set(row) <= set(self._columns):
            self.close()
            rows = self._read()
            self._columns += [name for name in row if name not in self._columns]
            self._rewrite(rows)
        self._writer.writerow(row)
        self._file.flush()

    def close(self) -> None:
        self._file.close()

    def _read(self) -> list[dict[str, str]]:
        text = self._path.read_text("utf-8") if self._path.exists() else ""
        # A crash may have left half a line at the end.
        reader = csv.DictReader(io.StringIO(text[: text.rfind("\n") + 1]))
        self._columns = list(reader.fieldnames or self._columns)
        return list(reader)

    def _rewrite(self, rows: Iterable[Mapping[str, Any]]) -> None:
        text = io.StringIO()
        writer = csv.DictWriter(text, self._columns, lineterminator="\n")
        writer.writeheader()
        writer.writerows(rows)
        write_atomically(self._path, text.getvalue().encode())
        self._file = self._path.open("a", encoding="utf-8", newline="")
        self._writer = csv.DictWriter(self._file, self._columns, lineterminator="\n")


class RunLog:
    """The logs in `folder`, opened to go on from `step`."""

    def __init__(self, folder: Path, step: int) -> None:
        self._episodes = _Table(folder / EPISODES, ("step", "return", "length"), step)
        self._progress = _Table(folder / PROGRESS, PROGRESS_COLUMNS, step)
        self._started = time.monotonic() - float(self._progress.last_row.get("seconds", 0))
        (folder / TENSORBOARD).mkdir(exist_ok=True)
        events = folder / TENSORBOARD / f"events.out.tfevents.{time.time_ns()}"
        self._events = tf.io.TFRecordWriter(os.fsencode(events))
        self._write_event(file_version="brain.Event:2")
        # This tells TensorBoard to forget any later steps in earlier files.
        start = tf.compat.v1.SessionLog(status=tf.compat.v1.SessionLog.START)
        self._write_event(step=step + 1, session_log=start)

    def add_episode(self, step: int, total_reward: float, length: int) -> None:
        self._episodes.append({"step": step, "return": total_reward, "length": length})

    def add_progress(self, step: int, scalars: Mapping[str, float]) -> None:
        scalars = {"seconds": round(time.monotonic() - self._started, 3), **scalars}
        self._progress.append({"step": step, **scalars})
        summary = tf.compat.v1.Summary()
        for tag, value in scalars.items():
            summary.value.add(tag=tag, simple_value=value)
        self._write_event(step=step, summary=summary)

    def close(self) -> None:
        for stream in (self._episodes, self._progress, self._events):
            stream.close()

    def _write_event(self, **fields: Any) -> None:
        self._events.write(tf.compat.v1.Event(wall_time=time.time(), **fields).SerializeToString())
        self._events.flush()
