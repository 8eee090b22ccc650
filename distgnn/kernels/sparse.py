"""A sparse matrix times a dense one: aggregation, and the linear maps of sparse features."""

import copy
import warnings
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np
import torch
from numpy.typing import DTypeLike, NDArray
from torch import Tensor
from torch.nn.functional import embedding_bag

from distgnn.kernels import buffers
from distgnn.kernels.backend import array, threads, uses_numba
from distgnn.kernels.cpu import csr, sparse_rows, spmm
from distgnn.kernels.gpu.self_check import triton_serves
from distgnn.kernels.gpu.spmm import Pattern
from distgnn.kernels.mapped import upload
from distgnn.kernels.random import Dropout, column_salts, mix

_BAND_BYTES = 1 << 19


@dataclass(frozen=True)
class SparseMatrix:
    """Compressed sparse rows. Its own products are not recorded by autograd."""

    indptr: NDArray[Any]
    indices: NDArray[Any]
    values: NDArray[Any]
    columns: int
    _shares: dict[int, NDArray[Any]] = field(default_factory=dict, init=False, repr=False)
    _in_torch: dict[torch.device, Tensor] = field(default_factory=dict, init=False, repr=False)
    _in_triton: dict[torch.device, tuple[Pattern, Tensor]] = field(
        default_factory=dict, init=False, repr=False
    )

    @classmethod
    def of(cls, dense: NDArray[Any]) -> "SparseMatrix":
        indptr, indices, values = sparse_rows.compress(np.ascontiguousarray(dense))
        return cls(indptr, indices, values, dense.shape[1])

    @property
    def rows(self) -> int:
        return len(self.indptr) - 1

    def __len__(self) -> int:
        return self.rows

    @property
    def shape(self) -> tuple[int, int]:
        return self.rows, self.columns

    @property
    def dtype(self) -> np.dtype[Any]:
        return self.values.dtype

    @property
    def nbytes(self) -> int:
        return sum(array.nbytes for array in self.lists)

    @property
    def lists(self) -> tuple[NDArray[Any], NDArray[Any], NDArray[Any]]:
        return self.indptr, self.indices, self.values

    def take(self, rows: NDArray[Any], dtype: DTypeLike | None = None) -> "SparseMatrix":
        """A copy of these rows."""
        indptr = np.append(0, np.cumsum(self.indptr[rows + 1] - self.indptr[rows]))
        out = indptr, np.empty(indptr[-1], np.int32), np.empty(indptr[-1], dtype or self.dtype)
        sparse_rows.take(*self.lists, rows.astype(np.int64), out)
        return SparseMatrix(*out, self.columns)

    def __getitem__(self, rows: NDArray[Any]) -> NDArray[Any]:
        """These rows, dense."""
        out = np.empty((len(rows), self.columns), self.dtype)
        sparse_rows.expand(*self.lists, rows.astype(np.int64), out)
        return out

    def times_sparse(self, other: "SparseMatrix") -> NDArray[Any]:
        """A B, dense and on the host."""
        if other.rows != self.columns:
            raise ValueError(f"cannot multiply {self.shape} by {other.shape}")
        out = np.zeros((self.rows, other.columns), self.dtype)
        sparse_rows.add_product(self.lists, other.lists, out)
        return out

    @cached_property
    def transposed(self) -> "SparseMatrix":
        indptr, indices, values = csr.transpose(
            self.indptr, self.indices, self.values, self.columns
        )
        return SparseMatrix(indptr, indices, values, self.rows)

    def outside(self, low: int, high: int) -> "SparseMatrix":
        """The matrix of the same shape, without its entries in columns `low` to `high`."""
        kept = np.flatnonzero((self.indices < low) | (self.indices >= high))
        indptr = np.searchsorted(kept, self.indptr)
        return SparseMatrix(indptr, self.indices[kept], self.values[kept], self.columns)

    def without_empty_columns(self) -> tuple["SparseMatrix", NDArray[Any]]:
        """The narrower matrix, and the columns that it kept."""
        used = np.zeros(self.columns, bool)
        used[self.indices] = True
        kept = np.flatnonzero(used)
        indices = (np.cumsum(used, dtype=np.int32) - 1)[self.indices]
        return SparseMatrix(self.indptr, indices, self.values, len(kept)), kept

    def times(self, x: Tensor, bias: Tensor | None = None) -> Tensor:
        """A x + bias."""
        return self._multiply(x, bias, False, buffers.empty((self.rows, x.shape[1]), x))

    def add_times(self, x: Tensor, out: Tensor) -> Tensor:
        """out += A x, in place."""
        return self._multiply(x, None, True, out)

    def _multiply(self, x: Tensor, bias: Tensor | None, accumulate: bool, out: Tensor) -> Tensor:
        # The kernels work on raw pointers, so a wrong shape must not reach them.
        if len(x) != self.columns or out.shape != (self.rows, x.shape[1]):
            raise ValueError(f"cannot multiply {self.rows} × {self.columns} by {tuple(x.shape)}")
        if out.stride(1) == 1 and triton_serves("aggregation", x, x.shape[1]):
            pattern, values = self._for_triton(x.device)
            pattern.multiply(values, x, bias, accumulate, out)
        elif uses_numba(x):
            start = array(x.new_zeros(x.shape[1]) if bias is None else bias)
            lists = self.indptr, self.indices, self.values, self._thread_shares()
            spmm.multiply(*lists, array(x), start, accumulate, out.detach().numpy())
        else:
            with torch.no_grad():
                if not accumulate:
                    out.zero_() if bias is None else out.copy_(bias)
                if len(self.indices) and x.numel() and not x.is_meta:
                    # A gradient may be a broadcast view, which cuSPARSE does not take.
                    out.addmm_(self._for_torch(x.device), x.contiguous())
        return out

    def _thread_shares(self) -> NDArray[Any]:
        """Threads get equal work, not equal rows, since degrees are far from even."""
        if (count := threads()) not in self._shares:
            work = self.indptr + 2 * np.arange(self.rows + 1)
            self._shares[count] = np.searchsorted(work, np.arange(count + 1) * work[-1] // count)
        return self._shares[count]

    def _for_triton(self, device: torch.device) -> tuple[Pattern, Tensor]:
        if device not in self._in_triton:
            pattern = Pattern(self.indptr, self.indices, device)
            self._in_triton[device] = pattern, upload(self.values, device)
        return self._in_triton[device]

    def _for_torch(self, device: torch.device) -> Tensor:
        if device not in self._in_torch:
            index = np.int32 if len(self.indices) < 2**31 else np.int64
            lists = (self.indptr.astype(index), self.indices.astype(index), self.values)
            indptr, indices, values = (upload(part, device) for part in lists)
            with warnings.catch_warnings(action="ignore"):  # torch calls this layout a beta
                matrix = torch.sparse_csr_tensor(indptr, indices, values, (self.rows, self.columns))
            self._in_torch[device] = matrix
        return self._in_torch[device]


def sparse_product(matrix: SparseMatrix, x: Tensor) -> Tensor:
    """A x, with a gradient for x."""
    return _SparseProduct.apply(matrix, x)


class _SparseProduct(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, matrix: SparseMatrix, x: Tensor) -> Tensor:
        ctx.matrix = matrix
        return matrix.times(x)

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> tuple[None, Tensor]:
        return None, ctx.matrix.transposed.times(grad)


class SparseRows:
    """Constant rows with sorted indices, which `linear` takes in place of a tensor."""

    def __init__(self, matrix: SparseMatrix, device: torch.device) -> None:
        self._matrix, self.shape = matrix, matrix.shape
        self._indptr, self._indices, self._values = (upload(a, device) for a in matrix.lists)

    def __len__(self) -> int:
        return self.shape[0]

    def __getitem__(self, span: slice) -> "SparseRows":
        """A run of rows, without a copy of their entries."""
        start, stop, _ = span.indices(len(self))
        if stop - start == len(self):
            return self
        whole, rows = self._matrix, copy.copy(self)
        indptr = whole.indptr[start : stop + 1]
        own = slice(indptr[0], indptr[-1])
        rows._matrix = SparseMatrix(
            indptr - own.start, whole.indices[own], whole.values[own], whole.columns
        )
        rows.shape, rows._indptr = rows._matrix.shape, self._indptr[start : stop + 1] - own.start
        rows._indices, rows._values = self._indices[own], self._values[own]
        return rows

    def split(self, size: int) -> list["SparseRows"]:
        return [self[start : start + size] for start in range(0, max(1, len(self)), size)]

    def dropped(self, mask: Dropout) -> "SparseRows":
        """Return the rows under the same mask as their dense form would get."""
        mask.check_rows(self._indptr[1:])
        rows, values = copy.copy(self), self._values
        if uses_numba(values):
            salts = column_salts(mask.key, self.shape[1], values.device)
            rows._values = buffers.empty(values.shape, values)
            given = array(mask.ids), mask.key, array(salts), mask.threshold, mask.gain
            sparse_rows.drop(self._lists, given, rows._values.numpy())
        else:
            seeds, salts = mask.seeds_and_salts(self.shape[1])
            seeds = seeds.repeat_interleave(self._indptr.diff(), output_size=len(values))
            rows._values = (
                values * (mix(seeds + salts[self._indices]) >= mask.threshold) * mask.gain
            )
        return rows

    def linear(self, weight: Tensor, bias: Tensor | None) -> Tensor:
        """x Wᵀ + b."""
        if uses_numba(weight):
            return _SparseLinear.apply(replace(self._matrix, values=self._lists[2]), weight, bias)
        out = embedding_bag(
            self._indices.long(),
            weight.T.contiguous(),
            self._indptr[:-1],
            mode="sum",
            per_sample_weights=self._values,
        )
        return out if bias is None else out + bias

    @property
    def _lists(self) -> tuple[NDArray[Any], ...]:
        return self._matrix.indptr, self._matrix.indices, array(self._values)


class _SparseLinear(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, x: SparseMatrix, weight: Tensor, bias: Tensor | None) -> Tensor:
        ctx.x = x
        return x.times(buffers.empty(weight.T.shape, weight).copy_(weight.T), bias)

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor | None, ...]:
        x, sums = ctx.x, buffers.empty((ctx.x.columns, grad.shape[1]), grad).zero_()
        # A band is worth its search in every row only if it holds some of the row's entries.
        most = len(x.values) // (16 * max(1, x.rows))
        bands = threads() * max(1, min(most, sums.nbytes // _BAND_BYTES) // threads())
        sparse_rows.add_transposed_product(x.lists, array(grad), bands, sums.numpy())
        weight_grad = buffers.empty(sums.T.shape, sums).copy_(sums.T)
        return None, weight_grad, grad.sum(0) if ctx.needs_input_grad[2] else None
