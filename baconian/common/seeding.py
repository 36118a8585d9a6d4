"""Named, independent random streams from one seed."""

import functools
import hashlib
import secrets

import numpy as np

from baconian.common.checks import whole_number
from baconian.common.state import Attributes, Parts, Role, Stateful

_INT32_RANGE = 2**31
_KEYS_IN_A_BLOCK = 256


def resolve_seed(seed: int | None) -> int:
    """`seed` as a checked int, or a new one from the operating system if it is None."""
    return secrets.randbits(31) if seed is None else whole_number("seed", seed, minimum=0)


def derive_seed(seed: int, *names: str | int) -> int:
    """A 63-bit seed for the stream that `names` identify. Near seeds give unrelated streams."""
    digest = hashlib.sha256("/".join(map(str, (seed, *names))).encode()).digest()
    return int.from_bytes(digest[:8], "big") >> 1


class KeyStream(Stateful):
    """Keys for TensorFlow's stateless random ops. Its whole state is a seed and a counter."""

    def __init__(self, seed: int) -> None:
        self.restart(seed)

    def restart(self, seed: int) -> None:
        self._seed = seed
        self._count = 0

    def next_key(self) -> np.ndarray:
        self._count += 1
        block, place = divmod(self._count, _KEYS_IN_A_BLOCK)
        return _block_of_keys(self._seed, block)[place]

    def next_keys(self, count: int) -> np.ndarray:
        """[count, 2]: what that many calls of `next_key` would give."""
        self._count += count
        return keys_at(self._seed, self._count - count + 1, count)

    def declare_state(self) -> Parts:
        return {"position": Attributes(self, Role.PROGRESS, "_seed", "_count")}


def keys_at(seed: int, first: int, count: int) -> np.ndarray:
    """[count, 2]: the keys of the stream `seed`, from the one numbered `first`."""
    # Starting the counter at the seed's high bits puts all 62 bits of it to use.
    high, low = divmod(seed, _INT32_RANGE)
    counts = high + first + np.arange(count)
    return np.stack([np.full_like(counts, low), counts % _INT32_RANGE], axis=1).astype(np.int32)


@functools.lru_cache(maxsize=64)
def _block_of_keys(seed: int, block: int) -> np.ndarray:
    keys = keys_at(seed, block * _KEYS_IN_A_BLOCK, _KEYS_IN_A_BLOCK)
    keys.flags.writeable = False
    return keys


class RandomStream(Stateful):
    """A NumPy generator, as `rng`, whose position is saved."""

    def __init__(self, seed: int) -> None:
        self.restart(seed)

    def restart(self, seed: int) -> None:
        self.rng = np.random.default_rng(seed)

    def declare_state(self) -> Parts:
        return {"position": Attributes(self.rng.bit_generator, Role.PROGRESS, "state")}


class Seeded(Stateful):
    """A mixin that gives `rng`. Until `seed` is called, it follows `np.random.seed`."""

    @property
    def rng(self) -> np.random.Generator:
        return self._stream.rng

    def seed(self, seed: int) -> None:
        self._stream = RandomStream(whole_number("seed", seed, minimum=0))

    def declare_state(self) -> Parts:
        return {**super().declare_state(), "draws": self._stream}

    @functools.cached_property
    def _stream(self) -> RandomStream:
        return RandomStream(int(np.random.randint(_INT32_RANGE)))
