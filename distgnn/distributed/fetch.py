"""Bringing in chosen rows from their owners, and sending the gradients back."""

from typing import Any

import numpy as np
import torch
from torch import Tensor

from distgnn.distributed.communicator import Communicator
from distgnn.kernels import buffers
from distgnn.kernels.adjacency import Array
from distgnn.kernels.mapped import upload
from distgnn.kernels.rows import add_rows, take_rows


def fetch_rows(x: Tensor, wanted: Array, bounds: list[int], comm: Communicator) -> Tensor:
    """The rows `wanted`, sorted and distinct, of the matrix of which each worker holds its `x`."""
    receiving = np.diff(np.searchsorted(wanted, bounds)).tolist()
    asked, sending = comm.all_to_all(upload(wanted, comm.device), receiving)
    return _Fetch.apply(x, asked - bounds[comm.rank], sending, receiving, comm)


class _Fetch(torch.autograd.Function):
    @staticmethod
    def forward(
        ctx: Any,
        x: Tensor,
        asked: Tensor,
        sending: list[int],
        receiving: list[int],
        comm: Communicator,
    ) -> Tensor:
        ctx.route, ctx.shape = (asked, sending, receiving, comm), x.shape
        return comm.send_activations(take_rows(x, asked), sending, receiving)()

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor | None, ...]:
        asked, sending, receiving, comm = ctx.route
        wait = comm.send_activations(grad, receiving, sending)
        out = buffers.empty(ctx.shape, grad).zero_()
        # A peer at a time, since two peers may have asked for the same row.
        for rows, arrived in zip(asked.split(sending), wait().split(sending), strict=True):
            add_rows(out, rows, arrived)
        return out, None, None, None, None
