"""The info of a whole batch of environments, read one environment at a time."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from baconian.envs.outcomes import Info


class BatchInfo(Sequence[Info]):
    """In `batch` each key has a value for all `count`, and `_key` may say which of those hold.

    The infos in `replaced`, by index, take the place of those.
    """

    def __init__(self, batch: Info, count: int) -> None:
        self.batch, self._count = batch, count
        self.replaced: dict[int, Info] = {}

    def __len__(self) -> int:
        return self._count

    def __getitem__(self, index: Any) -> Any:
        if index >= self._count:
            raise IndexError(index)
        if index in self.replaced:
            return self.replaced[index]
        info = {}
        for key, values in self.batch.items():
            is_flag = str(key).startswith("_") and key[1:] in self.batch
            if is_flag or not self.batch.get(f"_{key}", {index: True})[index]:
                continue
            if isinstance(values, Mapping):
                info[key] = BatchInfo(values, self._count)[index]
            elif _length_of(values) == self._count:
                info[key] = values[index]
        return info


def _length_of(values: Any) -> int | None:
    has_rows = isinstance(values, list | tuple) or (isinstance(values, np.ndarray) and values.ndim)
    return len(values) if has_rows else None
