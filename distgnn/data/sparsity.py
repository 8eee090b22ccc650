"""Feature matrices that are either dense or sparse, and the rule that chooses between the two."""

from collections.abc import Sequence
from typing import Any, TypeAlias

import numpy as np
import scipy.sparse
from numpy.typing import NDArray

Matrix: TypeAlias = NDArray[Any] | scipy.sparse.csr_array
"""A sparse one has sorted indices, no repeated entry and no stored zero."""

# A stored entry costs a product about four times what a dense one does, and the first layer must
# then aggregate in every step, which narrow features do not make up for.
FULLEST, NARROWEST = 1 / 8, 256


def is_sparse_enough(shape: tuple[int, ...], nonzeros: int) -> bool:
    return shape[1] >= NARROWEST and nonzeros <= FULLEST * shape[0] * shape[1]


def compact(x: Matrix) -> Matrix:
    """Return the matrix in the form that suits its density."""
    if x.shape[1] < NARROWEST:
        return dense(x)
    nonzeros = np.count_nonzero(x if isinstance(x, np.ndarray) else x.data)
    return compressed(x) if is_sparse_enough(x.shape, int(nonzeros)) else dense(x)


def compressed(x: Any) -> scipy.sparse.csr_array:
    """Copy a NumPy matrix, or a SciPy matrix of any format, into the sparse form of `Matrix`."""
    rows = scipy.sparse.csr_array(x, copy=True)
    rows.sum_duplicates()
    rows.eliminate_zeros()
    return rows


def dense(x: Matrix) -> NDArray[Any]:
    return x if isinstance(x, np.ndarray) else np.asarray(x.toarray())


def side_by_side(blocks: Sequence[Matrix]) -> Matrix:
    """Join blocks of columns, sparsely if a block is sparse and the whole is sparse enough."""
    if len(blocks) == 1:
        return blocks[0]
    shape = blocks[0].shape[0], sum(x.shape[1] for x in blocks)
    if any(map(scipy.sparse.issparse, blocks)):
        counts = (np.count_nonzero(x) if isinstance(x, np.ndarray) else x.nnz for x in blocks)
        if is_sparse_enough(shape, int(sum(counts))):
            return scipy.sparse.hstack(list(map(scipy.sparse.csr_array, blocks)), format="csr")
    return np.hstack(list(map(dense, blocks)))
