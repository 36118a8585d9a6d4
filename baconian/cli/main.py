"""Runs a command, and turns its errors into a message and an exit status."""

import io
import sys
import warnings
from collections.abc import Sequence
from typing import Any

from baconian._quarantine import quarantine_runs
from baconian.cli.parser import build_parser
from baconian.common.error import BaconianError, UsageError
from baconian.common.garbage import own_the_process

_RUN_FAILED, _USERS_MISTAKE, _INTERRUPTED = 1, 2, 130


def main(argv: Sequence[str] | None = None) -> int:
    if argv is None:
        own_the_process()
        if isinstance(sys.stdout, io.TextIOWrapper):  # Its encoding may lack a user's names.
            sys.stdout.reconfigure(errors="backslashreplace")
    quarantine_runs()
    arguments = build_parser().parse_args(argv)
    try:
        with warnings.catch_warnings():
            warnings.showwarning = _show_warning
            arguments.command(arguments)
    except BaconianError as error:
        notes = getattr(error, "__notes__", ())
        print(f"baconian: error: {error}", *notes, sep="\n", file=sys.stderr)
        return _USERS_MISTAKE if isinstance(error, UsageError) else _RUN_FAILED
    except KeyboardInterrupt:
        return _INTERRUPTED
    return 0


def _show_warning(message: Warning | str, *_: Any, **__: Any) -> None:
    print(f"baconian: warning: {message}", file=sys.stderr)
