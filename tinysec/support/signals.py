"""Clean up on SIGTERM and SIGHUP, as Python does on Ctrl-C."""

import signal
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager


@contextmanager
def unwinding() -> Iterator[None]:
    """Turn both into ``SystemExit``, so that ``finally`` blocks run. A caller's handlers stay."""
    taken = []
    if sys.platform != "win32" and threading.current_thread() is threading.main_thread():
        fatal = (signal.SIGTERM, signal.SIGHUP)
        taken = [number for number in fatal if signal.getsignal(number) == signal.SIG_DFL]
    for number in taken:
        signal.signal(number, _exit)
    try:
        yield
    finally:
        for number in taken:
            signal.signal(number, signal.SIG_DFL)


def _exit(number: int, _frame: object) -> None:
    # `timeout` signals twice, and the second must not cut the cleaning short.
    if not isinstance(sys.exception(), SystemExit):
        sys.exit(128 + number)
