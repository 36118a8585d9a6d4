"""What stands between a network and the task, so that it can be asked in the task's own terms."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from baconian.algo.networks.observation_input import ObservationInput
from baconian.common.spaces import Space
from baconian.tf.workspace import Session

Stage = Callable[[np.ndarray, Session | None], np.ndarray]
Recall = Callable[[np.ndarray, np.ndarray | None, Session | None], np.ndarray]
"""A memory's features along one episode, from its rows and, if they are known, its actions."""


@dataclass(frozen=True)
class Viewpoint:
    """Observations of `space` pass `scaling`, `encode` and `recall`, and outputs `unnormalise`.

    An algorithm gives one to each of its networks. A network on its own has none of the stages.
    """

    space: Space
    scaling: ObservationInput | None = None
    encode: Stage | None = None
    recall: Recall | None = None
    unnormalise: Stage | None = None
    chosen_session: Callable[[], Session | None] | None = None
    reward_unit: Callable[[], float] | None = None

    def session(self, given: Session | None) -> Session | None:
        return given or (self.chosen_session() if self.chosen_session else None)

    def inputs(
        self, states: np.ndarray, sess: Session | None, actions: np.ndarray | None = None
    ) -> np.ndarray:
        """What the network takes, from flat observations as the environment gave them."""
        rows = states if self.scaling is None else self.scaling.of_rows(np.asarray(states))
        rows = rows if self.encode is None else self.encode(rows, sess)
        return rows if self.recall is None else self.recall(rows, actions, sess)

    def values(self, outputs: np.ndarray, sess: Session | None) -> np.ndarray:
        values = outputs if self.unnormalise is None else self.unnormalise(outputs, sess)
        return values if self.reward_unit is None else values * self.reward_unit()
