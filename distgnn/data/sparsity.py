"""Feature matrices that are either dense or sparse, and the rule that chooses between the two."""

from collections.abc import Sequence
from typing import Any, TypeAlias

import numpy as np
import scipy
from numpy.typing import NDArray

from distgnn import pieces

Matrix: TypeAlias = "NDArray[Any] | scipy.sparse.csr_array"
"""A sparse one has sorted indices, no repeated entry and no stored zero."""

# A stored entry costs a product about four times what a dense one does, and the first layer must
# then aggregate in every step, which narrow features do not make up for.
FULLEST, NARROWEST = 1 / 8, 256


def is_sparse_enough(shape: tuple[int, ...], nonzeros: int) -> bool:
    return shape[1] >= NARROWEST and nonzeros <= FULLEST * shape[0] * shape[1]


def compact(x: Matrix) -> Matrix:
    """Return the matrix in the form that suits its density."""
    suits = x.shape[1] >= NARROWEST and is_sparse_enough(x.shape, count_nonzero(x))
    return compressed(x) if suits else dense(x)


def compressed(x: Any) -> "scipy.sparse.csr_array":
    """Copy a NumPy matrix, or a SciPy matrix of any format, into the sparse form of `Matrix`."""
    rows = scipy.sparse.csr_array(x, copy=True)
    rows.sum_duplicates()
    rows.eliminate_zeros()
    return rows


def ones_at(rows: NDArray[Any], columns: NDArray[Any], shape: tuple[int, int]) -> Matrix:
    """Return the sparse matrix with a 1 at each of these places, which may repeat."""
    marks = scipy.sparse.coo_array((np.ones(len(rows), bool), (rows, columns)), shape)
    return marks.tocsr().astype(np.float32)


def count_nonzero(x: Matrix) -> int:
    return int(np.count_nonzero(x if isinstance(x, np.ndarray) else x.data))


def dense(x: Matrix) -> NDArray[Any]:
    return x if isinstance(x, np.ndarray) else np.asarray(x.toarray())


def hstack(blocks: Sequence[Matrix]) -> Matrix:
    """Join blocks of columns, sparsely if a block is sparse and the whole is sparse enough."""
    shape = blocks[0].shape[0], sum(x.shape[1] for x in blocks)
    any_sparse = any(map(scipy.sparse.issparse, blocks))
    if any_sparse and is_sparse_enough(shape, sum(map(count_nonzero, blocks))):
        return scipy.sparse.hstack(list(map(scipy.sparse.csr_array, blocks)), format="csr")
    return pieces.beside(*map(dense, blocks))


def diagonal(top: Matrix, bottom: Matrix) -> Matrix:
    """Return [[top, 0], [0, bottom]], which is dense if both are."""
    if isinstance(top, np.ndarray) and isinstance(bottom, np.ndarray):
        x = pieces.zeros(tuple(np.add(top.shape, bottom.shape)), np.float32)
        x[: len(top), : top.shape[1]], x[len(top) :, top.shape[1] :] = top, bottom
        return x
    return compact(scipy.sparse.block_diag([compressed(top), compressed(bottom)], "csr"))
