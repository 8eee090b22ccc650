"""Limits on how many rows are processed at once.

Memory is estimated on a miniature of the graph. The limits shrink with it, so that it is cut into
chunks as the real graph is.
"""

from collections.abc import Callable, Iterator
from contextlib import contextmanager

from torch import Tensor

_shrink: Callable[[int], int] | None = None


def row_limit(rows: int) -> int:
    """Return the limit that is in force for `rows`: that number, unless shrunk, and at least 1."""
    return max(1, _shrink(rows) if _shrink else rows)


def map_chunks(
    function: Callable[[Tensor], list[Tensor]], rows: Tensor, limit: int
) -> list[Tensor]:
    """Return function(rows), computed for at most `limit` rows at a time.

    Small results that stayed between the large temporaries would keep malloc from reusing those,
    so each is copied into its place at once.
    """
    results: list[Tensor] = []
    start = 0
    for chunk in rows.split(row_limit(limit)):
        parts = function(chunk)
        results = results or [part.new_empty(len(rows), *part.shape[1:]) for part in parts]
        for result, part in zip(results, parts, strict=True):
            result[start : start + len(chunk)] = part
        start += len(chunk)
    return results


@contextmanager
def shrunk_limits(shrink: Callable[[int], int]) -> Iterator[None]:
    """Pass every limit through `shrink`."""
    global _shrink
    before, _shrink = _shrink, shrink
    try:
        yield
    finally:
        _shrink = before
