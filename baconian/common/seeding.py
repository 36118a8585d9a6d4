"""Named, independent random streams from one seed."""

import hashlib
import secrets

import numpy as np

from baconian.common.checks import whole_number
from baconian.common.state import Attributes, Parts, Role, Stateful


def resolve_seed(seed: int | None) -> int:
    """`seed` as a checked int, or a new one from the operating system if it is None."""
    return secrets.randbits(31) if seed is None else whole_number("seed", seed, minimum=0)


def derive_seed(seed: int, *names: str | int) -> int:
    """A 63-bit seed for the stream that `names` identify. Near seeds give unrelated streams."""
    digest = hashlib.sha256("/".join(map(str, (seed, *names))).encode()).digest()
    return int.from_bytes(digest[:8], "big") >> 1


class KeyStream(Stateful):
    """Keys for TensorFlow's stateless random ops. Its whole state is a seed and a counter."""

    _INT32_RANGE = 2**31

    def __init__(self, seed: int) -> None:
        self.restart(seed)

    def restart(self, seed: int) -> None:
        self._seed = seed
        self._count = 0

    def next_key(self) -> np.ndarray:
        self._count += 1
        # Starting the counter at the seed's high bits puts all 62 bits of it to use.
        high, low = divmod(self._seed, self._INT32_RANGE)
        return np.array((low, (high + self._count) % self._INT32_RANGE), np.int32)

    def declare_state(self) -> Parts:
        return {"position": Attributes(self, Role.PROGRESS, "_seed", "_count")}
