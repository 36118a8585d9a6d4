"""What an actor remembers between calls. B is the number of environments."""

from collections.abc import Callable, Sequence

import numpy as np

from baconian.algo.encoders import RecurrentEncoder
from baconian.common.checks import check_an_action_each
from baconian.common.state import Parts, Role, Slot, Stateful, Values
from baconian.tf.workspace import Session


class EpisodeMemory(Stateful):
    """A row of `width` numbers for each environment, at first zeros. Another B starts afresh."""

    def __init__(self, width: int) -> None:
        self.rows = np.zeros((0, width), np.float32)

    def recall(self, count: int) -> np.ndarray:
        if count != len(self.rows):
            self.rows = np.zeros((count, self.rows.shape[1]), np.float32)
        return self.rows

    def keep(self, rows: np.ndarray) -> None:
        self.rows = rows.copy()

    def forget(self, env_indices: Sequence[int] | None = None) -> None:
        if env_indices is None or max(env_indices, default=0) >= len(self.rows):
            self.recall(0)
        else:
            self.rows[list(env_indices)] = 0

    def declare_state(self) -> Parts:
        return {"episodes": _RowsSlot(self)}


class _RowsSlot(Slot):
    may_be_absent = True

    def __init__(self, owner: EpisodeMemory) -> None:
        super().__init__(Role.BULK)
        self._owner = owner

    def read(self) -> Values:
        return {"rows": self._owner.rows}

    def check(self, values: Values) -> None:
        pass

    def write(self, values: Values) -> None:
        # Format 1 has the state and the last action apart, and no walk of the noise.
        parts = [values[name] for name in ("rows", "state", "actions") if name in values]
        rows, width = np.hstack(parts or [np.zeros((0, 0))]), self._owner.rows.shape[1]
        self._owner.keep(np.pad(rows, [(0, 0), (0, width - rows.shape[1])]).astype(np.float32))


def along_episode(
    network: RecurrentEncoder,
    choose: Callable[[np.ndarray, Session | None], np.ndarray] | None,
    observations: np.ndarray,
    actions: np.ndarray | None,
    sess: Session | None,
) -> np.ndarray:
    """The features [T, F] of one episode from its start. Without `actions`, `choose` takes them."""
    if actions is not None:
        check_an_action_each(actions, observations)
    state = np.zeros((1, network.state_size))
    earlier, features = np.zeros((1, network.action_size)), []
    for step, observation in enumerate(observations):
        latest, state = network.bare_step(observation[None], earlier, state, sess=sess)
        features.append(latest)
        if actions is not None and network.sees_actions:
            earlier = network.scaled(np.reshape(actions[step], (1, -1)))
        elif choose is not None:
            earlier = network.scaled(choose(latest, sess).reshape(1, -1))
    return np.concatenate(features)
