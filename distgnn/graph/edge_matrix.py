"""A sparse matrix with an entry for each edge, whose values are given anew for each product."""

from dataclasses import replace
from functools import cached_property

import numpy as np
import torch
from torch import Tensor

from distgnn.kernels import buffers
from distgnn.kernels.adjacency import Array
from distgnn.kernels.backend import array, uses_numba
from distgnn.kernels.gpu.self_check import triton_serves
from distgnn.kernels.gpu.spmm import Pattern
from distgnn.kernels.mapped import upload
from distgnn.kernels.sparse import SparseMatrix


class EdgeMatrix:
    def __init__(self, numbered: SparseMatrix, device: torch.device) -> None:
        """Each value of `numbered` is the number of that entry's edge."""
        self._numbered, self._device = numbered, device
        self._edge_numbers = upload(numbered.values, device)

    @classmethod
    def of(
        cls, rows: Array, columns: Array, shape: tuple[int, int], device: torch.device
    ) -> "EdgeMatrix":
        """Edge e is the entry (rows[e], columns[e])."""
        order = np.argsort(rows, kind="stable")
        indptr = np.append(0, np.bincount(rows, minlength=shape[0]).cumsum())
        return cls(SparseMatrix(indptr, columns[order].astype(np.int32), order, shape[1]), device)

    @cached_property
    def transposed(self) -> "EdgeMatrix":
        return EdgeMatrix(self._numbered.transposed, self._device)

    @staticmethod
    def serves(x: Tensor) -> bool:
        """Whether there is a kernel for x."""
        return uses_numba(x) or triton_serves("aggregation", x, x.shape[1])

    def times(self, weights: Tensor, x: Tensor, add_to: Tensor | None = None) -> Tensor:
        """A x, where A has each edge's weight. Not recorded by autograd."""
        values = weights.index_select(0, self._edge_numbers)
        if x.is_cpu:
            matrix = replace(self._numbered, values=array(values))
            return matrix.times(x) if add_to is None else matrix.add_times(x, add_to)
        out = buffers.empty((self._numbered.rows, x.shape[1]), x) if add_to is None else add_to
        self._pattern.multiply(values, x, None, add_to is not None, out)
        return out

    @cached_property
    def _pattern(self) -> Pattern:
        return Pattern(self._numbered.indptr, self._numbered.indices, self._device)
