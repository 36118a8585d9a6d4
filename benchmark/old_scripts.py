"""Runs the examples in Baconian 0.2's style, and times each beside a spec with its settings.

A learner's speed is of training steps, from the first row of its log. A planner acts at random as
it trains, so its speed is of the steps of an evaluation.
"""

import argparse
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import Any

import baconian

SCRIPTS = Path(__file__).resolve().parents[1] / "examples" / "baconian_0_2"
REPLAY = {"hidden_sizes": [64, 64], "n_step": 1, "scale_observations": False}
DDPG = REPLAY | {"batch_size": 128, "train_every": 10, "train_iter": 10}
MODEL = {"model": "mlp", "model_hidden_sizes": [32, 32], "model_activation": "tanh"}
PPO = {"rollout_steps": 2000, "batch_size": None, "policy_train_iter": 20, "num_envs": 1}
DYNA = {"learner": "ddpg", "learner_config": REPLAY | {"batch_size": 128}, "rollouts": 100}
SPECS: dict[str, tuple[str, dict[str, Any]]] = {
    "dqn_acrobot": ("dqn", REPLAY | {"batch_size": 64, "double": False, "duelling": False}),
    "ddpg_pendulum": ("ddpg", DDPG),
    "ppo_pendulum": ("ppo-kl", PPO | {"value_func_train_batch_size": 128}),
    "dyna": ("dyna", MODEL | DYNA | {"model_free_algo_train_iter": 20, "imagined_train_iter": 2}),
    "mpc": ("mpc", MODEL | {"planner": "shooting", "iterations": 1, "horizon": 20, "paths": 500}),
    "ilqr": ("ilqr", MODEL | {"horizon": 30, "iterations": 5, "random_starts": 0}),
}


def speed_of(run: Path, plans: bool) -> float:
    if plans:
        with baconian.load(run) as agent:
            agent.evaluate(1)  # It compiles.
            started = time.perf_counter()
            return sum(agent.evaluate(3).lengths) / (time.perf_counter() - started)
    rows = baconian.results(run).progress
    first, last = rows.iloc[1], rows.iloc[-2]  # The last row adds an evaluation.
    return (last["step"] - first["step"]) / (last["seconds"] - first["seconds"])


def measure(script: str, seed: int) -> tuple[float, float, float]:
    """The script's return and speed, and the spec's speed."""
    algorithm, config = SPECS[script]
    with tempfile.TemporaryDirectory() as folder:
        command = [sys.executable, str(SCRIPTS / f"{script}.py"), "--seed", str(seed)]
        printed = subprocess.run(command, cwd=folder, capture_output=True, check=True).stdout
        theirs, ours = Path(folder, "log_path"), Path(folder, "spec")
        run = baconian.results(theirs)
        env, steps = run.runs["task"].item(), int(run.progress["step"].max())
        plans = algorithm in ("mpc", "ilqr")
        config = config | {"eval_every": 0, "eval_episodes": 1}
        config |= {"warm_up_steps": steps - 200} if plans else {}
        baconian.train(algorithm, env, steps, seed, ours, config, quiet=True).close()
        return float(printed.rpartition(b":")[2]), speed_of(theirs, plans), speed_of(ours, plans)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--scripts", nargs="+", choices=SPECS, default=list(SPECS))
    parser.add_argument("--seeds", type=int, nargs="+", default=[0, 1, 2])
    arguments = parser.parse_args()
    print("| Script | Return (by seed) | Its steps/s | The spec's |", "|---|---|---|---|", sep="\n")
    for script in arguments.scripts:
        returns, *speeds = zip(*(measure(script, seed) for seed in arguments.seeds), strict=True)
        by_seed = " / ".join(f"{each:,.0f}" for each in returns)
        medians = " | ".join(f"{statistics.median(each):,.0f}" for each in speeds)
        print(
            f"| `{script}` | {statistics.fmean(returns):,.0f} ({by_seed}) | {medians} |", flush=True
        )


if __name__ == "__main__":
    main()
