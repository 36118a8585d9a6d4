"""Reading and plotting the record files that `Logger` writes."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
from matplotlib.figure import Figure

from baconian.common.array_json import read_document
from baconian.common.checks import suggestion, whole_number
from baconian.common.error import DataError, LogItemNotExisted, LogPathOrFileNotExistedError
from baconian.common.files import PathLike
from baconian.common.shell import printable
from baconian.core.logger import FINAL_STATUS, GLOBAL_CONFIG, RECORDS, UNSPLIT
from baconian.study.curves import Curve
from baconian.study.plots import save_figure, styled


class SingleExpLogDataLoader:
    """One run's `final_status`, its `global_config`, and its records."""

    def __init__(self, exp_root_dir: PathLike) -> None:
        self._folder = Path(exp_root_dir, RECORDS).expanduser()
        self.final_status = read_document(self._folder / FINAL_STATUS)
        self.global_config = read_document(self._folder / GLOBAL_CONFIG)

    def curve(self, sub_log_dir_name: str, key: str, index: str, average_over: int = 1) -> Curve:
        """The counter `index` and the value of each entry of `key`, as means of blocks.

        `sub_log_dir_name` is an object's name with a status, as in "agent/TRAIN", or without one.
        """
        base = self._folder / sub_log_dir_name
        paths = (base.with_name(f"{base.name}.json"), base / f"{UNSPLIT}.json")
        records = read_document(path := next(filter(Path.is_file, paths), paths[0]))
        if not records.get(key):
            hint = suggestion(key, filter(records.get, records))
            raise LogItemNotExisted(f"{path} has no entries of {key!r}.{hint}")
        if not any(index in entry for entry in records[key]):
            hint = suggestion(index, records[key][-1])
            raise LogItemNotExisted(f"In {path}, {key!r} has no counter {index!r}.{hint}")
        try:
            rows = [(e.get(index, 0), np.asarray(e["value"], float).item()) for e in records[key]]
        except (ValueError, TypeError):
            raise DataError(f"In {path}, the values of {key!r} are not single numbers.") from None
        size = whole_number("average_over", average_over, minimum=1)
        means = np.array([np.mean(rows[i : i + size], axis=0) for i in range(0, len(rows), size)])
        return means[:, 0], means[:, 1]

    def plot_res(
        self,
        sub_log_dir_name: str,
        key: str,
        index: str,
        save_path: PathLike | None = None,
        mode: Any = "line",
        average_over: int = 1,
        file_name: str | None = None,
        save_format: str = "png",
        save_flag: bool = False,
    ) -> Figure:
        """Shows a `curve` as a line, a "scatter" or a "histogram". `save_flag` saves it instead."""
        groups = {sub_log_dir_name: [self.curve(sub_log_dir_name, key, index, average_over)]}
        out = _file_for(save_flag and save_path, file_name or f"{key}_VERSUS_{index}", save_format)
        return _plot(groups, key, index, mode, out)


class MultipleExpLogDataLoader:
    """The runs in a folder, as `duplicate_exp_runner` leaves them, or in each of several."""

    def __init__(self, exp_root_dir_list: PathLike | Sequence[PathLike]) -> None:
        given: Any = exp_root_dir_list
        folders = given if isinstance(given, list | tuple) else [given]
        self._groups = {str(folder): _runs_in(Path(folder).expanduser()) for folder in folders}

    def plot_res(
        self,
        key: str,
        index: str,
        save_path: PathLike | None = None,
        sub_log_dir_name: str = "",
        mode: Any = "line",
        average_over: int = 1,
        save_format: str = "png",
        file_name: str | None = None,
        save_flag: bool = False,
    ) -> Figure:
        """As for one run, with each folder's mean and a band of one standard deviation."""
        groups = {
            name: [run.curve(sub_log_dir_name, key, index, average_over) for run in runs]
            for name, runs in self._groups.items()
        }
        out = _file_for(save_flag and save_path, file_name or f"{key}_VERSUS_{index}", save_format)
        return _plot(groups, key, index, mode, out)


def _runs_in(folder: Path) -> list[SingleExpLogDataLoader]:
    runs = [run for run in (folder, *sorted(folder.glob("*"))) if (run / RECORDS).is_dir()]
    if not runs:
        raise LogPathOrFileNotExistedError(f"{folder} holds no run with record files.")
    return list(map(SingleExpLogDataLoader, runs))


def _file_for(folder: Any, stem: str, kind: str) -> Path | None:
    return Path(folder, f"{stem}.{kind}") if folder else None


def _plot(
    groups: dict[str, list[Curve]], key: str, index: str, mode: Any, out: Path | None
) -> Figure:
    from matplotlib import pyplot  # Only this opens a window, and importing it picks a backend.

    with styled():
        figure, axes = pyplot.subplots(layout="constrained")
        marks: list[Any] = []
        for curves in groups.values():
            if mode == "histogram":
                marks.append(axes.hist(np.concatenate([y for _, y in curves]), alpha=0.7)[2])
                continue
            x, values = _on_one_axis(curves)
            mean, deviation = values.mean(axis=0), values.std(axis=0)
            marks += axes.plot(x, mean, "." if mode == "scatter" or len(x) == 1 else "-")
            band = (mean - deviation, mean + deviation)
            axes.fill_between(x, *band, color=marks[-1].get_color(), alpha=0.18, linewidth=0)
        across, up = (key, "Entries") if mode == "histogram" else (index, key)
        axes.set(xlabel=printable(across), ylabel=printable(up))
        axes.legend(marks, list(map(printable, groups)), frameon=False)
    if out is not None:
        save_figure(figure, out)
    elif figure.canvas.required_interactive_framework or "inline" in pyplot.get_backend():
        pyplot.show()
    pyplot.close(figure)
    return figure


def _on_one_axis(curves: Sequence[Curve]) -> tuple[np.ndarray, np.ndarray]:
    """The counts of the run that ends first, and each run's values at those."""
    x = min((x for x, _ in curves), key=lambda x: x[-1])
    return x, np.array([y if np.array_equal(own, x) else np.interp(x, own, y) for own, y in curves])
