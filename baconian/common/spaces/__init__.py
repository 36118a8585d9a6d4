"""Gymnasium's spaces, extended with batching and flattening.

Every space has a packed form, in which one item is one NumPy value of `item_shape` and
`item_dtype`. Dict and Tuple items pack into structured arrays, so a batch from any space is a
single array and each part keeps its own dtype.
"""

from baconian.common.spaces.base import Space
from baconian.common.spaces.box import Box
from baconian.common.spaces.composite import Dict, Tuple, from_gymnasium
from baconian.common.spaces.discrete import Discrete, MultiBinary, MultiDiscrete

__all__ = [
    "Box",
    "Dict",
    "Discrete",
    "MultiBinary",
    "MultiDiscrete",
    "Space",
    "Tuple",
    "from_gymnasium",
]
