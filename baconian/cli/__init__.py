"""The command line: argument parsing and printing only."""

from baconian.cli.main import main

__all__ = ["main"]
