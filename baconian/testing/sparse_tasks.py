"""Tasks that pay nothing until a goal which random actions hardly ever reach."""

from typing import Any

import gymnasium
import numpy as np

_MAZE = (
    "S....#.....#.....",
    ".....#...........",
    ".....#.....#.....",
    "...........#.....",
    ".....#.....#.....",
    "##############.##",
    ".....#.....#.....",
    "...........#.....",
    "..G..#.....#.....",
    ".....#...........",
    ".....#.....#.....",
)
_MOVES = ((-1, 0), (0, 1), (1, 0), (0, -1))


class SixRooms(gymnasium.Env[Any, Any]):
    """Walk up, right, down or left through six rooms, which narrow doors join in one winding line.

    An observation is the number of your cell. The middle of the last room pays 1 and ends the
    episode, so the best return is 1. It is 42 steps away, and an episode has 200.
    """

    _LENGTH = 200

    def __init__(self) -> None:
        self.observation_space = gymnasium.spaces.Discrete(len(_MAZE) * len(_MAZE[0]))
        self.action_space = gymnasium.spaces.Discrete(len(_MOVES))

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[int, dict[str, Any]]:
        super().reset(seed=seed)
        self._row = self._column = self._steps = 0
        return self._observation(), {}

    def step(self, action: Any) -> tuple[int, float, bool, bool, dict[str, Any]]:
        down, right = _MOVES[action]
        row, column = self._row + down, self._column + right
        if 0 <= row < len(_MAZE) and 0 <= column < len(_MAZE[0]) and _MAZE[row][column] != "#":
            self._row, self._column = row, column
        self._steps += 1
        arrives = _MAZE[self._row][self._column] == "G"
        return self._observation(), float(arrives), arrives, self._steps == self._LENGTH, {}

    def _observation(self) -> int:
        return self._row * len(_MAZE[0]) + self._column


class CombinationLock(gymnasium.Env[Any, Any]):
    """Press four keys in the order of a `code` of that `length`. A wrong key starts it again.

    An observation is the number of right keys so far. The last one pays 1 and ends the episode, so
    the best return is 1. An episode has time for the code five times over.
    """

    _KEYS, _TRIES = 4, 5

    def __init__(self, length: int = 14) -> None:
        self.observation_space = gymnasium.spaces.Discrete(length + 1)
        self.action_space = gymnasium.spaces.Discrete(self._KEYS)
        # NumPy promises that this generator's numbers never change.
        self.code = np.random.RandomState(0).randint(self._KEYS, size=length).tolist()

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[int, dict[str, Any]]:
        super().reset(seed=seed)
        self._right = self._steps = 0
        return self._right, {}

    def step(self, action: Any) -> tuple[int, float, bool, bool, dict[str, Any]]:
        self._right = self._right + 1 if action == self.code[self._right] else 0
        self._steps += 1
        opens, is_late = self._right == len(self.code), self._steps == self._TRIES * len(self.code)
        return self._right, float(opens), opens, is_late, {}


gymnasium.register("CombinationLock-v0", f"{__name__}:CombinationLock")
gymnasium.register("SixRooms-v0", f"{__name__}:SixRooms")
