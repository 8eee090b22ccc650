"""A graph's fixed features and their hops SʰX, read by rows from arrays on disk."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import DTypeLike
from torch import Tensor

from distgnn.kernels.adjacency import Array, Norm
from distgnn.kernels.mapped import forget, read_rows
from distgnn.kernels.sparse import SparseMatrix


@dataclass(frozen=True)
class Reordered:
    """A table that is stored in another order than that of the ids."""

    rows: Array | SparseMatrix
    position: Array

    @property
    def shape(self) -> tuple[int, ...]:
        return tuple(self.rows.shape)

    def __len__(self) -> int:
        return len(self.rows)


_EXPANDED_VALUES = 1 << 22
_MAPPED_BYTES, _STRETCHES = 1 << 24, 8
_NO_IDS = np.empty(0, np.int64)

Table = Array | SparseMatrix | Reordered


@dataclass(frozen=True)
class Hops:
    features: Table
    filtered: Mapping[Norm, Sequence[Table]]
    """For each operator, hop 1 onwards."""
    stay_mapped: bool = False
    """Whether pages that were read stay in the process, as suits rows that are read again."""
    degree_hops: Array | None = None
    """Sʰ [1, log(1 + degree)] from h = 0 on, side by side."""
    labels: Sequence[Array] = ()
    """Hop 1 onwards of the training labels. They follow the features' columns, as 0 in hop 0."""

    @property
    def width(self) -> int:
        return int(self.features.shape[1] + (self.labels[0].shape[1] if self.labels else 0))

    @property
    def sparse(self) -> bool:
        """Whether the features are stored sparsely, and nothing is joined to them."""
        return self.is_sparse("symmetric", 0)

    def is_sparse(self, norm: Norm, hop: int) -> bool:
        table, _ = self.stored(norm, hop, _NO_IDS)
        return isinstance(table, SparseMatrix) and not self.labels

    def stored(self, norm: Norm, hop: int, ids: Array) -> tuple[Array | SparseMatrix, Array]:
        """Return a hop's table as it is stored, and the rows that these nodes have in it."""
        return _located(self.filtered[norm][hop - 1] if hop else self.features, ids)

    def read_sparse(self, norm: Norm, hop: int, ids: Array, dtype: DTypeLike) -> SparseMatrix:
        table, rows = self.stored(norm, hop, ids)
        assert isinstance(table, SparseMatrix)
        taken = table.take(rows, dtype)
        self._release(table)
        return taken

    def has(self, norm: Norm, hop: int) -> bool:
        return hop <= len(self.filtered.get(norm, ()))

    def read(self, norm: Norm, hop: int, ids: Array, out: Tensor) -> None:
        """Fill `out` with the rows `ids`."""
        table = self.filtered[norm][hop - 1] if hop else self.features
        self._read(table, ids, out[:, : table.shape[1]])
        if self.labels and hop:
            self._read(self.labels[hop - 1], ids, out[:, table.shape[1] :])
        elif self.labels:
            out[:, table.shape[1] :] = 0

    def _read(self, table: Table, ids: Array, out: Tensor) -> None:
        table, ids = _located(table, ids)
        if isinstance(table, SparseMatrix):
            step = max(1, _EXPANDED_VALUES // table.columns)
            for start in range(0, len(ids), step):
                rows = table[ids[start : start + step]]
                read_rows(rows, np.arange(len(rows)), out[start : start + step])
        elif self.stay_mapped or not _is_long_scan(ids, out):
            read_rows(table, ids, out)
        else:  # one stretch at a time, so that the file is never in memory beside its copy
            for some, part in zip(
                np.array_split(ids, _STRETCHES), out.tensor_split(_STRETCHES), strict=True
            ):
                read_rows(table, some, part)
                self._release(table)
        self._release(table)

    def _release(self, table: Array | SparseMatrix) -> None:
        if not self.stay_mapped:
            for array in table.lists if isinstance(table, SparseMatrix) else [table]:
                forget(array)


def _located(table: Table, ids: Array) -> tuple[Array | SparseMatrix, Array]:
    return (table.rows, table.position[ids]) if isinstance(table, Reordered) else (table, ids)


def _is_long_scan(ids: Array, out: Tensor) -> bool:
    return out.is_cpu and out.nbytes > _MAPPED_BYTES and bool((ids[:-1] <= ids[1:]).all())
