"""A run's CSV files and TensorBoard events."""

import contextlib
import csv
import io
import itertools
import os
import time
import warnings
from collections.abc import Generator, Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import tensorflow as tf

from baconian.common.error import UsageError
from baconian.common.files import sync, write_atomically, writing
from baconian.core.run_folder import EPISODES, INFO, PROGRESS, TENSORBOARD
from baconian.envs.episodes import Episode

PROGRESS_COLUMNS = ("step", "seconds", "train_return", "eval_return", "eval_return_std")
_ROWS_AT_ONCE = 1024


class _Table:
    """A CSV file that is flushed after each row, and gains a column when a row brings one.

    Rows past `step` are dropped on opening, since the run is about to write them again.
    """

    def __init__(self, path: Path, columns: Sequence[str], step: int) -> None:
        self._path = path
        self._columns = list(columns)
        self.last_row: Mapping[str, Any] = {}
        """Of those that it kept."""
        with self._reading() as rows:
            self._rewrite(row for row in rows if self.number_in(row, "step") <= step)

    def append(self, row: Mapping[str, Any]) -> None:
        if not set(row) <= set(self._columns):
            self.close()
            with self._reading() as rows:
                # Sorted, since a stop can change the order in which a row's figures come.
                self._columns += sorted(row.keys() - self._columns)
                self._rewrite(rows)
        try:
            self._writer.writerow(row)
            self._file.flush()
        except OSError:
            with writing(self._path):  # Entering this for each row would slow short episodes.
                raise

    def merge_with_last(self, row: Mapping[str, Any]) -> None:
        self.close()
        with self._reading() as rows:
            *earlier, last = rows
        self._rewrite(earlier)
        self.append({**last, **row})

    def sync(self) -> None:
        with writing(self._path):
            sync(self._path)

    def close(self) -> None:
        with contextlib.suppress(OSError):  # Only a row whose failure was reported is unwritten.
            self._file.close()

    def number_in(self, row: Mapping[str, Any], column: str) -> float:
        try:
            return float(row[column])
        except (KeyError, TypeError, ValueError):
            raise UsageError(
                f"{self._path} has a row with no {column}. Mend the file, or move it away."
            ) from None

    @contextlib.contextmanager
    def _reading(self) -> Iterator[Iterator[dict[str, str]]]:
        """Takes the file's columns, and gives its rows one by one, as there may be millions."""
        is_line_whole = True

        def lines() -> Generator[str, None, None]:
            nonlocal is_line_whole
            if self._path.exists():
                with self._path.open(encoding="utf-8-sig", errors="replace", newline="") as file:
                    for place, line in enumerate(file):
                        line = line.replace("\0", "")  # A power cut can leave those at the end.
                        is_line_whole = line.endswith(("\n", "\r"))
                        if place or is_line_whole:
                            yield line

        with contextlib.closing(lines()) as text:
            reader = csv.DictReader(text)
            self._columns = list(reader.fieldnames or self._columns)
            # So can a crash leave half a row. An editor may drop just the last line's end.
            yield (row for row in reader if is_line_whole or None not in row.values())

    def _rewrite(self, rows: Iterable[Mapping[str, Any]]) -> None:
        def blocks() -> Iterator[bytes]:
            yield (",".join(map(_quoted, self._columns)) + "\n").encode()
            while some := list(itertools.islice(remaining, _ROWS_AT_ONCE)):
                text, self.last_row = io.StringIO(), some[-1]
                csv.DictWriter(text, self._columns, lineterminator="\n").writerows(some)
                yield text.getvalue().encode()

        remaining = iter(rows)
        write_atomically(self._path, blocks())
        self._file = self._path.open("a", encoding="utf-8", newline="")
        self._writer = csv.DictWriter(self._file, self._columns, lineterminator="\n")


def _quoted(name: str) -> str:
    """Some versions of `csv` leave a carriage return bare, where it would end the header."""
    return '"' + name.replace('"', '""') + '"' if set(name) & set(',"\r\n') else name


class RunLog:
    """The logs in `folder`, opened to go on from `step`, which took `seconds` to reach."""

    def __init__(self, folder: Path, step: int, seconds: float = 0.0) -> None:
        missing = [name for name in (EPISODES, PROGRESS) if not (folder / name).exists()]
        if step and len(missing) == 1:
            warnings.warn(f"{folder / missing[0]} is missing, so it begins anew.", stacklevel=1)
        self._episodes = _Table(folder / EPISODES, ("step", "return", "length"), step)
        self._progress = _Table(folder / PROGRESS, PROGRESS_COLUMNS, step)
        last = self._progress.last_row or {"step": "-1", "seconds": "0"}
        self._started = time.monotonic() - max(seconds, self._progress.number_in(last, "seconds"))
        self._logged_step = int(self._progress.number_in(last, "step"))
        self._events_path = folder / TENSORBOARD / f"events.out.tfevents.{time.time_ns()}"
        with writing(self._events_path, tf.errors.OpError):
            self._events_path.parent.mkdir(exist_ok=True)
            self._events = tf.io.TFRecordWriter(os.fsencode(self._events_path))
        self._write_event(file_version="brain.Event:2")
        # This tells TensorBoard to forget any later steps in earlier files.
        start = tf.compat.v1.SessionLog(status=tf.compat.v1.SessionLog.START)
        self._write_event(step=step + 1, session_log=start)

    @property
    def seconds(self) -> float:
        return round(time.monotonic() - self._started, 3)

    def add_episode(self, episode: Episode) -> None:
        row = {"step": episode.step, "return": episode.total_reward, "length": episode.length}
        self._episodes.append(row | {INFO + name: x for name, x in episode.metrics.items()})

    def add_progress(self, step: int, scalars: Mapping[str, float]) -> None:
        """Each step has one row, so figures for the last row's step go into it."""
        is_new, self._logged_step = step != self._logged_step, step
        if not (is_new or scalars):
            return
        scalars = {"seconds": self.seconds, **scalars}
        add = self._progress.append if is_new else self._progress.merge_with_last
        add({"step": step, **scalars})
        summary = tf.compat.v1.Summary()
        for tag, value in scalars.items():
            summary.value.add(tag=tag, simple_value=value)
        self._write_event(step=step, summary=summary)

    def sync(self) -> None:
        """Comes before a checkpoint, so that a power cut cannot leave it ahead of the rows."""
        self._episodes.sync()
        self._progress.sync()

    def close(self) -> None:
        self._episodes.close()
        self._progress.close()
        with contextlib.suppress(tf.errors.OpError):
            self._events.close()

    def _write_event(self, **fields: Any) -> None:
        event = tf.compat.v1.Event(wall_time=time.time(), **fields)
        with writing(self._events_path, tf.errors.OpError):
            self._events.write(event.SerializeToString())
            self._events.flush()
