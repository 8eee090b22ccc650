"""An operator's rows on one worker, and the halo exchange that completes their product.

Halo rows come a peer at a time, in a ring, and each transfer overlaps with a product: first that
of the worker's own columns, then that of the previous peer's. None is kept for backward, which
sends the gradients the opposite way.
"""

from collections.abc import Callable
from dataclasses import dataclass
from itertools import pairwise, product
from typing import Any

import torch
from torch import Tensor

from distgnn.distributed.communicator import Communicator
from distgnn.kernels.adjacency import Array, Operator
from distgnn.kernels.chunks import row_limit
from distgnn.kernels.mapped import upload
from distgnn.kernels.rows import add_rows, take_rows
from distgnn.kernels.sparse import SparseMatrix

# Several transfers are in memory at once, so those of a large shard go in pieces.
_LARGE_SHARD_ROWS, _PIECES = 1 << 17, 8
# On a GPU each piece costs a pass over the rows that it reaches, so there are as few as will keep
# four transfers of 256 columns within an eighth of its memory.
_GPU_BYTES_A_ROW = 4 * 1024 * 8
_META_BYTES = 24 << 30


@dataclass(frozen=True)
class _Round:
    """One turn of the ring: receive from one peer while sending to another."""

    block: SparseMatrix
    """The edges from the rows that arrive."""
    receiving: list[int]
    wanted_rows: Tensor
    """This worker's rows that leave."""
    sending: list[int]


class ShardedOperator:
    def __init__(
        self, operator: Operator, rows: Array, bounds: list[int], comm: Communicator
    ) -> None:
        """`rows` lie within this worker's `bounds`, in order. All workers build theirs together."""
        self._comm = comm
        self._own = operator.block(rows, bounds[comm.rank], bounds[comm.rank + 1])
        self._own_is_symmetric = operator.symmetric and self._own.rows == self._own.columns
        self._rounds = []
        pieces = _pieces(max(high - low for low, high in pairwise(bounds)), comm)
        for turn, piece in product(range(1, comm.world_size), range(pieces)):
            peer = (comm.rank - turn) % comm.world_size
            start, size = bounds[peer], bounds[peer + 1] - bounds[peer]
            low, high = size * piece // pieces, size * (piece + 1) // pieces
            block, halo = operator.block(rows, start + low, start + high).without_empty_columns()
            halo += low
            receiving = [len(halo) if rank == peer else 0 for rank in range(comm.world_size)]
            wanted_rows, sending = comm.all_to_all(upload(halo, comm.device), receiving)
            self._rounds.append(_Round(block, receiving, wanted_rows, sending))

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
            add_rows(out, turn.wanted_rows, arrived)
        return out


def _pieces(largest_shard: int, comm: Communicator) -> int:
    """Into how many transfers each peer's halo rows are cut. All workers agree on it."""
    if comm.device.type == "cpu":
        return _PIECES if largest_shard > row_limit(_LARGE_SHARD_ROWS) else 1
    memory = _META_BYTES
    if comm.device.type == "cuda":
        memory = torch.cuda.get_device_properties(comm.device).total_memory
    rows = row_limit(min(comm.all_gather_object(memory)) // _GPU_BYTES_A_ROW)
    return min(_PIECES, max(1, -(-largest_shard // rows)))


class _Aggregate(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, x: Tensor, bias: Tensor | None, operator: ShardedOperator) -> Tensor:
        ctx.operator = operator
        return operator.times(x, bias)

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor | None, ...]:
        x_grad = ctx.operator.transposed_times(grad) if ctx.needs_input_grad[0] else None
        return x_grad, grad.sum(0) if ctx.needs_input_grad[1] else None, None
