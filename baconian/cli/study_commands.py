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
    from baconian.study import tune

    names = ("env", "trials", "steps", "out", "space", "seeds", "jobs", "device", "quiet")
    options = {name: getattr(arguments, name) for name in names}
    tuned = tune(arguments.spec, config=dict(arguments.set), **options)
    _conclude(tuned.confirmation)
    if not tuned.trial:
        verdict = "No trial beat the starting settings."
    else:
        verdict = f"Trial {tuned.trial} was best. {_compared(tuned.confirmation)}"
    command = command_line("baconian", "train", path_argument(tuned.spec))
    print(f"{verdict} To train: {command}", file=sys.stderr)


def _compared(confirmation: "Results") -> str:
    """The best trial with the start, by what the study aimed at."""
    from baconian.common.score import Score
    from baconian.core.run_folder import INFO
    from baconian.study.records import metrics_in_row

    aim, summary, metrics = confirmation.records[0].aim, confirmation.summary, confirmation.metrics
    before, after = (
        aim.describe(Score(row["mean"], row["cut_episodes"], metrics_in_row(row, INFO)))
        for _, row in summary.iterrows()
    )
    judged = summary if aim.metric is None else metrics[metrics["metric"] == aim.metric]
    is_clear = judged["mean_low"].max() > judged["mean_high"].min()
    doubt = "" if is_clear else ", which may be chance"
    return f"On fresh seeds it returned {after}, and the start {before}{doubt}."


def _conclude(results: "Results") -> None:
    from baconian.study.pages import as_columns
    from baconian.study.records import NOTES
    from baconian.study.report import HTML, cut_notes, metrics_table, returns_table

    assert results.out is not None
    table = as_columns(returns_table(results).without("By seed", "IQM"))
    if len(results.metrics):
        table += "\n\n" + as_columns(metrics_table(results).without("IQM"))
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
