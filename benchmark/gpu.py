"""Runs the `gpu` tests and the speed workloads on a GPU, and prints a table to send to us.

Each workload also runs on this machine's CPU. Needs the extras `dev` and `gpu`, and Linux.
"""

import argparse
import os
import subprocess
import sys
from pathlib import Path

from speed import WORKLOADS, time_ours

import baconian
from baconian.common.error import DeviceError
from baconian.common.machine import describe_machine
from baconian.common.quiet import import_tensorflow_quietly

HERE = Path(__file__).parent
NAMES = [*WORKLOADS, "mpc"]


def describe(device: str) -> str:
    """Only asks for the GPUs' names, which takes none of their memory from the runs."""
    import_tensorflow_quietly()
    import tensorflow as tf

    from baconian.tf.devices import resolve_device

    try:
        name = resolve_device(device)
    except DeviceError as error:
        raise SystemExit(str(error)) from None
    if "GPU" in name:
        gpu = tf.config.get_visible_devices("GPU")[int(name.rpartition(":")[2])]
        name += f" ({tf.config.experimental.get_device_details(gpu).get('device_name')})"
    return f"baconian {baconian.__version__}, TensorFlow {tf.__version__}, {name}"


def outcome_of_tests(device: str, chosen: str) -> tuple[str, bool]:
    command = [sys.executable, "-m", "pytest", "-m", "gpu", "-k", chosen, "-q", "--tb=line"]
    variables = os.environ | {"BACONIAN_TEST_DEVICE": device}
    done = subprocess.run(command, cwd=HERE.parent, env=variables, capture_output=True, text=True)
    lines = (done.stdout or done.stderr).splitlines()
    failures = [line for line in lines[:-1] if line.startswith(("FAILED", "ERROR"))]
    return "\n".join([lines[-1], *failures]), not done.returncode


def row_of(name: str, device: str) -> tuple[str, bool]:
    try:
        there, here = (time_ours(HERE / "speed" / f"{name}.json", x) for x in (device, "cpu"))
    except SystemExit as failure:
        print(failure, file=sys.stderr)
        return f"| `{name}` | failed | | | |", False
    speeds = f"{there.steps_per_second:,.0f} | {here.steps_per_second:,.0f}"
    ratio = there.steps_per_second / here.steps_per_second
    return f"| `{name}` | {speeds} | {ratio:.2f} | {there.start_up_seconds:.0f} s |", True


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--device", default="gpu", help="or cpu:1, to try this without a GPU")
    parser.add_argument("--only", nargs="+", choices=NAMES, default=NAMES, help="these workloads")
    parser.add_argument("--tests", default="", help="only those that pytest's -k chooses")
    arguments = parser.parse_args()
    print(f"{describe(arguments.device)}\n{describe_machine()}\n", flush=True)
    summary, all_passed = outcome_of_tests(arguments.device, arguments.tests)
    print(f"Tests: {summary}\n")
    print("| Workload | Steps/s on the device | On the CPU | Ratio | Start-up |")
    print("|---|--:|--:|--:|--:|", flush=True)
    for name in arguments.only:
        row, has_passed = row_of(name, arguments.device)
        all_passed &= has_passed
        print(row, flush=True)
    sys.exit(not all_passed)


if __name__ == "__main__":
    main()
