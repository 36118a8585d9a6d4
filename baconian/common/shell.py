"""Commands that we print for the user to run."""

import os
import shlex
import subprocess


def command_line(*words: str) -> str:
    """The words, quoted so that this platform's shell passes each on unchanged."""
    return subprocess.list2cmdline(words) if os.name == "nt" else shlex.join(words)
