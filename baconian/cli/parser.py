"""The commands' arguments."""

import argparse
import ast
import contextlib
from typing import Any

from baconian._version import __version__
from baconian.cli import commands
from baconian.common.error import RepeatedKeyError
from baconian.common.json_input import parse_json


def build_parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="baconian", description="Reinforcement learning on TensorFlow static graphs."
    )
    parser.add_argument("--version", action="version", version=f"baconian {__version__}")
    subparsers = parser.add_subparsers(title="commands", metavar="COMMAND", required=True)

    def add(name: str, command: Any) -> argparse.ArgumentParser:
        # No abbreviations: a later option would make one ambiguous, and break a user's script.
        subparser = subparsers.add_parser(
            name, help=command.__doc__, description=command.__doc__, allow_abbrev=False
        )
        subparser.set_defaults(command=command)
        return subparser

    train = add("train", commands.train)
    train.add_argument("spec", metavar="SPEC", help="algorithm name, JSON file or module:Class")
    _add_env(train, "gymnasium id, or module:Id-v0")
    _add_steps(train, "environment steps to train for: 100000, 100_000 or 1e5")
    train.add_argument("--seed", type=int, metavar="S", help="seed of the whole run (default 0)")
    train.add_argument("--out", metavar="DIR", help="run folder (default: a new one in runs/)")
    train.add_argument(
        "--set",
        type=_setting,
        action="append",
        default=[],
        metavar="KEY=VALUE",
        help="change a setting; `baconian list ALGORITHM` shows them",
    )
    train.add_argument("--init-from", metavar="DIR", help="start from this run's weights")

    resume = add("resume", commands.resume)
    resume.add_argument("run", metavar="DIR", help="run folder")
    _add_env(resume, "the environment, if the run has no id for it")
    _add_steps(resume, "new total of steps (default: the old one)")

    evaluate, record = add("evaluate", commands.evaluate), add("record", commands.record)
    for command in (evaluate, record):
        _add_playing(command)
    evaluate.add_argument("--render", action="store_true", help="show the episodes in a window")
    evaluate.add_argument("--video", metavar="FILE", help="write them to an .mp4 or .gif file")
    record.add_argument("file", metavar="FILE", help="the new .npz file")

    for command in (train, resume, evaluate, record):
        command.add_argument(
            "--device", default="auto", metavar="D", help="auto, cpu, gpu or a TensorFlow name"
        )
    for command in (train, resume):
        command.add_argument("--quiet", action="store_true", help="show no progress")

    listing = add("list", commands.list_)
    listing.add_argument("algorithm", nargs="?", metavar="ALGORITHM")
    return parser


def _add_playing(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("run", metavar="DIR", help="run folder or checkpoint")
    parser.add_argument("--episodes", type=_count, default=10, metavar="N", help="default 10")
    parser.add_argument("--seed", type=int, default=0, metavar="S", help="default 0")
    parser.add_argument(
        "--checkpoint", default="latest", metavar="latest|best|STEP", help="default latest"
    )
    _add_env(parser, "play here instead of in the training environment")
    parser.add_argument("--stochastic", action="store_true", help="sample the actions")
    parser.add_argument("--json", action="store_true", help="print one JSON object")


def _add_env(parser: argparse.ArgumentParser, help_text: str) -> None:
    parser.add_argument("--env", metavar="ID", help=help_text)


def _add_steps(parser: argparse.ArgumentParser, help_text: str) -> None:
    parser.add_argument("--steps", type=_count, metavar="N", help=help_text)


def _count(text: str) -> int:
    with contextlib.suppress(ValueError):
        if (number := float(text)).is_integer() and number >= 1:
            return int(number)
    raise argparse.ArgumentTypeError(f"{text!r} is not a whole number above 0, such as 1e5")


def _setting(text: str) -> tuple[str, Any]:
    """KEY=VALUE, where the value is JSON, a Python literal, or else plain text."""
    key, separator, value = (part.strip() for part in text.partition("="))
    if not (key and separator):
        raise argparse.ArgumentTypeError(f"{text!r} is not of the form KEY=VALUE")
    for parse in (parse_json, ast.literal_eval):
        try:
            return key, parse(value)
        except RepeatedKeyError as error:
            raise argparse.ArgumentTypeError(f"in {key}, {error}") from None
        except (ValueError, SyntaxError, TypeError, RecursionError, MemoryError):
            continue
    return key, value
