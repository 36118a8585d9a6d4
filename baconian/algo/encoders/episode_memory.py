"""What a recurrent actor remembers between calls. B is the number of environments."""

from collections.abc import Callable, Sequence

import numpy as np

from baconian.algo.encoders import RecurrentEncoder
from baconian.common.error import ShapeNotCompatibleError
from baconian.common.state import GrowingArrays, Parts, Role, Stateful
from baconian.tf.workspace import Session


class EpisodeMemory(Stateful):
    """The state of `network` and the last action, in each environment. Another B starts afresh."""

    _state: np.ndarray

    def __init__(self, network: RecurrentEncoder) -> None:
        self._network = network
        self._begin(0)

    def recall(self, count: int) -> np.ndarray:
        """Both as one row for each of `count` environments."""
        if count != len(self._state):
            self._begin(count)
        return np.concatenate([self._state, self._actions], axis=1)

    def keep(self, memory: np.ndarray) -> None:
        self._state, self._actions = np.split(memory.copy(), [self._network.state_size], axis=1)

    def note_actions(self, actions: np.ndarray) -> None:
        self._actions = self._network.scaled(actions.reshape(len(actions), -1)).astype(np.float32)

    def forget(self, env_indices: Sequence[int] | None = None) -> None:
        if env_indices is None or max(env_indices, default=0) >= len(self._state):
            self._begin(0)
        else:
            self._state[list(env_indices)] = self._actions[list(env_indices)] = 0

    def declare_state(self) -> Parts:
        return {"episodes": GrowingArrays(self, Role.BULK, "_state", "_actions")}

    def _begin(self, count: int) -> None:
        self._state = np.zeros((count, self._network.state_size), np.float32)
        self._actions = np.zeros((count, self._network.env_spec.flat_action_dim), np.float32)


def along_episode(
    network: RecurrentEncoder,
    choose: Callable[[np.ndarray, Session | None], np.ndarray] | None,
    observations: np.ndarray,
    actions: np.ndarray | None,
    sess: Session | None,
) -> np.ndarray:
    """The features [T, F] of one episode from its start. Without `actions`, `choose` takes them."""
    if actions is not None and len(actions) != len(observations):
        raise ShapeNotCompatibleError(
            f"There are {len(actions)} actions for {len(observations)} observations."
        )
    state = np.zeros((1, network.state_size))
    earlier, features = np.zeros((1, network.env_spec.flat_action_dim)), []
    for step, observation in enumerate(observations):
        latest, state = network.bare_step(observation[None], earlier, state, sess=sess)
        features.append(latest)
        if actions is not None:
            earlier = network.scaled(np.reshape(actions[step], (1, -1)))
        elif choose is not None:
            earlier = network.scaled(choose(latest, sess).reshape(1, -1))
    return np.concatenate(features)
