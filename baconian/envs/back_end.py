"""What a vector asks of the environments behind it."""

import numpy as np

from baconian.envs.episodes import Episodes
from baconian.envs.outcomes import Outcomes, Shown


class BackEnd:
    """Steps a batch of environments whose running `episodes` the vector keeps."""

    has_time_limit = False
    has_copies = False
    """Whether some are copies of the user's object."""

    def __init__(self, episodes: Episodes) -> None:
        self.episodes = episodes

    def refresh(self) -> None:
        """Comes before each sample."""

    def catch_up(self) -> None:
        """Brings back those that are `astray`, or else gives their episodes up."""
        raise NotImplementedError

    def begin(self) -> tuple[list[int], Shown] | None:
        """Begins episodes in those that are `due` and can. The others sit out the next step."""
        raise NotImplementedError

    def step(self, actions: np.ndarray) -> Outcomes:
        raise NotImplementedError

    def would_interrupt(self, guest: "BackEnd", most_steps: int) -> bool:
        """Whether `guest` should wait for an episode to end. One of `most_steps` may never."""
        return False

    def note_how_it_stands(self) -> None:
        """Comes before the user's own code runs, which may change or step their environment."""

    def heed_changes(self) -> bool:
        """Comes after it. Gives whether the environment had been in the user's hands."""
        return False
