"""Seeded resets of an Atari game that do not load its ROM again."""

from typing import Any

import numpy as np

_ROOMY_SEED = 8536  # The text of its generator is longer than that of nearly any other seed.


class QuickLoader:
    """Stands in for the `load_game` of ALE's `env`, and leaves the emulator just as that would.

    Loading takes over ten times as long as the rest of a reset. It always leads to one state, but
    for the generator of sticky actions, whose words a saved state holds as text.
    """

    def __init__(self, env: Any) -> None:
        self._ale, self._load = env.ale, type(env).load_game.__get__(env)
        self._generator = np.random.RandomState()
        self._around: tuple[bytes, ...] = ()

    def __call__(self) -> None:
        seed = self._ale.getInt("random_seed")
        self._around = self._around or self._split_state(seed)
        (before, room, after), words = self._around, self._words_of(seed)
        if len(words) > len(room):  # or this build of ALE writes its generator in another way
            self._load()
        else:
            self._ale.restoreState(self._state_class(before + words.rjust(len(room)) + after))

    def _split_state(self, seed: int) -> tuple[bytes, ...]:
        self._ale.setInt("random_seed", _ROOMY_SEED)
        self._load()
        self._ale.setInt("random_seed", seed)
        state = self._ale.cloneState(include_rng=True)
        self._state_class = type(state)
        return state.serialize().partition(self._words_of(_ROOMY_SEED))

    def _words_of(self, seed: int) -> bytes:
        """NumPy's older generator is the Mersenne Twister too, and is seeded alike."""
        self._generator.seed(seed % 2**32)
        state: Any = self._generator.get_state()
        return " ".join(map(str, state[1].tolist())).encode()


def with_quick_resets(env: Any) -> Any:
    """`env`, which has just been made, and which nobody else holds."""
    core = env.unwrapped
    if f"{type(core).__module__}:{type(core).__name__}" == "ale_py.env:AtariEnv":
        core.load_game = QuickLoader(core)
    return env
