"""Passes over the inputs of G-NAMRFF's curves, x = Σₕ cₕ stackₕ, which MKL runs on one thread."""

import numpy as np

from distgnn.kernels.cpu.compile import Array, inline, parallel, prange


@inline
def _widen(least: Array, most: Array, values: Array) -> None:
    for k in range(len(values)):
        value, low, high = values[k], least[k], most[k]
        value = value if value == value else values.dtype.type(-np.inf)
        least[k], most[k] = value if value < low else low, value if value > high else high


@parallel
def mix(coefficients: Array, stack: Array, x: Array, threads: int) -> Array:
    """Fill x, unless the stack is empty. Returns each column's least and greatest value in each
    thread's rows, where NaN counts as −∞.
    """
    (rows, width), ends = x.shape, np.empty((2, threads, x.shape[1]), x.dtype)
    for thread in prange(threads):
        least, most = np.full(width, np.inf, x.dtype), np.full(width, -np.inf, x.dtype)
        for row in range(rows * thread // threads, rows * (thread + 1) // threads):
            values = x[row]
            for h in range(len(stack)):
                hop, coefficient, zero = stack[h, row], coefficients[h], x.dtype.type(0)
                for k in range(width):
                    values[k] = (values[k] if h else zero) + coefficient * hop[k]
            _widen(least, most, values)
        for k in range(width):
            ends[0, thread, k], ends[1, thread, k] = least[k], most[k]
    return ends


@parallel
def coefficient_grads(stack: Array, first: int, x_grad: Array, threads: int) -> Array:
    """Each thread's part of the gradient of c, from that of x's rows from `first` on."""
    (rows, width), sums = x_grad.shape, np.empty((threads, len(stack)))
    for thread in prange(threads):
        own = np.zeros(len(stack))
        for row in range(rows * thread // threads, rows * (thread + 1) // threads):
            for h in range(len(stack)):
                hop, grads, total = stack[h, first + row], x_grad[row], x_grad.dtype.type(0)
                for k in range(width):
                    total += hop[k] * grads[k]
                own[h] += total
        for h in range(len(stack)):
            sums[thread, h] = own[h]
    return sums
