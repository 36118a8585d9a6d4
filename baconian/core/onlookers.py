"""Who is calling an agent: its training, or somebody who must leave that as it is."""

import contextlib
import enum
from collections.abc import Iterator
from threading import get_ident


class Asker(enum.StrEnum):
    """An environment may ask too, as an opponent in self-play, and so may a thread at any time."""

    TRAINING = "training"
    TESTING = "testing"
    TRAINING_ENV = "training_env"
    TESTING_ENV = "testing_env"
    OTHER_THREAD = "testing_thread"


class Onlookers:
    """The threads that only look: for them, the objects that share this are testing."""

    def __init__(self) -> None:
        self._by_thread: dict[int, Asker | None] = {}
        self._others: Asker | None = None

    def asker(self) -> Asker | None:
        """As whom this thread looks, if it does."""
        return self._by_thread.get(get_ident(), self._others)

    def looking_as(self, asker: Asker | None) -> "Look":
        return Look(self._by_thread, asker)

    @contextlib.contextmanager
    def all_other_threads(self) -> Iterator[None]:
        """Within the block this thread trains, and any other only looks."""
        with self.looking_as(self.asker()):
            earlier, self._others = self._others, Asker.OTHER_THREAD
            try:
                yield
            finally:
                self._others = earlier


class Look:
    """A context for one thread, which may enter it many times in turn."""

    def __init__(self, by_thread: dict[int, Asker | None], asker: Asker | None) -> None:
        self._by_thread, self._asker, self._thread = by_thread, asker, get_ident()
        self._was_listed, self._earlier = self._thread in by_thread, by_thread.get(self._thread)

    def __enter__(self) -> None:
        self._by_thread[self._thread] = self._asker

    def __exit__(self, *exc_info: object) -> None:
        if self._was_listed:
            self._by_thread[self._thread] = self._earlier
        else:
            del self._by_thread[self._thread]
