"""One worker of many, run without the others, to measure what it holds and sends."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any

from torch import Tensor

from distgnn.distributed.communicator import Communicator
from distgnn.kernels import buffers


@dataclass(frozen=True)
class FakeCommunicator(Communicator):
    """The main worker. Its peers do as it does, but all that they send is zeros."""

    extra_rows: int = 0
    """How many more rows each peer asks of this worker than this worker asks of it."""
    sent: list[tuple[int, int]] = field(default_factory=list)
    """The rows and the bytes of each transfer of activations or their gradients."""
    reduced: list[int] = field(default_factory=list)
    """The bytes of each gradient that was summed."""

    def all_reduce(self, x: Tensor) -> Tensor:
        return x if self.world_size == 1 else x * self.world_size

    def all_reduce_in_place(self, tensors: Sequence[Tensor]) -> None:
        if self.world_size > 1:
            self.reduced.extend(tensor.nbytes for tensor in tensors if tensor.ndim)
        super().all_reduce_in_place(tensors)

    def all_gather_object(self, value: Any) -> list[Any]:
        return [value] * self.world_size

    def all_to_all_async(
        self, rows: Tensor, sending: Sequence[int], receiving: Sequence[int]
    ) -> Callable[[], Tensor]:
        if self.world_size == 1:
            return lambda: rows
        if rows.is_floating_point() and (leaving := sum(sending[1:])):
            self.sent.append((leaving, leaving * rows.nbytes // len(rows)))
        received = buffers.empty((sum(receiving), *rows.shape[1:]), rows).zero_()
        return lambda: (rows, received)[1]  # a real transfer, too, holds both until it ends

    def all_to_all(self, rows: Tensor, sending: Sequence[int]) -> tuple[Tensor, list[int]]:
        peers = (count and count + self.extra_rows for count in reversed(sending[1:]))
        receiving = [sending[0], *peers]
        return self.all_to_all_async(rows, sending, receiving)(), receiving

    def gather(self, rows: Tensor) -> Tensor:
        return rows if self.world_size == 1 else rows.repeat_interleave(self.world_size, 0)
