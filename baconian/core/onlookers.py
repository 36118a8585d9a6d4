"""Who is calling an agent: its training, or somebody who must leave that as it is."""

import contextlib
import enum
import threading
from collections.abc import Iterator


class Asker(enum.Enum):
    """An environment may ask too, as an opponent in self-play, and so may a thread at any time."""

    TRAINING = "training"
    TESTING = "testing"
    TRAINING_ENV = "training_env"
    TESTING_ENV = "testing_env"
    OTHER_THREAD = "testing_thread"


class Threads(list[int]):
    """A context that lists the threads that are inside it."""

    def __enter__(self) -> None:
        self.append(threading.get_ident())

    def __exit__(self, *exc_info: object) -> None:
        self.remove(threading.get_ident())


class Onlookers:
    """The threads that only look: for them, the objects that share this are testing."""

    def __init__(self) -> None:
        self.looking, self.evaluating = Threads(), Threads()
        self.in_training_env, self.in_testing_env = Threads(), Threads()
        self._trainer: int | None = None

    @contextlib.contextmanager
    def all_other_threads(self) -> Iterator[None]:
        """Within the block this thread trains, and any other only looks."""
        earlier, self._trainer = self._trainer, threading.get_ident()
        try:
            yield
        finally:
            self._trainer = earlier

    def asker(self) -> Asker | None:
        """As whom this thread looks, if it does."""
        thread = threading.get_ident()
        if thread in self.in_testing_env:
            return Asker.TESTING_ENV
        if thread in self.evaluating:
            return Asker.TESTING
        if thread in self.in_training_env:
            return Asker.TRAINING_ENV
        if self._trainer not in (None, thread):
            return Asker.OTHER_THREAD
        return Asker.TESTING if thread in self.looking else None
