"""Timing a worker's collectives, without communicating or synchronising with a GPU."""

import time
from collections import deque
from collections.abc import Iterator, Sequence
from contextlib import contextmanager

import numpy as np

_MAX_RECORDED = 1 << 14
# Global, since an autograd function's backward has no communicator to find it through.
_running: "Clock | None" = None


class Clock:
    """A worker's elapsed seconds, and how many of them it was blocked in collectives."""

    def __init__(self) -> None:
        self.elapsed = self.blocked = 0.0
        self.stops: deque[float] = deque(maxlen=_MAX_RECORDED)
        """The seconds in each of the latest collectives."""

    @contextmanager
    def running(self) -> Iterator[None]:
        global _running
        _running, started = self, time.perf_counter()
        try:
            yield
        finally:
            _running = None
            self.elapsed += time.perf_counter() - started


@contextmanager
def blocked() -> Iterator[None]:
    """Count the body as one collective, if a clock is running."""
    started = time.perf_counter()
    yield
    if _running:
        seconds = time.perf_counter() - started
        _running.blocked += seconds
        _running.stops.append(seconds)


def divide(clocks: Sequence[Clock]) -> list[dict[str, float]]:
    """Split each worker's time into compute, exchange and waiting.

    All make the same collectives in the same order, and the last to reach one waits for nobody.
    So the shortest time in a collective is the exchange itself, and anything more is waiting.
    """
    stops = np.array([clock.stops for clock in clocks])
    shortest, parts = stops.min(0).sum(), []
    for clock, own in zip(clocks, stops.sum(1), strict=True):
        exchange = clock.blocked * float(shortest / own) if own else 0.0
        compute, waiting = clock.elapsed - clock.blocked, clock.blocked - exchange
        parts.append({"compute": compute, "exchange": exchange, "waiting": waiting})
    return parts
