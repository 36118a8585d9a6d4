"""Measures the memory that replay takes for 100,000 steps of stacked Atari frames.

Pong's frames often repeat, and replay keeps each once, so it is also filled with frames of noise.
"""

import multiprocessing
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from typing import Any

import gymnasium
import numpy as np
import psutil

import baconian
from baconian.config.spec import resolve_spec

STEPS = 100_000
SPEC = Path(__file__).resolve().parent.parent / "speed" / "dqn-atari.json"


class Noise(gymnasium.Env[np.ndarray, Any]):
    """Episodes of 1,000 frames, none of which repeats."""

    def __init__(self) -> None:
        self.observation_space = gymnasium.spaces.Box(0, 255, (84, 84), np.uint8)
        self.action_space = gymnasium.spaces.Discrete(6)

    def reset(self, *, seed: int | None = None, options: Any = None) -> Any:
        super().reset(seed=seed)
        self._steps_left = 1001
        return self.step(0)[0], {}

    def step(self, action: int) -> Any:
        self._steps_left -= 1
        frame = self.np_random.integers(256, size=(84, 84), dtype=np.uint8)
        return frame, 0.0, not self._steps_left, False, {}


def table_row(name: str) -> str:
    config: dict[str, Any] = {"warm_up_steps": 2 * STEPS}  # Random actions, and no update.
    if name == "Noise":
        config |= {"env_kwargs": {}, "wrappers": resolve_spec(SPEC).config["wrappers"][1:]}
        gymnasium.register("Noise-v0", lambda **_: Noise())
    env = "Noise-v0" if name == "Noise" else None
    with baconian.train(SPEC, env, 1, config=config, quiet=True) as agent:
        before = psutil.Process().memory_info().rss
        agent.learn(STEPS)
        growth = psutil.Process().memory_info().rss - before
        return f"| {name} | {len(agent.algo.learner.memory.frames):,} | {growth / 1e6:,.0f} MB |"


def main() -> None:
    print("| Task | Different frames | The process's growth |", "|---|---|---|", sep="\n")
    # A new process for each, since the second would otherwise reuse what the first had freed.
    with ProcessPoolExecutor(
        1, multiprocessing.get_context("spawn"), max_tasks_per_child=1
    ) as pool:
        print(*pool.map(table_row, ("Pong", "Noise")), sep="\n")


if __name__ == "__main__":
    main()
