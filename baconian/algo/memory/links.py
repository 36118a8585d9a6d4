"""Which row of a replay table each new step follows."""

from collections.abc import Iterable

import numpy as np


class Links:
    """Rows are numbered as they come. A step follows its environment's last, unless it starts an
    episode. The two states must agree too, since a script may skip or shuffle steps.
    """

    def __init__(self) -> None:
        self.open: dict[int, tuple[int, bytes]] = {}
        """By environment: the number of its last row, and the state that it led to."""

    def distances(
        self, first: int, envs: Iterable[int], starts: Iterable[bool], states: np.ndarray
    ) -> list[int]:
        """How far back each of one turn's rows, numbered from `first`, finds its last; or 0."""
        steps = enumerate(zip(envs, starts, states, strict=True), first)
        return [self._distance(number, *step) for number, step in steps]

    def add(
        self,
        first: int,
        envs: Iterable[int],
        starts: Iterable[bool],
        done: Iterable[bool],
        states: np.ndarray,
        new_states: np.ndarray,
    ) -> np.ndarray:
        """`distances` for any number of turns, which it then remembers."""
        found = []
        steps = zip(envs, starts, done, states, new_states, strict=True)
        for number, (env, is_start, is_last, state, new_state) in enumerate(steps, first):
            found.append(self._distance(number, env, is_start, state))
            if is_last:
                self.open.pop(env, None)
            else:
                self.open[env] = (number, new_state.tobytes())
        return np.array(found, np.int32)

    def _distance(self, number: int, env: int, is_start: bool, state: np.ndarray) -> int:
        earlier, led_to = self.open.get(env, (number, None))
        follows = not is_start and led_to == state.tobytes()
        return number - earlier if follows and number - earlier < 2**24 else 0  # as float32 holds
