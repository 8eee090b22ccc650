"""Dense float32 products whose long operand is mostly zeros, as after ReLU and dropout.

Each term of a sum is a row of a 64 × 64 panel, which stays in the first cache. The bits of one
word say which of the 64 terms have a factor other than 0. Matrices are given as in `gemm`.
"""

from typing import Any

import numpy as np
from numba.cpython.unsafe.numbers import trailing_zeros

from distgnn.kernels.cpu.arithmetic import nonzero_bits
from distgnn.kernels.cpu.compile import Array, inline, parallel, prange
from distgnn.kernels.cpu.simd import fma, load, pointer, prefetch, store

LANES = 64
_BLOCK = 192


@inline
def _add_terms(bits: Any, a: Any, at: int, step: int, panel: Any, start: int, sums: Any) -> Any:
    while bits:
        k = np.int64(trailing_zeros(bits))
        sums = fma(a[at + k * step], load(panel, start + k * LANES, LANES, LANES), sums)
        bits &= bits - np.uint64(1)
    return sums


@inline
def _get(base: Any, at: int, count: int) -> Any:
    return load(base, at, LANES, LANES) if count >= LANES else load(base, at, LANES, count)


@inline
def _fetch(base: Any, at: int, lines: int) -> int:
    for line in range(lines):
        prefetch(base, at + 16 * line)
    return at + 16 * lines


@parallel
def tall_times(
    a: Array,
    a_row: int,
    panels: Array,
    bias: Array,
    accumulate: bool,
    out: Array,
    out_row: int,
    shape: Any,
) -> None:
    """out = A B + bias, or out += A B, where B comes as `panels` [columns / 64, depth, 64]."""
    (rows, columns), depth = shape, panels.shape[1]
    visits = len(panels) * -(-depth // LANES)
    a_lines, c_lines = -(-a_row // (16 * visits)), -(-out_row // (16 * visits))
    for block in prange(-(-rows // _BLOCK)):
        left, right, c = pointer(a), pointer(panels), pointer(out)
        first, last = block * _BLOCK, min(rows, (block + 1) * _BLOCK)
        a_ahead, c_ahead = last * a_row, last * out_row
        for column in range(0, columns, LANES):
            count = columns - column
            for k in range(0, depth, LANES):
                panel, adds = column * depth + k * LANES, k > 0 or accumulate
                for row in range(first, last):
                    a_ahead, c_ahead = _fetch(left, a_ahead, a_lines), _fetch(c, c_ahead, c_lines)
                    at, to = row * a_row + k, row * out_row + column
                    sums = _get(c if adds else pointer(bias), to if adds else column, count)
                    bits = nonzero_bits(_get(left, at, depth - k))
                    sums = _add_terms(bits, left, at, 1, right, panel, sums)
                    if count >= LANES:  # a masked store is slow
                        store(c, to, sums, LANES)
                    else:
                        store(c, to, sums, count)


@parallel
def inner(a: Array, a_row: int, b: Array, b_row: int, shape: Any, rooms: Any, outs: Array) -> None:
    """Add Aᵀ B to `outs`, which has a copy [B's width / 64, A's width, 64] for each thread.

    Each thread's `rooms` take 64 rows of A, those of B as panels, and a word for each column of A.
    """
    (rows, width), (threads, panels, height, _), (a_room, b_room, words) = shape, outs.shape, rooms
    a_lines, b_lines = -(-4 * a_row // (panels * height)), -(-4 * b_row // (panels * height))
    for thread in prange(threads):
        left, right, c = pointer(a_room[thread]), pointer(b_room[thread]), pointer(outs[thread])
        end, step, bits = rows * (thread + 1) // threads, a_room.shape[2], words[thread]
        for first in range(rows * thread // threads, end, LANES):
            bits[:] = 0
            for k in range(min(LANES, end - first)):
                values, copy = a[(first + k) * a_row :], a_room[thread, k]
                for i in range(height):
                    copy[i] = values[i]
                    bits[i] |= np.uint64(values[i] != 0) << np.uint64(k)
                for j in range(0, width, LANES):
                    line = _get(pointer(b), (first + k) * b_row + j, width - j)
                    store(right, (j + k) * LANES, line, LANES)
            a_ahead, b_ahead = (first + LANES) * a_row, (first + LANES) * b_row
            for j in range(0, width, LANES):
                for i in range(height):
                    a_ahead = _fetch(pointer(a), a_ahead, a_lines)
                    b_ahead = _fetch(pointer(b), b_ahead, b_lines)
                    sums = load(c, j * height + i * LANES, LANES, LANES)
                    sums = _add_terms(bits[i], left, i, step, right, j * LANES, sums)
                    store(c, j * height + i * LANES, sums, LANES)
