"""Features and hops in a cache entry, which are each one dense array or compressed sparse rows.

A sparse matrix NAME is the arrays NAME_indptr, NAME_indices and NAME_values. Its `width` and its
number of `entries` are in `info["sparse"][NAME]`.
"""

from collections.abc import Iterable

import numpy as np
import scipy.sparse
from numpy.typing import DTypeLike

from distgnn.cache.entry import Entry, EntryWriter
from distgnn.data.sparsity import Matrix, dense
from distgnn.kernels.adjacency import Array
from distgnn.kernels.sparse import SparseMatrix

# A hop has a few times the entries of the one before, and from half full on, dense is smaller.
_FULLEST_BEFORE_SPARSE_HOP = 1 / 4


def is_sparse(entry: Entry, name: str) -> bool:
    return name in entry.info.get("sparse", ())


def hop_is_sparse(before: Entry, name: str) -> bool:
    """Whether to store sparsely the hop that follows this matrix."""
    if not is_sparse(before, name):
        return False
    sizes, rows = before.info["sparse"][name], len(before.part(f"{name}_indptr", range(0))) - 1
    return bool(sizes["entries"] <= _FULLEST_BEFORE_SPARSE_HOP * rows * sizes["width"])


def write_matrix(
    writer: EntryWriter,
    name: str,
    shape: tuple[int, ...],
    dtype: DTypeLike,
    blocks: Iterable[Matrix],
    sparse: bool,
) -> None:
    """Write consecutive runs of rows, each in either form, so that they need not fit in memory."""
    if not sparse:
        writer.add_blocks(name, shape, dtype, map(dense, blocks))
        return
    runs = [as_scipy(SparseMatrix.of(x)) if isinstance(x, np.ndarray) else x for x in blocks]
    indptr = np.concatenate([[0], *(np.diff(run.indptr) for run in runs)]).cumsum(dtype=np.int64)
    size = (int(indptr[-1]),)
    writer.add(f"{name}_indptr", indptr)
    writer.add_blocks(f"{name}_indices", size, np.int32, (run.indices for run in runs))
    writer.add_blocks(f"{name}_values", size, dtype, (run.data for run in runs))
    writer.info.setdefault("sparse", {})[name] = {"width": shape[1], "entries": int(indptr[-1])}


def open_matrix(entry: Entry, name: str, rows: range | Array | None = None) -> Array | SparseMatrix:
    """Map the whole matrix, without a copy. If `rows` are given, only they are sure to be valid."""
    if not is_sparse(entry, name):
        return entry[name] if rows is None else entry.part(name, rows)
    indptr = entry[f"{name}_indptr"]
    if rows is None:
        span = range(indptr[-1])
    else:
        ids = np.asarray(rows)
        span = range(indptr[ids.min()], indptr[ids.max() + 1]) if len(ids) else range(0)
    indices, values = (entry.part(f"{name}_{array}", span) for array in ("indices", "values"))
    return SparseMatrix(indptr, indices, values, entry.info["sparse"][name]["width"])


def read_block(entry: Entry, name: str, rows: range | Array) -> Matrix:
    """Copy some rows, in the form in which they are stored."""
    matrix, ids = open_matrix(entry, name, rows), np.asarray(rows, np.int64)
    return as_scipy(matrix.take(ids)) if isinstance(matrix, SparseMatrix) else matrix[ids]


def as_scipy(matrix: SparseMatrix) -> scipy.sparse.csr_array:
    """Wrap the matrix's entries, which are not copied unless there are 2³¹ or more."""
    indptr = matrix.indptr.astype(np.int32 if matrix.indptr[-1] < 2**31 else np.int64)
    return scipy.sparse.csr_array((matrix.values, matrix.indices, indptr), matrix.shape)
