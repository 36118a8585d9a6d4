"""Putting off Ctrl-C and SIGTERM until the run has saved itself."""

import signal
import threading
from typing import Any, Self


class DeferredStop:
    """Notes a stop signal in `received`, and delivers it on leaving. A second one acts at once."""

    def __init__(self) -> None:
        self.received: int | None = None
        self._previous: dict[int, Any] = {}

    def __enter__(self) -> Self:
        if threading.current_thread() is threading.main_thread():  # Only it may set handlers.
            for number in (signal.SIGINT, signal.SIGTERM):
                if signal.getsignal(number) not in (signal.SIG_IGN, None):
                    self._previous[number] = signal.signal(number, self._note)
        return self

    def __exit__(self, error_type: type[BaseException] | None, *_: object) -> None:
        self._restore_handlers()
        if self.received is not None and error_type is None:
            signal.raise_signal(self.received)

    def _note(self, number: int, frame: object) -> None:
        self.received = number
        self._restore_handlers()

    def _restore_handlers(self) -> None:
        for number, handler in self._previous.items():
            signal.signal(number, handler)
