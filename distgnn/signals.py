"""Ctrl-C and SIGTERM, held back until the work has saved itself."""

import signal
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from distgnn.errors import Stopped


@contextmanager
def deferred_signals(stop: threading.Event) -> Iterator[None]:
    """The first signal sets `stop`, and takes effect afterwards. A second takes effect at once."""
    if threading.current_thread() is not threading.main_thread():
        yield
        return
    handlers = {number: signal.getsignal(number) for number in (signal.SIGINT, signal.SIGTERM)}
    usual: dict[int, Any] = {n: h for n, h in handlers.items() if h not in (None, signal.SIG_IGN)}
    received: list[int] = []

    def restore() -> None:
        for number, handler in usual.items():
            signal.signal(number, handler)

    def defer(number: int, _: object) -> None:
        received.append(number)
        restore()
        stop.set()

    for number in usual:
        signal.signal(number, defer)
    try:
        yield
    except Stopped:
        if received:
            signal.raise_signal(received[0])
        raise
    finally:
        restore()
    if received:
        signal.raise_signal(received[0])
