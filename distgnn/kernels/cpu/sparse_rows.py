"""Rows of sparse features: picking them, and going between their sparse and dense forms."""

import numpy as np

from distgnn.kernels.cpu.compile import Array, parallel, prange, serial


@serial
def compress(x: Array) -> tuple[Array, Array, Array]:
    """The compressed rows of a dense matrix."""
    count = np.count_nonzero(x)
    indptr = np.zeros(len(x) + 1, np.int64)
    indices, values = np.empty(count + 1, np.int32), np.empty(count + 1, x.dtype)
    end = 0
    for row in range(len(x)):
        for column in range(x.shape[1]):  # a zero is overwritten, since a branch is unpredictable
            indices[end], values[end] = column, x[row, column]
            end += x[row, column] != 0
        indptr[row + 1] = end
    return indptr, indices[:count], values[:count]


@parallel
def take(
    indptr: Array, indices: Array, values: Array, rows: Array, out: tuple[Array, Array, Array]
) -> None:
    """Fill the indices and values of `out` with these rows. Its indptr is given."""
    starts, out_indices, out_values = out
    for i in prange(len(rows)):
        first, to = indptr[rows[i]], starts[i]
        for place in range(starts[i + 1] - to):
            out_indices[to + place] = indices[first + place]
            out_values[to + place] = values[first + place]


@parallel
def expand(indptr: Array, indices: Array, values: Array, rows: Array, out: Array) -> None:
    """out = A[rows], dense."""
    for i in prange(len(rows)):
        out[i] = 0
        for entry in range(indptr[rows[i]], indptr[rows[i] + 1]):
            out[i, indices[entry]] = values[entry]


@parallel
def add_product(
    left: tuple[Array, Array, Array], right: tuple[Array, Array, Array], out: Array
) -> None:
    """out += A B, for compressed rows A and B."""
    (indptr, indices, values), (starts, columns, entries) = left, right
    for row in prange(len(out)):
        sums = out[row]
        for edge in range(indptr[row], indptr[row + 1]):
            source, weight = indices[edge], values[edge]
            for entry in range(np.uint64(starts[source]), np.uint64(starts[source + 1])):
                sums[np.uint32(columns[entry])] += weight * entries[entry]
