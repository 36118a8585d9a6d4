"""`baconian.check`: what in an environment would harm training. No TensorFlow."""

from baconian.checking.api import check
from baconian.checking.report import CheckReport, Finding

__all__ = ["CheckReport", "Finding", "check"]
