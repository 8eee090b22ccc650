"""The highest scores of each column of a matrix, in one pass over it."""

import numpy as np

from distgnn.kernels.cpu.compile import Array, inline, serial


@inline
def _is_worse(scores: Array, rows: Array, a: int, b: int) -> bool:
    return scores[a] < scores[b] or (scores[a] == scores[b] and rows[a] > rows[b])


@inline
def _sift_down(scores: Array, rows: Array, top: int, end: int) -> None:
    at, child = top, top + 1
    while child < end:
        if child + 1 < end and _is_worse(scores, rows, child + 1, child):
            child += 1
        if not _is_worse(scores, rows, child, at):
            break
        scores[at], scores[child] = scores[child], scores[at]
        rows[at], rows[child] = rows[child], rows[at]
        at, child = child, 2 * child - top + 1


@serial
def best_of_columns(grid: Array, starts: Array, rows: Array, scores: Array) -> None:
    """Keep column c's best at `starts[c]` up to `starts[c + 1]`, as a heap with the worst on top.

    `scores` starts as −∞, and no column's stretch is empty. Ties go to the lower row.
    """
    worst = np.full(grid.shape[1], -np.inf, grid.dtype)
    for row in range(len(grid)):
        better = 0
        for column in range(len(worst)):  # without a branch, so that it is vectorised
            better += grid[row, column] > worst[column]
        for column in range(len(worst) if better else 0):
            if grid[row, column] > worst[column]:
                top = starts[column]
                scores[top], rows[top] = grid[row, column], row
                _sift_down(scores, rows, top, starts[column + 1])
                worst[column] = scores[top]
