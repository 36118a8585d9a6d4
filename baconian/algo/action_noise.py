"""The exploration of a deterministic actor, as the settings describe it."""

from collections.abc import Sequence

import numpy as np

from baconian.algo.algo import Algo
from baconian.common.noise import ActionNoise, NormalActionNoise, OrnsteinUhlenbeckActionNoise
from baconian.common.seeding import derive_seed
from baconian.common.spaces import Box
from baconian.common.state import Parts, Stateful


class ActorNoise(Stateful):
    """Tests of `algo` have noise of their own, so they never change what training does."""

    def __init__(self, algo: Algo, box: Box, kind: str) -> None:
        self._algo, self._box = algo, box
        _, self._half_width = box.centre_and_half_width

        def new_noise(stream: str) -> ActionNoise:
            noise = OrnsteinUhlenbeckActionNoise(0.0, 1.0) if kind == "ou" else NormalActionNoise()
            noise.seed(algo.workspace.scope.seed_for("noise", stream, algo.name))
            return noise

        self._training, self._testing = map(new_noise, ("training", "testing"))

    def actions_from(self, rows: np.ndarray, explores: bool) -> np.ndarray:
        """Packed actions inside the space, from the actor's flat ones."""
        if explores and (size := self._algo._setting("action_noise")):
            rows = rows + size * self._half_width * self._noise(rows.shape)
        return self._box.clip_rows(rows)

    def reset(self, env_indices: Sequence[int] | None) -> None:
        self._noise.reset(env_indices)

    def seed_testing(self, seed: int) -> None:
        self._testing.seed(derive_seed(seed, "noise in tests"))

    def declare_state(self) -> Parts:
        return {"training_noise": self._training, "testing_noise": self._testing}

    @property
    def _noise(self) -> ActionNoise:
        return self._testing if self._algo.is_testing else self._training
