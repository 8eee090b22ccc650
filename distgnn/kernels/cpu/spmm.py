"""Sparse times dense, and moving whole rows."""

from typing import Any

from distgnn.kernels.cpu import simd
from distgnn.kernels.cpu.compile import Array, Loop, inline, parallel, prange

# How many edges ahead a neighbour's row is requested from memory.
_LOOKAHEAD = 8


def _tile(lanes: int) -> Loop:
    """The sum over one row's edges for `lanes` columns, held in registers."""

    def add_tile(
        edges: Any, first: int, last: int, x: Any, width: int, column: int, count: int, total: Any
    ) -> Any:
        indices, values, final = edges
        for edge in range(first, last):
            ahead = indices[min(edge + _LOOKAHEAD, final)] * width + column
            for line in range(0, lanes, 16):
                simd.prefetch(x, ahead + line)
            row = simd.load(x, indices[edge] * width + column, lanes, count)
            total = simd.fma(values[edge], row, total)
        return total

    return inline(add_tile)


_tile112, _tile64, _tile32, _tile16 = _tile(112), _tile(64), _tile(32), _tile(16)


@inline
def _row(edges: Any, first: int, last: int, x: Any, width: int, start: Any, out: Any) -> None:
    """One row of the product. `start` and `out` are each a pointer and an offset."""
    column = 0
    while width - column >= 64:
        # With enough registers, an odd rest joins the last tile, and needs no pass of its own.
        count = width - column
        if simd.HAS_512_BITS and 64 < count <= 112:
            last_tile = simd.load(start[0], start[1] + column, 112, count)
            last_tile = _tile112(edges, first, last, x, width, column, count, last_tile)
            simd.store(out[0], out[1] + column, last_tile, count)
            return
        wide = simd.load(start[0], start[1] + column, 64, 64)
        simd.store(
            out[0], out[1] + column, _tile64(edges, first, last, x, width, column, 64, wide), 64
        )
        column += 64
    if width - column >= 32:
        half = simd.load(start[0], start[1] + column, 32, 32)
        simd.store(
            out[0], out[1] + column, _tile32(edges, first, last, x, width, column, 32, half), 32
        )
        column += 32
    while column < width:
        count = min(width - column, 16)
        rest = simd.load(start[0], start[1] + column, 16, count)
        rest = _tile16(edges, first, last, x, width, column, count, rest)
        simd.store(out[0], out[1] + column, rest, count)
        column += 16


@parallel
def multiply(
    indptr: Array,
    indices: Array,
    values: Array,
    bounds: Array,
    x: Array,
    bias: Array,
    accumulate: bool,
    out: Array,
) -> None:
    """out = A x + bias, or out += A x. Each thread takes the rows between two `bounds`."""
    width = out.shape[1]
    for thread in prange(len(bounds) - 1):
        edges = (simd.pointer(indices), simd.pointer(values), len(indices) - 1)
        for row in range(bounds[thread], bounds[thread + 1]):
            first, last = indptr[row], indptr[row + 1]
            if first < last or not accumulate:
                to = (simd.pointer(out), row * width)
                start = to if accumulate else (simd.pointer(bias), 0)
                _row(edges, first, last, simd.pointer(x), width, start, to)


@parallel
def add_rows(out: Array, rows: Array, x: Array) -> None:
    """out[rows] += x, for distinct rows."""
    for i in prange(len(rows)):
        row = rows[i]
        for column in range(x.shape[1]):
            out[row, column] += x[i, column]
