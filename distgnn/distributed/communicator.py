"""The workers of one run, and the collectives between them. One worker alone sends nothing."""

import pickle
import re
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from datetime import timedelta
from typing import Any

import torch
import torch.distributed as dist
from torch import Tensor

from distgnn.distributed import clock
from distgnn.errors import PeerLost
from distgnn.kernels import buffers
from distgnn.kernels.precision import narrowed


@dataclass(frozen=True)
class Communicator:
    """Every worker must make the same calls in the same order, even one that owns nothing."""

    rank: int = 0
    world_size: int = 1
    device: torch.device = field(default_factory=lambda: torch.device("cpu"))

    @property
    def is_main(self) -> bool:
        return self.rank == 0

    def share(self, count: int) -> slice:
        """This worker's even part of `count` things."""
        return slice(
            count * self.rank // self.world_size, count * (self.rank + 1) // self.world_size
        )

    def all_reduce(self, x: Tensor) -> Tensor:
        """The sum of every worker's x, with a gradient."""
        return x if self.world_size == 1 else _AllReduce.apply(x)

    def all_reduce_in_place(self, tensors: Sequence[Tensor]) -> None:
        """Replace each tensor by its sum over the workers, in one collective."""
        if self.world_size > 1:
            totals = self.all_reduce(torch.cat([tensor.flatten() for tensor in tensors]))
            for tensor, total in zip(
                tensors, totals.split([t.numel() for t in tensors]), strict=True
            ):
                tensor.copy_(total.view_as(tensor))

    def all_gather_object(self, value: Any) -> list[Any]:
        """Every worker's small Python value, in rank order."""
        values = [value] * self.world_size
        if self.world_size > 1:
            with _peers():
                dist.all_gather_object(values, value)
        return values

    def broadcast_object(self, value: Any) -> Any:
        """The main worker's small Python value."""
        return self.all_gather_object(value if self.is_main else None)[0]

    def barrier(self) -> None:
        """Wait until every worker is here."""
        self.all_gather_object(None)

    def any(self, *flags: bool) -> list[bool]:
        """For each flag, whether any worker has it set. It does not wait for a GPU."""
        counts = torch.tensor(flags, dtype=torch.int32)
        return [count > 0 for count in self.all_reduce(counts).tolist()]

    def all_to_all_async(
        self, rows: Tensor, sending: Sequence[int], receiving: Sequence[int]
    ) -> Callable[[], Tensor]:
        """Send runs of rows to the workers in rank order. Call the result to wait for theirs."""
        if self.world_size == 1:
            return lambda: rows
        received = buffers.empty((sum(receiving), *rows.shape[1:]), rows)
        with _peers():
            work = dist.all_to_all_single(
                received, rows.contiguous(), list(receiving), list(sending), async_op=True
            )

        def wait() -> Tensor:
            assert work is not None
            with _peers():
                work.wait()
            return received

        return wait

    def send_activations(
        self, rows: Tensor, sending: Sequence[int], receiving: Sequence[int]
    ) -> Callable[[], Tensor]:
        """As `all_to_all_async`, for activations and gradients, which may travel at half width."""
        wait, dtype = self.all_to_all_async(narrowed(rows), sending, receiving), rows.dtype
        return lambda: wait().to(dtype)

    def all_to_all(self, rows: Tensor, sending: Sequence[int]) -> tuple[Tensor, list[int]]:
        """As `all_to_all_async`, when the receivers do not know what to expect."""
        if self.world_size == 1:
            return rows, list(sending)
        ones = [1] * self.world_size
        counts = torch.tensor(sending)  # on the host, so that no GPU is waited for
        receiving = self.all_to_all_async(counts, ones, ones)().tolist()
        return self.all_to_all_async(rows, sending, receiving)(), receiving

    def gather(self, rows: Tensor) -> Tensor:
        """All workers' rows on the main worker, in rank order, and none on the others."""
        return self.all_to_all(rows, [len(rows)] + [0] * (self.world_size - 1))[0]


@contextmanager
def process_group(
    meeting: str,
    rank: int,
    size: int,
    device: torch.device,
    backend: str | None = None,
    timeout: float = 600,
) -> Iterator[Communicator]:
    """Join the other workers at a torch `init_method` address: over NCCL on GPUs, else gloo."""
    _join(device, backend, timeout, init_method=meeting, rank=rank, world_size=size)
    try:
        yield Communicator(rank, size, device)
    finally:
        dist.destroy_process_group()


class Rendezvous:
    """The store that torchrun's environment names. Workers can post to it before they join."""

    def __init__(self, name: str) -> None:
        store, self._rank, self._size = next(dist.rendezvous("env://"))
        self._store = dist.PrefixStore(name, store)

    def post(self, name: str, value: Any) -> None:
        self._store.set(name, pickle.dumps(value).hex())

    def has(self, name: str) -> bool:
        return self._store.check([name])

    def read(self, name: str) -> Any:
        return pickle.loads(bytes.fromhex(self._store.get(name).decode()))

    def count(self, name: str) -> int:
        """How many workers have called this so far, this one included."""
        return self._store.add(name, 1)

    @contextmanager
    def process_group(self, device: torch.device, timeout: float) -> Iterator[Communicator]:
        _join(device, None, timeout, store=self._store, rank=self._rank, world_size=self._size)
        yield Communicator(self._rank, self._size, device)
        # Not after an error: leaving would fail the others first, or wait for them forever.
        dist.destroy_process_group()


def _join(device: torch.device, backend: str | None, timeout: float, **where: Any) -> None:
    if device.type == "cuda":
        torch.cuda.set_device(device)
    backend = backend or ("cpu:gloo,cuda:nccl" if device.type == "cuda" else "gloo")
    with _peers():
        dist.init_process_group(backend, timeout=timedelta(seconds=timeout), **where)


@contextmanager
def _peers() -> Iterator[None]:
    """Tell a failure to reach the others, which is worth a restart, from an error in the job."""
    try:
        with clock.blocked():
            yield
    except torch.OutOfMemoryError:
        raise
    except RuntimeError as error:
        what = "did not answer within cluster.timeout"
        if not re.search("timed? ?out", str(error), re.IGNORECASE):
            what = "was lost, or cannot be reached"
        raise PeerLost(f"Another worker {what}.") from error


class _AllReduce(torch.autograd.Function):
    """Each worker's loss is its share of the whole, so the backward of a sum is a sum again."""

    @staticmethod
    def forward(ctx: Any, x: Tensor) -> Tensor:
        total = x.clone(memory_format=torch.contiguous_format)
        with _peers():
            dist.all_reduce(total)
        return total

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> Tensor:
        return _AllReduce.forward(ctx, grad)
