"""Attention over a node's hops, one row at a time, so that each hop is read from memory once.

The loops are compiled for each count of hops and each width. `hops` and `hop_grads` hold the
addresses of C-ordered matrices. `scores` has the vectors s and t. `weights` and `slopes` are
[rows, hops]: the softmax, and the leaky ReLU's slope at each logit.
"""

from functools import cache
from typing import Any

import numpy as np
from numba import types
from numba.extending import intrinsic

from distgnn.kernels.cpu import simd
from distgnn.kernels.cpu.compile import Array, Loop, inline, parallel, prange
from distgnn.kernels.cpu.simd import fma, pointer

SLOPE = 0.2
_BLOCK, _LANES, _AHEAD = 256, 32, 512


@intrinsic
def _at(_: Any, address: Any, like: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.inttoptr(args[0], args[1].type)

    return like(types.intp, like), emit


@inline
def _get(base: Any, at: int, count: int) -> Any:
    if count >= _LANES:
        return simd.load(base, at, _LANES, _LANES)
    return simd.load(base, at, _LANES, count)


@inline
def _put(base: Any, at: int, values: Any, count: int) -> None:
    if count >= _LANES:  # a masked store is slow
        simd.store(base, at, values, _LANES)
    else:
        simd.store(base, at, values, count)


@inline
def _prefetch(base: Any, at: int) -> None:
    for line in range(0, _LANES, 16):
        simd.prefetch(base, at + _AHEAD + line)


@inline
def _dots(hops: Any, count: int, at: int, y: Any, start: int, width: int, out: Any) -> None:
    """Each hop's row from `at` on, times y from `start` on. Two at a time share y's loads."""
    for h in range(0, count, 2):
        other = min(h + 1, count - 1)
        one, two = _at(hops[h], y), _at(hops[other], y)
        first = second = simd.zeros(y, _LANES)
        for c in range(0, width, _LANES):
            line = _get(y, start + c, width - c)
            first = fma(_get(one, at + c, width - c), line, first)
            second = fma(_get(two, at + c, width - c), line, second)
        out[h], out[other] = simd.total(first), simd.total(second)


@inline
def _attend(given: Any, row: int, out: Array, width: int) -> None:
    (s, hops, count, weights, slopes), real = given, out.dtype.type
    shares, turns = pointer(weights[row]), pointer(slopes[row])
    _dots(hops, 1, row * width, s, width, width, shares)
    shared, largest, total = shares[0], real(-np.inf), real(0)
    _dots(hops, count, row * width, s, 0, width, shares)
    for h in range(count):
        turns[h] = real(1) if shares[h] + shared > 0 else real(SLOPE)
        shares[h] = (shares[h] + shared) * turns[h]
        largest = max(largest, shares[h])
    for h in range(count):
        shares[h] = np.exp(shares[h] - largest)
        total += shares[h]
    for h in range(count):
        shares[h] /= total
    for c in range(0, width, _LANES):
        at, mixed = row * width + c, simd.zeros(s, _LANES)
        for h in range(count):
            mixed = fma(shares[h], _get(_at(hops[h], s), at, width - c), mixed)
        _put(pointer(out), at, mixed, width - c)


@inline
def _spread(
    given: Any, row: int, grad: Array, logits: Any, totals: Any, outs: Any, width: int
) -> None:
    (s, hops, count, weights, slopes), grads = given, pointer(grad)
    shares, turns, zero = pointer(weights[row]), pointer(slopes[row]), simd.zeros(s, _LANES)
    mean = shared = grad.dtype.type(0)
    _dots(hops, count, row * width, grads, row * width, width, logits)
    for h in range(count):
        mean += shares[h] * logits[h]
    for h in range(count):  # from here on, the logits' gradients
        logits[h] = (logits[h] - mean) * shares[h] * turns[h]
        shared += logits[h]
    for c in range(0, width, _LANES):
        at, left = row * width + c, width - c
        _prefetch(grads, at)
        for_t = fma(shared, _get(_at(hops[0], s), at, left), _get(totals, width + c, left))
        _put(totals, width + c, for_t, left)
        for_s = _get(totals, c, left)
        for h in range(count):
            _prefetch(_at(hops[h], s), at)
            for_s = fma(logits[h], _get(_at(hops[h], s), at, left), for_s)
        _put(totals, c, for_s, left)
        g, along = _get(grads, at, left), _get(s, c, left)
        own = fma(shared, _get(s, width + c, left), zero)
        for h in range(count):
            _put(_at(outs[h], s), at, fma(shares[h], g, fma(logits[h], along, own)), left)
            own = zero


@cache
def forward(count: int, width: int) -> Loop:
    def attend(scores: Array, hops: Array, weights: Array, slopes: Array, out: Array) -> None:
        for row in prange(len(out)):
            _attend((pointer(scores), pointer(hops), count, weights, slopes), row, out, width)

    return parallel(attend)


@cache
def backward(count: int, width: int) -> Loop:
    def spread(
        scores: Array, hops: Array, weights: Array, slopes: Array, grad: Array, hop_grads: Array
    ) -> Array:
        """Fill `hop_grads`. Returns the gradient of `scores`, for each block of rows."""
        sums = np.zeros((-(-len(grad) // _BLOCK), 2, width), grad.dtype)
        for block in prange(len(sums)):
            given = pointer(scores), pointer(hops), count, weights, slopes
            logits, totals = simd.scratch(grad.dtype.type, count), pointer(sums[block])
            for row in range(block * _BLOCK, min(len(grad), (block + 1) * _BLOCK)):
                _spread(given, row, grad, logits, totals, pointer(hop_grads), width)
        return sums

    return parallel(spread)
