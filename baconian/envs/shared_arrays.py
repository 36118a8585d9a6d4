"""A step's actions and outcomes, in memory that worker processes share."""

import math
from multiprocessing.context import SpawnContext
from typing import Any

import numpy as np

from baconian.envs.outcomes import Reader


class SharedArrays:
    """Named as in `Outcomes`, with `actions` too. A process can be given it only as it starts."""

    def __init__(self, context: SpawnContext, reader: Reader, count: int) -> None:
        spec = reader.env_spec
        forms: dict[str, tuple[Any, tuple[int, ...]]] = {
            "actions": (spec.action_space.item_dtype, spec.action_space.item_shape),
            "observations": (spec.obs_space.item_dtype, spec.obs_space.item_shape),
            "rewards": (float, ()),
            "done": (bool, ()),
            "truncated": (bool, ()),
            **({"masks": (bool, (spec.mask_size,))} if spec.has_masks else {}),
            **({"terms": (float, (len(reader.summed),))} if reader.summed else {}),
        }
        self._forms = {name: (np.dtype(kind), (count, *row)) for name, (kind, row) in forms.items()}
        self._memory = {
            name: context.RawArray("b", dtype.itemsize * math.prod(shape))
            for name, (dtype, shape) in self._forms.items()
        }

    def views(self, rows: slice = slice(None)) -> dict[str, np.ndarray]:
        return {
            name: np.ndarray(shape, dtype, self._memory[name])[rows]
            for name, (dtype, shape) in self._forms.items()
        }
