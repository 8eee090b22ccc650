"""An operator's rows on one worker, and the halo exchange that completes their product.

Each transfer overlaps with a product: first that of the worker's own columns, then that of the
rows that came before. On a GPU with room for them, all halo rows come in one all-to-all. Otherwise
they come a peer at a time, in a ring. None is kept for backward, which sends the gradients the
opposite way.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from itertools import pairwise, product
from typing import Any

import numpy as np
import torch
from torch import Tensor

from distgnn.distributed.communicator import Communicator
from distgnn.kernels.adjacency import Array, Operator
from distgnn.kernels.chunks import row_limit
from distgnn.kernels.mapped import upload
from distgnn.kernels.matmul import column_sums
from distgnn.kernels.rows import add_rows, take_rows
from distgnn.kernels.sparse import SparseMatrix

# Several transfers are in memory at once, so those of a large shard go in pieces.
_LARGE_SHARD_ROWS, _PIECES = 1 << 17, 8
# A GPU gives its transfers an eighth of its memory. Four are alive at once, of about 256 columns.
_GPU_BYTES_A_ROW = 8 * 4 * 1024
_META_BYTES = 24 << 30

_Part = tuple[SparseMatrix, Array]
"""The edges from some halo rows, and those rows' places in the partition."""


@dataclass(frozen=True)
class _Round:
    """One transfer each way."""

    block: SparseMatrix
    """The edges from the rows that arrive."""
    receiving: list[int]
    wanted_rows: Tensor
    """This worker's rows that leave."""
    sending: list[int]
    summing: SparseMatrix | None
    """Where several peers may want one row, the matrix that adds up its gradients."""


class ShardedOperator:
    def __init__(
        self, operator: Operator, rows: Array, bounds: list[int], comm: Communicator
    ) -> None:
        """`rows` lie within this worker's `bounds`, in order. All workers build theirs together."""
        self._comm = comm
        self._own = operator.block(rows, bounds[comm.rank], bounds[comm.rank + 1])
        self._own_is_symmetric = operator.symmetric and self._own.rows == self._own.columns
        self._rounds = []
        for block, halo in _halo_parts(operator, rows, bounds, comm):
            receiving = np.diff(np.searchsorted(halo, bounds)).tolist()
            asked, sending = comm.all_to_all(torch.from_numpy(halo), receiving)
            wanted = asked.numpy() - bounds[comm.rank]
            summing = None
            if np.count_nonzero(sending) > 1:
                ones = np.ones(len(wanted), block.values.dtype)
                lists = np.arange(len(wanted) + 1), wanted.astype(np.int32), ones
                summing = SparseMatrix(*lists, self._own.columns).transposed
            wanted_rows = upload(wanted, comm.device)
            self._rounds.append(_Round(block, receiving, wanted_rows, sending, summing))

    def __call__(self, x: Tensor, bias: Tensor | None = None) -> Tensor:
        """S x + bias, where each worker gives its own rows of x."""
        return _Aggregate.apply(x, bias, self)

    def times(self, x: Tensor, bias: Tensor | None) -> Tensor:
        return self._with_halo(x, lambda: self._own.times(x, bias))

    def add_times(self, x: Tensor, out: Tensor) -> None:
        """out += S x. Not recorded by autograd."""
        self._with_halo(x, lambda: self._own.add_times(x, out))

    def _with_halo(self, x: Tensor, own_part: Callable[[], Tensor]) -> Tensor:
        def send(turn: _Round) -> Callable[[], Tensor]:
            rows = take_rows(x, turn.wanted_rows)
            return self._comm.send_activations(rows, turn.sending, turn.receiving)

        transfers = map(send, self._rounds)
        pending = next(transfers, None)
        out = own_part()
        for turn in self._rounds:
            assert pending is not None
            halo, pending = pending(), next(transfers, None)
            turn.block.add_times(halo, out)
        return out

    def transposed_times(self, grad: Tensor) -> Tensor:
        def send(turn: _Round) -> Callable[[], Tensor]:
            rows = turn.block.transposed.times(grad)
            return self._comm.send_activations(rows, turn.receiving, turn.sending)

        transfers = map(send, self._rounds)
        pending = next(transfers, None)
        out = (self._own if self._own_is_symmetric else self._own.transposed).times(grad)
        for turn in self._rounds:
            assert pending is not None
            arrived, pending = pending(), next(transfers, None)
            if turn.summing:
                turn.summing.add_times(arrived, out)
            else:
                add_rows(out, turn.wanted_rows, arrived)
        return out


def _halo_parts(
    operator: Operator, rows: Array, bounds: list[int], comm: Communicator
) -> Iterator[_Part]:
    """Cut the halo into transfers, as many on every worker."""
    if comm.world_size == 1:
        return
    largest = max(high - low for low, high in pairwise(bounds))
    pieces = _PIECES if largest > row_limit(_LARGE_SHARD_ROWS) else 1
    if room := _gpu_transfer_rows(comm):
        others = operator.block(rows, 0, bounds[-1]).outside(*bounds[comm.rank :][:2])
        block, halo = others.without_empty_columns()
        # Without a next round, only half as many transfers are alive.
        if max(comm.all_gather_object(len(halo))) <= 2 * room:
            yield block, halo
            return
        pieces = min(_PIECES, -(-largest // room))
    for turn, piece in product(range(1, comm.world_size), range(pieces)):
        peer = (comm.rank - turn) % comm.world_size
        start, size = bounds[peer], bounds[peer + 1] - bounds[peer]
        low, high = start + size * piece // pieces, start + size * (piece + 1) // pieces
        block, halo = operator.block(rows, low, high).without_empty_columns()
        yield block, halo + low


def _gpu_transfer_rows(comm: Communicator) -> int | None:
    """How many rows the smallest GPU has room for in one transfer. None on the CPU."""
    if comm.device.type == "cpu":
        return None
    memory = _META_BYTES
    if comm.device.type == "cuda":
        memory = torch.cuda.get_device_properties(comm.device).total_memory
    return row_limit(min(comm.all_gather_object(memory)) // _GPU_BYTES_A_ROW)


class _Aggregate(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, x: Tensor, bias: Tensor | None, operator: ShardedOperator) -> Tensor:
        ctx.operator = operator
        return operator.times(x, bias)

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor | None, ...]:
        x_grad = ctx.operator.transposed_times(grad) if ctx.needs_input_grad[0] else None
        return x_grad, column_sums(grad) if ctx.needs_input_grad[1] else None, None
