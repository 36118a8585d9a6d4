"""The commands for many runs. Their docstrings are their help.

They import what they need when they run, since pandas and matplotlib take a second.
"""

import sys
from argparse import Namespace
from typing import TYPE_CHECKING

from baconian.common.error import RunsFailedError
from baconian.common.shell import command_line, path_argument, printable

if TYPE_CHECKING:
    from baconian.study import Results


def benchmark(arguments: Namespace) -> None:
    """Run a suite of algorithms, tasks and seeds, and write a report."""
    from baconian.study import run_suite

    names = ("seeds", "only", "jobs", "ray", "gpus", "device", "quiet")
    options = {name: getattr(arguments, name) for name in names}
    _conclude(run_suite(arguments.suite, arguments.out, **options))


def plot(arguments: Namespace) -> None:
    """Draw the learning curves of runs, with their seeds together."""
    from baconian.study import plot

    plot(*arguments.folders, out=arguments.out, metric=arguments.metric)
    print(f"Wrote {arguments.out}", file=sys.stderr)


def tune(arguments: Namespace) -> None:
    """Search for an algorithm's settings, and confirm the best on fresh seeds."""
    from baconian.common.score import Score
    from baconian.study import tune

    names = ("env", "trials", "steps", "out", "space", "seeds", "jobs", "device", "quiet")
    options = {name: getattr(arguments, name) for name in names}
    tuned = tune(arguments.spec, config=dict(arguments.set), **options)
    _conclude(tuned.confirmation)
    summary = tuned.confirmation.summary
    if not tuned.trial:
        verdict = "No trial beat the starting settings."
    else:
        start, best = summary.iloc[0], summary.iloc[1]
        is_clear = best["mean_low"] > start["mean_high"] or start["mean_low"] > best["mean_high"]
        before, after = (Score(row["mean"], row["cut_episodes"]) for row in (start, best))
        verdict = (
            f"Trial {tuned.trial} was best. On fresh seeds it returned {after}, and the start "
            f"{before}{'' if is_clear else ', which may be chance'}."
        )
    command = command_line("baconian", "train", path_argument(tuned.spec))
    print(f"{verdict} To train: {command}", file=sys.stderr)


def _conclude(results: "Results") -> None:
    from baconian.study.pages import as_columns
    from baconian.study.records import NOTES
    from baconian.study.report import HTML, cut_notes, returns_table

    assert results.out is not None
    table = as_columns(returns_table(results).without("By seed", "IQM"))
    print(table, *(note.text for note in cut_notes(results)), sep="\n", flush=True)
    if warned := sum(map(bool, results.runs["warnings"])):
        print(f"{warned} of {len(results.runs)} runs gave warnings.", file=sys.stderr)
    print(f"The report: {results.out / HTML}", file=sys.stderr)
    failed = results.runs[results.runs["status"] == "failed"]
    if len(failed):
        lines = (f"  {r.name} on {r.task}, seed {r.seed}: {r.error}" for r in failed.itertuples())
        raise RunsFailedError(
            f"{len(failed)} of {len(results.runs)} runs failed. The {NOTES} in each one's folder "
            "has the details.\n" + "\n".join(map(printable, lines))
        )
