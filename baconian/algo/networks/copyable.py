"""What policies and value functions offer, whether or not they have a network."""

from typing import Any, Self

from baconian.common.state import check_copies
from baconian.core.blueprint import Rebuildable


class Copyable:
    """A mixin for an object whose values, if it has any, are its `parameters`."""

    parameters: Any

    def init(self) -> None:
        if self.parameters is not None:
            self.parameters.init()

    def copy_from(self, obj: Any) -> bool:
        check_copies(obj, self)
        if self.parameters is not None:
            self.parameters.copy_from(obj.parameters)
        return True

    def make_copy(self, **kwargs: Any) -> Self:
        """Another of the same form. `kwargs` replace arguments of its constructor."""
        if not isinstance(self, Rebuildable):
            raise NotImplementedError(f"{type(self).__name__} needs a make_copy of its own.")
        return type(self)(**self.constructor_arguments() | kwargs)
