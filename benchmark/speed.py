"""Times a speed workload on baconian and its peers, in turns, on an idle machine.

The peers are installed into an environment of their own on first use. Speed counts from the first
`log_every` steps, within which the updates compile; the time until then is reported as start-up.
Baconian runs as it does by default, and each peer at its best count of threads. The raw timings go
to `results/speed/`. Needs Linux or macOS.
"""

import argparse
import csv
import json
import os
import statistics
import subprocess
import sys
import tempfile
import time
from dataclasses import dataclass
from pathlib import Path

from shared.memory import peak_megabytes
from shared.peers import BENCHMARK, PEERS, PROGRAMS, peers_python

import baconian
from baconian.common.machine import describe_machine

RESULTS = BENCHMARK / "results" / "speed"
# Each workload's peers, the first being the yardstick. None can plan: planning.py times `mpc`.
WORKLOADS: dict[str, tuple[str, ...]] = {
    **dict.fromkeys(("ppo", "dqn", "ddpg", "sac", "dqn-atari"), ("sb3", "sbx")),
    **dict.fromkeys(("ppo-many", "ppo-vector"), ("sb3",)),
    **dict.fromkeys(("ppo-tensor", "dqn-tensor"), ("sb3", "rejax")),
    "ppo-recurrent": ("sb3-contrib",),
}


@dataclass(frozen=True)
class Timing:
    version: str
    threads: int | None
    steps_per_second: float
    start_up_seconds: float
    peak_megabytes: float


def run(command: list[str], folder: str, variables: dict[str, str]) -> tuple[str, float]:
    """The command's output, and its peak memory in megabytes."""
    with tempfile.TemporaryFile("w+") as output, tempfile.TemporaryFile("w+") as errors:
        environment = {**os.environ, **variables}
        process = subprocess.Popen(
            command, cwd=folder, env=environment, stdout=output, stderr=errors
        )
        _, process.returncode, usage = os.wait4(process.pid, 0)
        output.seek(0)
        errors.seek(0)
        if process.returncode:
            raise SystemExit(f"{command} failed:\n{errors.read()}")
        return output.read(), peak_megabytes(usage)


def time_ours(spec: Path, device: str = "cpu") -> Timing:
    started, options = time.time(), ["--out", "run", "--device", device, "--quiet"]
    with tempfile.TemporaryDirectory() as folder:
        command = [sys.executable, "-m", "baconian", "train", str(spec), *options]
        _, megabytes = run(command, folder, {})
        threads = json.loads(Path(folder, "run/config.json").read_text())["config"]["threads"]
        marks = marks_of_run(Path(folder, "run"))
    return timing_of(baconian.__version__, threads, marks, started, megabytes)


def time_peer(library: str, spec: Path, threads: int, python: Path) -> Timing:
    started, script = time.time(), PROGRAMS / ("peer_rejax.py" if library == "rejax" else "peer.py")
    variables = {
        "XLA_FLAGS": f"--xla_cpu_multi_thread_eigen={str(threads > 1).lower()}",
        "JAX_PLATFORMS": "cpu",
        "OMP_NUM_THREADS": str(threads),
    }
    with tempfile.TemporaryDirectory() as folder:
        command = [str(python), str(script), library, str(spec), str(threads)]
        output, megabytes = run(command, folder, variables)
    report = json.loads(output.splitlines()[-1])
    return timing_of(report["version"], threads, report["marks"], started, megabytes)


def timing_of(
    version: str, threads: int, marks: list[tuple[int, float]], started: float, megabytes: float
) -> Timing:
    (first_step, first_time), (last_step, last_time) = marks[0], marks[-1]
    speed = (last_step - first_step) / (last_time - first_time)
    return Timing(version, threads, speed, first_time - started, megabytes)


def marks_of_run(folder: Path) -> list[tuple[int, float]]:
    """The step and the clock at each row of the log but the last, which adds an evaluation."""
    with (folder / "progress.csv").open() as file:
        rows = list(csv.DictReader(file))
    began = (folder / "progress.csv").stat().st_mtime - float(rows[-1]["seconds"])
    return [(int(row["step"]), began + float(row["seconds"])) for row in rows[:-1]]


def median_speed(timings: list[Timing]) -> float:
    return statistics.median(timing.steps_per_second for timing in timings)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("workload", choices=WORKLOADS)
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--threads", type=int, nargs="+", default=[1, 2], help="for the peers")
    parser.add_argument("--peers", type=Path, default=PEERS)
    parser.add_argument("--without-sbx", action="store_true")
    arguments = parser.parse_args()
    left_out = "sbx" if arguments.without_sbx else None
    peers = [peer for peer in WORKLOADS[arguments.workload] if peer != left_out]
    spec, python = BENCHMARK / "speed" / f"{arguments.workload}.json", peers_python(arguments.peers)

    tries = [(peer, count) for count in arguments.threads for peer in peers]
    timings: dict[tuple[str, int | None], list[Timing]] = {}
    for _ in range(arguments.rounds):
        for library, threads in [("baconian", None), *tries]:
            timing = time_peer(library, spec, threads, python) if threads else time_ours(spec)
            timings.setdefault((library, threads), []).append(timing)
            print(library, timing, file=sys.stderr)
    rows = [{"library": name, **vars(run)} for (name, _), runs in timings.items() for run in runs]
    raw = {"machine": describe_machine(), "timings": rows}
    RESULTS.mkdir(exist_ok=True)
    (RESULTS / f"{arguments.workload}.json").write_text(json.dumps(raw, indent=1) + "\n")

    def best(library: str) -> list[Timing]:
        own = (runs for (name, _), runs in timings.items() if name == library)
        return max(own, key=median_speed)

    print("| Library | Threads | Steps/s, median (range) | Times SB3 | Start-up | Peak memory |")
    print("|---|---|---|---|---|---|")
    for library in ("baconian", *peers):
        runs = best(library)
        speeds = [timing.steps_per_second for timing in runs]
        print(
            f"| {library} {runs[0].version} | {runs[0].threads} "
            f"| {median_speed(runs):,.0f} ({min(speeds):,.0f} to {max(speeds):,.0f}) "
            f"| {median_speed(runs) / median_speed(best(peers[0])):.2f} "
            f"| {statistics.median(timing.start_up_seconds for timing in runs):.0f} s "
            f"| {max(timing.peak_megabytes for timing in runs):,.0f} MB |"
        )


if __name__ == "__main__":
    main()
