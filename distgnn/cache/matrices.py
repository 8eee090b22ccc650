"""Features and hops in a cache entry, which are each one dense array or compressed sparse rows.

A sparse matrix NAME is the arrays NAME_indptr, NAME_indices and NAME_values. Its `width` and its
number of `entries` are in `info["sparse"][NAME]`.
"""

from collections.abc import Iterable

import numpy as np
import scipy
from numpy.typing import DTypeLike

from distgnn.cache.entry import Entry, EntryWriter
from distgnn.data.sparsity import Matrix, dense
from distgnn.kernels.adjacency import Array
from distgnn.kernels.sparse import SparseMatrix
from distgnn.pieces import Spool


def is_sparse(entry: Entry, name: str) -> bool:
    return name in entry.info.get("sparse", ())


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
    lengths, indices, values = [np.zeros(1, np.int64)], Spool(np.int32), Spool(dtype)
    for block in blocks:
        rows = as_scipy(SparseMatrix.of(block)) if isinstance(block, np.ndarray) else block
        lengths.append(np.diff(rows.indptr))
        indices.append(rows.indices)
        values.append(rows.data)
    writer.add(f"{name}_indptr", indptr := np.concatenate(lengths).cumsum())
    writer.add(f"{name}_indices", indices.array())
    writer.add(f"{name}_values", values.array())
    writer.info.setdefault("sparse", {})[name] = {"width": shape[1], "entries": int(indptr[-1])}


def add_matrix(writer: EntryWriter, name: str, x: Matrix) -> None:
    """Write a whole matrix, in the form that it has."""
    if isinstance(x, np.ndarray):
        writer.add(name, x)
    else:
        write_matrix(writer, name, x.shape, x.dtype, [x], sparse=True)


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


def as_scipy(matrix: SparseMatrix) -> "scipy.sparse.csr_array":
    """Wrap the matrix's entries, which are not copied unless there are 2³¹ or more."""
    indptr = matrix.indptr.astype(np.int32 if matrix.indptr[-1] < 2**31 else np.int64)
    return scipy.sparse.csr_array((matrix.values, matrix.indices, indptr), matrix.shape)
