"""The commands' arguments."""

import argparse
import ast
import contextlib
from typing import Any

from baconian._version import __version__
from baconian.cli import commands, study_commands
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

    check = add("check", commands.check)
    check.add_argument("env", metavar="ENV", help="gymnasium id, or module:Id-v0")
    _add_set(check, "env_kwargs or wrappers, as for train")

    train = add("train", commands.train)
    _add_spec(train)
    _add_steps(train, "environment steps to train for: 100000, 100_000 or 1e5")
    train.add_argument("--seed", type=int, metavar="S", help="seed of the whole run (default 0)")
    train.add_argument("--out", metavar="DIR", help="run folder (default: a new one in runs/)")
    _add_set(train, "change a setting; `baconian list ALGORITHM` shows them")
    train.add_argument("--init-from", metavar="DIR", help="start from this run's weights")

    resume = add("resume", commands.resume)
    resume.add_argument("run", metavar="DIR", help="run folder")
    _add_env(resume, "the environment, if the run has no id for it")
    _add_steps(resume, "new total of steps (default: the old one)")
    resume.add_argument("--ray", metavar="ADDRESS", help="another Ray cluster this time, or none")

    for command in (train, resume):
        command.add_argument("--eval-env", metavar="ID", help="evaluate here instead")
        command.add_argument(
            "--track",
            action="append",
            default=[],
            type=str.lower,
            choices=("wandb", "mlflow"),
            help="send the settings and the progress there too",
        )

    evaluate, record = add("evaluate", commands.evaluate), add("record", commands.record)
    for command in (evaluate, record):
        _add_playing(command)
    evaluate.add_argument("--render", action="store_true", help="show the episodes in a window")
    evaluate.add_argument("--video", metavar="FILE", help="write them to an .mp4 or .gif file")
    record.add_argument("file", metavar="FILE", help="the new .npz file")

    benchmark, tune = add("benchmark", study_commands.benchmark), add("tune", study_commands.tune)
    _add_benchmark(benchmark)
    _add_tune(tune)

    plot = add("plot", study_commands.plot)
    plot.add_argument("folders", nargs="+", metavar="DIR", help="run folders, or folders of them")
    plot.add_argument(
        "--out",
        default="curves.png",
        metavar="FILE",
        help=".png, .svg or .pdf (default curves.png)",
    )
    plot.add_argument(
        "--metric", metavar="NAME", help="column of progress.csv, or name in info (default: return)"
    )

    export = add("export", commands.export)
    _add_checkpoint(export)
    _add_env(export, "for its action wrappers' bounds, if the run names no environment")
    export.add_argument(
        "out", metavar="OUT", help="the new folder, or for onnx and tflite the new file"
    )
    export.add_argument(
        "--format",
        type=str.lower,
        choices=("savedmodel", "onnx", "tflite"),
        help="default: onnx or tflite if OUT ends in that, and else savedmodel",
    )

    for command in (benchmark, tune):
        command.add_argument(
            "--jobs", type=_count, metavar="N", help="runs at once (default: as many as fit)"
        )
    for command in (train, resume, evaluate, record, benchmark, tune):
        command.add_argument(
            "--device", default="auto", metavar="D", help="auto, cpu, gpu or a TensorFlow name"
        )
    for command in (train, resume, benchmark, tune):
        command.add_argument("--quiet", action="store_true", help="show no progress")

    listing = add("list", commands.list_)
    listing.add_argument("algorithm", nargs="?", metavar="ALGORITHM")
    return parser


def _add_benchmark(parser: argparse.ArgumentParser) -> None:
    suites = "the name of one of ours, such as smoke, classic or mujoco"
    parser.add_argument("suite", metavar="SUITE", help=f"JSON file, or {suites}")
    parser.add_argument("--out", metavar="DIR", help="folder (default: runs/SUITE)")
    parser.add_argument("--seeds", type=_count, metavar="N", help="seeds 0 to N-1 for every entry")
    parser.add_argument(
        "--only",
        action="append",
        default=[],
        metavar="TEXT",
        help="only the entries whose 'NAME on TASK' holds this; may be repeated",
    )
    parser.add_argument("--ray", metavar="ADDRESS", help="run on this Ray cluster")
    parser.add_argument("--gpus", type=float, default=0, metavar="G", help="for each run on Ray")


def _add_tune(parser: argparse.ArgumentParser) -> None:
    _add_spec(parser)
    parser.add_argument(
        "--trials", type=_count, required=True, metavar="N", help="in all, with earlier ones"
    )
    _add_steps(parser, "environment steps in each trial")
    parser.add_argument("--out", metavar="DIR", help="folder (default: runs/tune-ALGORITHM-ID)")
    _add_set(parser, "hold a setting at this value")
    parser.add_argument("--space", metavar="FILE", help="JSON ranges, in place of the template's")
    parser.add_argument(
        "--seeds", type=_count, default=3, metavar="N", help="fresh ones to confirm on (default 3)"
    )


def _add_spec(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("spec", metavar="SPEC", help="algorithm name, JSON file or module:Class")
    _add_env(parser, "gymnasium id, or module:Id-v0")


def _add_set(parser: argparse.ArgumentParser, help_text: str) -> None:
    parser.add_argument(
        "--set", type=_setting, action="append", default=[], metavar="KEY=VALUE", help=help_text
    )


def _add_checkpoint(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("run", metavar="DIR", help="run folder or checkpoint")
    parser.add_argument(
        "--checkpoint", default="latest", metavar="latest|best|STEP", help="default latest"
    )


def _add_playing(parser: argparse.ArgumentParser) -> None:
    _add_checkpoint(parser)
    parser.add_argument("--episodes", type=_count, default=10, metavar="N", help="default 10")
    parser.add_argument("--seed", type=int, default=0, metavar="S", help="default 0")
    _add_env(parser, "play here instead of where the run evaluates")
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
