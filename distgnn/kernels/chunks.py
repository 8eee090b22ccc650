"""Limits on how many rows are processed at once.

Memory is estimated on a miniature of the graph. The limits shrink with it, so that it is cut into
chunks as the real graph is.
"""

from collections.abc import Callable, Iterator
from contextlib import contextmanager

_shrink: Callable[[int], int] | None = None


def row_limit(rows: int) -> int:
    """Return the limit that is in force for `rows`: that number, unless shrunk, and at least 1."""
    return max(1, _shrink(rows) if _shrink else rows)


@contextmanager
def shrunk_limits(shrink: Callable[[int], int]) -> Iterator[None]:
    """Pass every limit through `shrink`."""
    global _shrink
    before, _shrink = _shrink, shrink
    try:
        yield
    finally:
        _shrink = before
