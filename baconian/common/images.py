"""Which parts of an observation are images, and how their axes are laid out."""

import math
from typing import NamedTuple

import numpy as np

from baconian.common.spaces import Box, Space

_SHORTEST_SIDE = 5  # Below this, bytes are more likely a stack of vectors than a picture.


class ImageForm(NamedTuple):
    """Any image's axes, as four: grey or colour, channels first or last, stacked or not."""

    leading: int
    """The frames of a stack, times the channels if they come first."""
    height: int
    width: int
    trailing: int
    """The channels, if they come last."""

    @property
    def channels(self) -> int:
        return self.leading * self.trailing


def image_form(space: Space) -> ImageForm | None:
    """The form of a uint8 `Box` of two to four axes. Any other space is no image."""
    if not (isinstance(space, Box) and space.item_dtype == np.uint8 and 2 <= len(space.shape) <= 4):
        return None
    has_trailing = len(space.shape) > 2 and _ends_in_channels(*space.shape[-3:])
    *leading, height, width, trailing = space.shape if has_trailing else (*space.shape, 1)
    form = ImageForm(math.prod(leading), height, width, trailing)
    return form if min(height, width) >= _SHORTEST_SIDE else None


def has_images(space: Space) -> bool:
    return any(map(image_form, space.leaves))


def _ends_in_channels(first: int, middle: int, last: int) -> bool:
    """Two equal neighbours are the sides. Failing that, the shorter end is the channels."""
    if min(first, last) >= _SHORTEST_SIDE and middle in (first, last):
        return middle == first
    return last <= first
