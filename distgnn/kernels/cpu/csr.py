"""Building and rearranging compressed sparse rows. Columns stay sorted within each row.

An unweighted graph has an empty `weights` array.
"""

import numpy as np

from distgnn.kernels.cpu.compile import Array, inline, parallel, prange, serial

_DIGIT_BITS = 11


# With numba's `cumsum` or `searchsorted`, merely loading a kernel would import scipy.linalg.
@inline
def _accumulate(counts: Array) -> None:
    for i in range(1, len(counts)):
        counts[i] += counts[i - 1]


@inline
def _count_below(ordered: Array, limit: int) -> int:
    low, high = 0, len(ordered)
    while low < high:
        middle = (low + high) >> 1
        low, high = (middle + 1, high) if ordered[middle] < limit else (low, middle)
    return low


@serial
def count_entries(edges: Array, both: bool, shift: int, counts: Array) -> None:
    """Count the entries of each 2^shift rows. An edge has one under its target, or `both` ends."""
    for edge in range(len(edges)):
        u, v = edges[edge, 0], edges[edge, 1]
        if u != v:
            counts[v >> shift] += 1
            counts[u >> shift] += both


@serial
def deal_entries(
    edges: Array,
    weights: Array,
    both: bool,
    shift: int,
    bucket_of: Array,
    filled: Array,
    entries: Array,
    values: Array,
) -> None:
    """Append each (row, column) to the bucket of its 2^shift rows, which is `filled` so far."""
    for edge in range(len(edges)):
        u, v = edges[edge, 0], edges[edge, 1]
        if u != v:
            for _ in range(1 + both):
                at = filled[bucket_of[v >> shift]]
                filled[bucket_of[v >> shift]] += 1
                entries[at, 0], entries[at, 1] = v, u
                if len(weights):
                    values[at] = weights[edge]
                u, v = v, u


@serial
def sort_entries(
    entries: Array, values: Array, low: int, high: int, nodes: int
) -> tuple[Array, Array, Array]:
    """Rows `low` to `high`, by a stable radix sort: on each digit of the column, then the row."""
    shift, mask = 0, (1 << _DIGIT_BITS) - 1
    while shift == 0 or nodes >> shift:
        filled = np.zeros(mask + 2, np.int64)
        for i in range(len(entries)):
            filled[(entries[i, 1] >> shift & mask) + 1] += 1
        _accumulate(filled)
        ordered, moved = np.empty_like(entries), np.empty_like(values)
        for i in range(len(entries)):
            at = filled[entries[i, 1] >> shift & mask]
            filled[entries[i, 1] >> shift & mask] += 1
            ordered[at, 0], ordered[at, 1] = entries[i, 0], entries[i, 1]
            if len(values):
                moved[at] = values[i]
        entries, values, shift = ordered, moved, shift + _DIGIT_BITS
    indptr = np.zeros(high - low + 1, np.int64)
    for i in range(len(entries)):
        indptr[entries[i, 0] - low + 1] += 1
    _accumulate(indptr)
    indices, moved = np.empty(len(entries), np.int32), np.empty_like(values)
    filled = indptr[:-1].copy()
    for i in range(len(entries)):
        at = filled[entries[i, 0] - low]
        filled[entries[i, 0] - low] += 1
        indices[at] = entries[i, 1]
        if len(values):
            moved[at] = values[i]
    return indptr, indices, moved


@serial
def transpose(
    indptr: Array, indices: Array, values: Array, columns: int
) -> tuple[Array, Array, Array]:
    """Aᵀ, with sorted rows even if A's are not."""
    starts = np.zeros(columns + 1, np.int64)
    for column in indices:
        starts[column + 1] += 1
    _accumulate(starts)
    rows, moved = np.empty(len(indices), np.int32), np.empty(len(values), values.dtype)
    filled = starts[:columns].copy()
    for row in range(len(indptr) - 1):
        for edge in range(indptr[row], indptr[row + 1]):
            at = filled[indices[edge]]
            filled[indices[edge]] += 1
            rows[at] = row
            if len(values):
                moved[at] = values[edge]
    return starts, rows, moved


@serial
def merge_repeats(indptr: Array, indices: Array, weights: Array, add: bool) -> int:
    """Keep one of each repeated entry, in place, with the sum of its weights or else the largest.
    Returns how many are left.
    """
    kept = first = 0
    for row in range(len(indptr) - 1):
        last = indptr[row + 1]
        for edge in range(first, last):
            if kept > indptr[row] and indices[kept - 1] == indices[edge]:
                if len(weights) and add:
                    weights[kept - 1] += weights[edge]
                elif len(weights):
                    weights[kept - 1] = max(weights[kept - 1], weights[edge])
            else:
                indices[kept] = indices[edge]
                if len(weights):
                    weights[kept] = weights[edge]
                kept += 1
        first, indptr[row + 1] = last, kept
    return kept


@serial
def renumbered_entries(
    indptr: Array, indices: Array, weights: Array, rows: Array, position: Array, count: int
) -> tuple[Array, Array]:
    """The `count` entries of these rows, as (place in `rows`, `position` of the column)."""
    entries, at = np.empty((count, 2), np.int32), 0
    values = np.empty(count if len(weights) else 0, np.float32)
    for place, row in enumerate(rows):
        for edge in range(indptr[row], indptr[row + 1]):
            entries[at, 0], entries[at, 1] = place, position[indices[edge]]
            if len(weights):
                values[at] = weights[edge]
            at += 1
    return entries, values


@parallel
def scaled_block(
    indptr: Array,
    indices: Array,
    weights: Array,
    hidden: Array,
    rows: Array,
    low: int,
    high: int,
    left: Array,
    right: Array,
    loops: bool,
) -> tuple[Array, Array, Array]:
    """(diag(left) (A + loops I) diag(right))[rows, low:high], with zeros for hidden edges."""
    firsts, starts = np.empty(len(rows), np.int64), np.zeros(len(rows) + 1, np.int64)
    for i in prange(len(rows)):
        neighbours = indices[indptr[rows[i]] : indptr[rows[i] + 1]]
        skipped = _count_below(neighbours, low)
        firsts[i] = indptr[rows[i]] + skipped
        loop = loops and low <= rows[i] < high
        starts[i + 1] = _count_below(neighbours, high) - skipped + loop
    _accumulate(starts)
    columns, values = np.empty(starts[-1], np.int32), np.empty(starts[-1], left.dtype)
    for i in prange(len(rows)):
        row, edge = rows[i], firsts[i]
        loop_due = loops and low <= row < high
        for at in range(starts[i], starts[i + 1]):
            if loop_due and (at == starts[i + 1] - 1 or indices[edge] > row):
                column, weight, loop_due = row, 1.0, False
            else:
                column, weight = indices[edge], weights[edge] if len(weights) else 1.0
                if len(hidden) and hidden[edge]:
                    weight = 0.0
                edge += 1
            columns[at], values[at] = column - low, left[row] * right[column] * weight
    return starts, columns, values
