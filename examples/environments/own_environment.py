"""Writes a gymnasium environment, checks it, and trains PPO in it.

python examples/environments/own_environment.py
"""

import argparse
from typing import Any

import gymnasium
import numpy as np

import baconian


class Thermostat(gymnasium.Env[np.ndarray, np.ndarray]):
    """Heat a draughty room to 20 degrees. Each of 50 steps costs the distance from that."""

    def __init__(self) -> None:
        self.observation_space = gymnasium.spaces.Box(-50, 100, (2,), np.float32)
        self.action_space = gymnasium.spaces.Box(0, 1, (1,), np.float32)

    def reset(self, *, seed: int | None = None, options: Any = None) -> Any:
        super().reset(seed=seed)
        self._inside, self._outside = self.np_random.uniform([15, 0], [25, 15])
        self._steps = 0
        return self._observation(), {}

    def step(self, action: np.ndarray) -> Any:
        self._inside += 3 * float(action[0]) + 0.1 * (self._outside - self._inside)
        self._steps += 1
        return self._observation(), -abs(self._inside - 20), False, self._steps == 50, {}

    def _observation(self) -> np.ndarray:
        return np.array([self._inside, self._outside], np.float32)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--steps", type=int, default=50_000)
    steps = parser.parse_args().steps
    baconian.check(Thermostat)
    with baconian.train("ppo", Thermostat, steps, seed=0) as agent:
        print(f"Mean distance, in degrees: {-agent.evaluate(10).mean_return / 50:.2f}")


if __name__ == "__main__":
    main()
