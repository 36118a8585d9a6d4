"""Classes of which a process has one object."""

from typing import Any, ClassVar, Self


class Singleton:
    """Each call of the class gives the same object, which `_start` sets up on the first."""

    _instance: ClassVar[Any] = None

    def __new__(cls) -> Self:
        if vars(cls).get("_instance") is None:
            cls._instance = super().__new__(cls)
            cls._instance._start()
        return cls._instance

    def _start(self) -> None:
        raise NotImplementedError
