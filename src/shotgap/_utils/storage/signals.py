"""Letting `finally` blocks run when the process is told to end."""

import signal
import threading
from collections.abc import Iterator
from contextlib import contextmanager

_ENDING = [getattr(signal, name) for name in ("SIGTERM", "SIGHUP") if hasattr(signal, name)]  # Windows has no SIGHUP


@contextmanager
def unwinding_when_terminated() -> Iterator[None]:
    """The block cleans up after itself, and the signal then ends the process as it would have.

    A signal that the host program handles or ignores is left to it.
    """
    is_main = threading.current_thread() is threading.main_thread()
    fatal = [number for number in _ENDING if is_main and signal.getsignal(number) == signal.SIG_DFL]
    received = []

    def unwind(number: int, _: object) -> None:
        received.append(number)
        raise SystemExit(128 + number)

    for number in fatal:
        signal.signal(number, unwind)
    try:
        yield
    finally:
        for number in fatal:
            if signal.getsignal(number) is unwind:
                signal.signal(number, signal.SIG_DFL)
        if received:
            signal.raise_signal(received[0])
