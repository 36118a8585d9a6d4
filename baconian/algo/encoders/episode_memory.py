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

    def observe(self, observations: np.ndarray, sess: Session | None) -> np.ndarray:
        """Takes in the next flat observations, and gives the features [B, F] of the episodes."""
        if len(observations) != len(self._state):
            self._begin(len(observations))
        features, state = self._network._step(observations, self._actions, self._state, sess=sess)
        self._state = state.copy()  # `forget` writes to it.
        return features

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
    episode, features = EpisodeMemory(network), []
    for step, observation in enumerate(observations):
        features.append(episode.observe(observation[None], sess))
        if actions is not None:
            episode.note_actions(np.reshape(actions[step], (1, -1)))
        elif choose is not None:
            episode.note_actions(choose(features[-1], sess))
    return np.concatenate(features)
