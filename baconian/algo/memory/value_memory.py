"""Earlier states and their value targets, for fitting values on more than one update's samples."""

import numpy as np

from baconian.common.state import GrowingArrays, Parts, Role, Stateful


class ValueMemory(Stateful):
    def __init__(self, width: int, dtype: type[np.generic]) -> None:
        self.states = np.empty((0, width), dtype)
        self.targets = np.empty(0, np.float32)

    def window(self, new_states: np.ndarray, size: int | None) -> dict[str, np.ndarray]:
        """The latest `size` rows once `new_states` are added: all if -1, the new ones if None.

        `sources` gives each row's place among `new_states`, or -1 if its target is already known.
        """
        rows = {
            "states": np.concatenate([self.states, new_states]),
            "old_targets": np.pad(self.targets, (0, len(new_states))),
            "sources": np.maximum(np.arange(-len(self.states), len(new_states)), -1),
        }
        start = 0 if size == -1 else -(size or len(new_states))
        return {name: values[start:] for name, values in rows.items()}

    def keep(self, window: dict[str, np.ndarray], new_targets: np.ndarray) -> None:
        sources = window["sources"]
        self.states = window["states"]
        self.targets = np.where(sources >= 0, new_targets[sources], window["old_targets"])

    def declare_state(self) -> Parts:
        return {"rows": GrowingArrays(self, Role.BULK, "states", "targets")}
