"""A sparse matrix times a dense one, in place and in a fixed order of summation."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from distgnn.kernels.gpu.launch import aligned, dense_rows, launch, tile_for, tiles
from distgnn.kernels.mapped import upload

_LONGEST = 128
"""A hub's row is cut into segments of this length, whose sums a second launch adds up."""
_WINDOW = 1024
"""Segments are sorted by length within runs of this many, which keeps neighbours in cache."""
_COLUMNS, _VALUES, _UNROLL, _WARPS = 128, 512, 4, 4


class Pattern:
    """Where a compressed sparse matrix has entries, on a device."""

    def __init__(self, indptr: NDArray[Any], indices: NDArray[Any], device: torch.device) -> None:
        self._indptr, self._device = indptr, device
        self._indices = upload(indices.astype(np.int32, copy=False), device)

    def multiply(
        self, values: Tensor, x: Tensor, bias: Tensor | None, accumulate: bool, out: Tensor
    ) -> None:
        """out = A x + bias, or out += A x, which leaves the rows without entries untouched."""
        plan = self._filled_rows if accumulate else self._all_rows
        parts = x.new_empty(len(plan.ones), x.shape[1])
        _run(plan.segments, self._indices, values, dense_rows(x), bias, accumulate, out, parts)
        if len(parts):
            _run(plan.hubs, plan.parts, plan.ones, parts, bias, accumulate, out, parts[:0])

    @cached_property
    def _all_rows(self) -> "_Plan":
        return _Plan.of(self._indptr, np.arange(len(self._indptr) - 1), self._device)

    @cached_property
    def _filled_rows(self) -> "_Plan":
        return _Plan.of(self._indptr, np.flatnonzero(np.diff(self._indptr)), self._device)


@dataclass(frozen=True)
class _Plan:
    """The work of a product, in segments: columns of a first entry, a length and a target.

    A target is a row of the result or, if it is ~i, the i-th part of a hub's sum.
    """

    segments: Tensor
    hubs: Tensor
    """With `parts` as its indices and `ones` as its values, the matrix that adds up the parts."""
    parts: Tensor
    ones: Tensor

    @classmethod
    def of(cls, indptr: NDArray[Any], rows: NDArray[Any], device: torch.device) -> "_Plan":
        lengths = indptr[rows + 1] - indptr[rows]
        counts = np.maximum(-(-lengths // _LONGEST), 1)
        owners = np.repeat(np.arange(len(rows)), counts)
        offsets = (np.arange(len(owners)) - (np.cumsum(counts) - counts)[owners]) * _LONGEST
        targets, is_hub = rows[owners], counts > 1
        starts, sizes = indptr[targets] + offsets, np.minimum(lengths[owners] - offsets, _LONGEST)
        parts = np.arange(counts[is_hub].sum())
        targets[is_hub[owners]] = ~parts
        # The segments of one program take as long as the longest of them.
        order = np.argsort(np.arange(len(sizes)) // _WINDOW * (_LONGEST + 1) - sizes, kind="stable")
        counts = counts[is_hub]
        arrays = (
            np.stack([starts[order], sizes[order], targets[order]], dtype=np.int64),
            np.stack([np.cumsum(counts) - counts, counts, rows[is_hub]], dtype=np.int64),
            parts.astype(np.int32),
            np.ones(len(parts), np.float32),
        )
        return cls(*(upload(array, device) for array in arrays))


def _run(
    segments: Tensor,
    indices: Tensor,
    values: Tensor,
    x: Tensor,
    bias: Tensor | None,
    accumulate: bool,
    out: Tensor,
    parts: Tensor,
) -> None:
    count, columns = segments.shape[1], tile_for(x.shape[1], _COLUMNS)
    launch(
        "spmm.multiply",
        (tiles(count, _VALUES // columns), tiles(x.shape[1], columns)),
        (out, parts),
        *(segments, indices, values, x, x if bias is None else bias.contiguous()),
        *(count, int(bias is not None), int(accumulate)),
        *aligned(x.shape[1], x.stride(0), out.stride(0)),
        *(_VALUES // columns, columns, _UNROLL),
        num_warps=_WARPS,
    )
