"""Times the planners' decisions, in turns, on one core of an idle machine.

It compares the `mpc` workload with the same planner in NumPy, grows its paths and its horizon, and
compares the arithmetic of a PETS decision with the machine's matrix multiply rate.
"""

import argparse
import contextlib
import itertools
import json
import os
import statistics
from collections.abc import Callable
from pathlib import Path
from typing import Any

if hasattr(os, "sched_setaffinity"):  # before NumPy and XLA count the cores
    os.sched_setaffinity(0, {min(os.sched_getaffinity(0))})

import gymnasium
import numpy as np

import baconian
from baconian.experiment import AgentHandle
from benchmark.shared.timing import in_turns, milliseconds, ratios

SPEC = Path(__file__).resolve().parent.parent / "speed" / "mpc.json"
OBSERVATION = np.array([0.6, 0.8, -1.0], np.float32)


class NumpyPlanner:
    """Random shooting on Pendulum with the agent's own network, in float32 and in place."""

    def __init__(self, agent: AgentHandle) -> None:
        algo = agent.algo
        variables = algo.workspace.session.run(algo.dynamics_model.parameters("tf_var_list"))
        *weights, self._input_scale, self._change_scale, _ = variables
        self._layers = list(zip(weights[::2], weights[1::2], strict=True))
        self._low, self._high = algo.env_spec.obs_space.bounds
        self._shape = (algo.config("horizon"), algo.config("paths"))
        self._outputs = [np.empty((self._shape[1], len(b)), np.float32) for _, b in self._layers]
        self._rng = np.random.default_rng(0)

    def __call__(self, observation: np.ndarray) -> np.ndarray:
        paths = 4 * self._rng.random(self._shape, np.float32) - 2
        states = np.tile(observation, (self._shape[1], 1))
        returns = np.zeros(self._shape[1], np.float32)
        for actions in paths:
            cos, sin, speed = states.T
            returns -= np.arctan2(sin, cos) ** 2 + 0.1 * speed**2 + 0.001 * actions**2
            states = self.next_states(states, actions)
        return paths[0, np.nanargmax(returns)]

    def next_states(self, states: np.ndarray, actions: np.ndarray) -> np.ndarray:
        rows = (np.column_stack([states, actions]) - self._input_scale[0]) / self._input_scale[1]
        for position, (kernel, bias) in enumerate(self._layers):
            rows = np.maximum(rows, 0, out=rows) if position else rows
            rows = np.matmul(rows, kernel, out=self._outputs[position][: len(rows)])
            rows += bias
        rows *= self._change_scale[1]
        rows += self._change_scale[0]
        return np.clip(states + rows, self._low, self._high)


def fitted(spec: str | Path, **settings: Any) -> AgentHandle:
    """An agent whose model has had one fit. A short episode spares a long evaluation."""
    env = gymnasium.make("Pendulum-v1", max_episode_steps=2)
    brief = {"warm_up_steps": 200, "model_train_every": 200, "dynamics_model_train_iter": 200}
    config = {**brief, "task": "Pendulum-v1", "eval_episodes": 1, **settings}
    return baconian.train(spec, env, 200, config=config, device="cpu", quiet=True)


def decision_of(agent: AgentHandle) -> Callable[[], Any]:
    return lambda: agent.predict(OBSERVATION)


def compare_with_numpy(rounds: int) -> None:
    with fitted(SPEC) as agent:
        peer = NumpyPlanner(agent)
        expected = agent.algo.dynamics_model.predict(OBSERVATION, [1.0])
        predicted = peer.next_states(OBSERVATION[None], np.ones(1, np.float32))
        np.testing.assert_allclose(predicted, expected, atol=1e-5)
        times = in_turns({"ours": decision_of(agent), "numpy": lambda: peer(OBSERVATION)}, rounds)
    print("| baconian, ms | NumPy, ms | Times NumPy's speed (range) |\n|---|---|---|")
    ours, theirs = times.values()
    print(f"| {milliseconds(ours)} | {milliseconds(theirs)} | {ratios(theirs, ours)} |\n")


def grow(rounds: int) -> None:
    base = json.loads(SPEC.read_text())["config"]
    sizes = [(base["paths"] * p, base["horizon"] * h) for p in (1, 10) for h in (1, 10)]
    with contextlib.ExitStack() as stack:
        agents = {(p, h): stack.enter_context(fitted(SPEC, paths=p, horizon=h)) for p, h in sizes}
        times = in_turns({size: decision_of(agent) for size, agent in agents.items()}, rounds)
    print("| Paths | Horizon | ms | Time for each step, over the first row's |\n|---|---|---|---|")
    for (paths, horizon), each in times.items():
        share = ratios(each, times[sizes[0]], sizes[0][0] * sizes[0][1] / (paths * horizon))
        print(f"| {paths:,} | {horizon} | {milliseconds(each)} | {share} |")
    print()


def share_of_multiply_rate(rounds: int) -> None:
    square, product = np.ones((2, 1024, 1024), np.float32)
    print("| Spec | ms | GFLOPS | NumPy's GFLOPS | Share (range) |\n|---|---|---|---|---|")
    for spec in ("pets", "pets-large"):
        with fitted(spec) as agent:
            config = agent.algo.config
            widths = [4, *config("model_hidden_sizes"), 6]
            rows = config("paths") * config("particles") * config("horizon") * config("iterations")
            flops = 2 * rows * sum(a * b for a, b in itertools.pairwise(widths)), 2 * 1024**3
            jobs = {"ours": decision_of(agent), "peak": lambda: np.matmul(square, square, product)}
            ours, peak = in_turns(jobs, rounds).values()
        rates = [f / statistics.median(t) / 1e9 for f, t in zip(flops, (ours, peak), strict=True)]
        share = ratios(peak, ours, flops[0] / flops[1])
        print(f"| `{spec}` | {milliseconds(ours)} | {rates[0]:.0f} | {rates[1]:.0f} | {share} |")


def main() -> None:
    parts = {"numpy": compare_with_numpy, "growth": grow, "pets": share_of_multiply_rate}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", nargs="+", choices=parts, default=list(parts))
    parser.add_argument("--rounds", type=int, default=15)
    arguments = parser.parse_args()
    for name in arguments.only:
        parts[name](arguments.rounds)


if __name__ == "__main__":
    main()
