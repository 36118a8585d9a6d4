"""What we print on a terminal: commands for the user to run, and the user's own text."""

import os
import shlex
import subprocess


def command_line(*words: str) -> str:
    """The words, quoted so that this platform's shell passes each on unchanged."""
    return subprocess.list2cmdline(words) if os.name == "nt" else shlex.join(words)


def path_argument(path: str | os.PathLike[str]) -> str:
    """The path, in a form that no command takes for an option."""
    return f"./{path}" if str(path).startswith("-") else str(path)


def printable(text: str) -> str:
    """`text` on one line, with each control character as its escape."""
    return "".join(char if char.isprintable() else repr(char)[1:-1] for char in text)


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"
