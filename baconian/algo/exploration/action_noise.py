"""The exploration of a deterministic actor, as the settings describe it."""

from collections.abc import Sequence

import numpy as np

from baconian.algo.algo import Algo
from baconian.common.noise import ActionNoise, NormalActionNoise, OrnsteinUhlenbeckActionNoise
from baconian.common.seeding import derive_seed
from baconian.common.spaces import Box
from baconian.common.state import Parts, Stateful
from baconian.core.per_asker import StreamPerAsker


class ActorNoise(Stateful):
    """Tests of `algo` have noise of their own, so they never change what training does."""

    def __init__(self, algo: Algo, box: Box, kind: str) -> None:
        self._algo, self._box = algo, box
        _, self._half_width = box.centre_and_half_width

        def new_noise(seed: int) -> ActionNoise:
            noise = OrnsteinUhlenbeckActionNoise(0.0, 1.0) if kind == "ou" else NormalActionNoise()
            noise.seed(seed)
            return noise

        seed_for = algo.workspace.scope.seed_for
        seeds = (seed_for("noise", stream, algo.name) for stream in ("training", "testing"))
        self._noises = StreamPerAsker(algo, new_noise, *seeds)

    def actions_from(self, rows: np.ndarray, explores: bool) -> np.ndarray:
        """Packed actions inside the space, from the actor's flat ones."""
        if explores and (size := self._algo._setting("action_noise")):
            rows = rows + size * self._half_width * self._noises.present(rows.shape)
        return self._box.clip_rows(rows)

    def reset(self, env_indices: Sequence[int] | None) -> None:
        self._noises.present.reset(env_indices)

    def seed_testing(self, seed: int) -> None:
        self._noises.seed_testing(derive_seed(seed, "noise in tests"))

    def declare_state(self) -> Parts:
        return self._noises.declared_as("noise")
