"""Threads that share an agent take turns, since evaluating and saving need it to stand still."""

import contextlib
import threading
from collections.abc import Iterator


class Turns:
    """One thread at a time, in the order in which they ask, so that none starves another."""

    def __init__(self) -> None:
        self._queue: list[int] = []
        self._has_moved = threading.Condition()
        self._is_held = False

    @contextlib.contextmanager
    def taken(self) -> Iterator[None]:
        if threading.get_ident() in self._queue:
            yield
            return
        try:
            self._join()
            yield
        finally:
            self._leave()

    @contextlib.contextmanager
    def given_up(self) -> Iterator[None]:
        """For the thread whose turn it is. The others may have theirs during the block."""
        self._leave()
        try:
            yield
        finally:
            self._join()

    @contextlib.contextmanager
    def held(self) -> Iterator[None]:
        """Nobody is given way to in the block, which should end once a turn `is_wanted`."""
        self._is_held = True
        try:
            yield
        finally:
            self._is_held = False

    @property
    def is_wanted(self) -> bool:
        return len(self._queue) > 1

    def give_way(self) -> None:
        """Lets those that are waiting go first."""
        if not self._is_held and self.is_wanted:
            self._leave()
            self._join()

    def _join(self) -> None:
        thread = threading.get_ident()
        with self._has_moved:
            self._queue.append(thread)
            self._has_moved.wait_for(lambda: self._queue[0] == thread)

    def _leave(self) -> None:
        with self._has_moved:
            self._queue.remove(threading.get_ident())
            self._has_moved.notify_all()
