"""Putting off Ctrl-C, SIGTERM and SIGHUP until the run has saved itself."""

import signal
import threading
import time
from typing import Any, Self

STOP_SIGNALS = [each for each in signal.Signals if each.name in ("SIGINT", "SIGTERM", "SIGHUP")]
_SECONDS_OF_ECHO = 1  # A launcher may pass on a signal that the whole group has had already.


class DeferredStop:
    """Notes a stop signal, and delivers it on leaving. A second one acts at once."""

    def __init__(self) -> None:
        self._received: int | None = None
        self._previous: dict[int, Any] = {}

    @property
    def is_asked(self) -> bool:
        return self._received is not None

    def __enter__(self) -> Self:
        if threading.current_thread() is threading.main_thread():  # Only it may set handlers.
            for number in STOP_SIGNALS:
                if signal.getsignal(number) not in (signal.SIG_IGN, None):
                    self._previous[number] = signal.signal(number, self._note)
        return self

    def __exit__(self, error_type: type[BaseException] | None, *_: object) -> None:
        self._restore_handlers()
        if self._received is not None and error_type is None:
            signal.raise_signal(self._received)

    def _note(self, number: int, frame: object) -> None:
        if self._received is None:
            self._received, self._received_at = number, time.monotonic()
        elif time.monotonic() - self._received_at > _SECONDS_OF_ECHO:
            self._restore_handlers()
            signal.raise_signal(number)

    def _restore_handlers(self) -> None:
        for number, handler in self._previous.items():
            signal.signal(number, handler)
