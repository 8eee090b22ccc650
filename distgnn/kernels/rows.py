"""Picking rows out of a matrix, and adding them back."""

from typing import Any

import torch
from torch import Tensor

from distgnn.kernels import buffers
from distgnn.kernels.backend import array, uses_numba
from distgnn.kernels.cpu import spmm


def take_rows(x: Tensor, rows: Tensor) -> Tensor:
    """x[rows], for distinct rows."""
    return _TakeRows.apply(x, rows)


def add_rows(out: Tensor, rows: Tensor, x: Tensor) -> None:
    """out[rows] += x, for distinct rows. Not recorded by autograd."""
    if uses_numba(x):
        spmm.add_rows(out.detach().numpy(), array(rows), array(x))
    else:
        out.index_add_(0, rows, x)


class _TakeRows(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, x: Tensor, rows: Tensor) -> Tensor:
        ctx.rows, ctx.shape = rows, x.shape
        return torch.index_select(x, 0, rows, out=buffers.empty((len(rows), x.shape[1]), x))

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor, None]:
        spread = buffers.empty(ctx.shape, grad).zero_()
        add_rows(spread, ctx.rows, grad)
        return spread, None
