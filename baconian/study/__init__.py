"""Many runs at once: suites, statistics, reports and tuning. Only the workers import TensorFlow."""

from baconian.study.benchmark import run_suite
from baconian.study.plots import plot
from baconian.study.record_files import MultipleExpLogDataLoader, SingleExpLogDataLoader
from baconian.study.statistics import Estimate, estimate
from baconian.study.tables import Results, results
from baconian.study.tuning import Tuned, tune

__all__ = [
    "Estimate",
    "MultipleExpLogDataLoader",
    "Results",
    "SingleExpLogDataLoader",
    "Tuned",
    "estimate",
    "plot",
    "results",
    "run_suite",
    "tune",
]
