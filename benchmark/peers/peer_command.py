"""The command line that the peers' scripts share. It imports no peer, so none loads another."""

import argparse
import importlib.metadata
import json
from collections.abc import Callable
from pathlib import Path
from typing import Any

Spec = dict[str, Any]
Marks = list[tuple[int, float]]


def serve(train: Callable[[str, Spec, int], Marks], distributions: dict[str, str]) -> None:
    parser = argparse.ArgumentParser(
        description="Runs a speed workload on a peer. The last line printed is JSON: the peer's "
        "version, and the step count and the clock at each `log_every` steps but the last."
    )
    parser.add_argument("peer", choices=distributions)
    parser.add_argument("spec", type=Path)
    parser.add_argument("threads", type=int)
    arguments = parser.parse_args()
    marks = train(arguments.peer, json.loads(arguments.spec.read_text()), arguments.threads)
    version = importlib.metadata.version(distributions[arguments.peer])
    print(json.dumps({"version": version, "marks": marks}))
