"""How long a worker stands in collectives. The clock sends nothing, and never waits for a GPU."""

import time
from collections import deque
from collections.abc import Iterator, Sequence
from contextlib import contextmanager

import numpy as np

_REMEMBERED = 1 << 14
# One for the process, since an autograd function's backward knows no communicator.
_running: "Clock | None" = None


class Clock:
    def __init__(self) -> None:
        self.elapsed = self.blocked = 0.0
        self.stops: deque[float] = deque(maxlen=_REMEMBERED)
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
    started = time.perf_counter()
    yield
    if _running:
        seconds = time.perf_counter() - started
        _running.blocked += seconds
        _running.stops.append(seconds)


def divide(clocks: Sequence[Clock]) -> list[dict[str, float]]:
    """Each worker's seconds of compute, exchange and waiting.

    All make the same collectives in the same order, and the last to reach one waits for nobody.
    So the shortest stay in it is the exchange itself, and the rest of any other stay is waiting.
    """
    stops = np.array([clock.stops for clock in clocks])
    shortest, parts = stops.min(0).sum(), []
    for clock, own in zip(clocks, stops.sum(1), strict=True):
        exchange = clock.blocked * float(shortest / own) if own else 0.0
        compute, waiting = clock.elapsed - clock.blocked, clock.blocked - exchange
        parts.append({"compute": compute, "exchange": exchange, "waiting": waiting})
    return parts
