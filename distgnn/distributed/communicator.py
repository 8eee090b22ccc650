"""The process group of a run's workers, and its collectives. A single worker sends nothing."""

import pickle
import platform
import re
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from datetime import timedelta
from threading import Thread
from typing import Any

import torch
import torch.distributed as dist
from torch import Tensor

from distgnn.distributed import clock
from distgnn.errors import ClusterError, PeerLost
from distgnn.kernels import buffers
from distgnn.kernels.precision import narrowed

_PROBE_SECONDS, _PROBE_VALUES = 60, 1 << 22
_SETUP_ERRORS = (
    "ncclUnhandledCudaError|ncclInvalidUsage|shared memory"
    "|Unable to find address for"  # gloo's, for an interface that does not exist
)
_ADVICE = (
    "The usual remedies: enlarge /dev/shm (docker run --shm-size=8g); free memory on the GPUs; set "
    "NCCL_P2P_DISABLE=1 if it hangs on one host; name the hosts' network in NCCL_SOCKET_IFNAME and "
    "GLOO_SOCKET_IFNAME. NCCL_DEBUG=INFO shows more."
)


@dataclass(frozen=True)
class Communicator:
    """A worker's rank and device, and its collectives.

    Every worker must make the same calls in the same order, even one that owns no node.
    """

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
        return x if self.world_size == 1 else _AllReduce.apply(x, self._sum)

    def _sum(self, x: Tensor) -> Tensor:
        total = x.clone(memory_format=torch.contiguous_format)
        with _collective():
            dist.all_reduce(total)
        return total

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
            with _collective():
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
        """Send `sending[r]` consecutive rows to rank r. Call the result to wait for the replies."""
        if self.world_size == 1:
            return lambda: rows
        received = buffers.empty((sum(receiving), *rows.shape[1:]), rows)
        with _collective():
            work = dist.all_to_all_single(
                received, rows.contiguous(), list(receiving), list(sending), async_op=True
            )

        def wait() -> Tensor:
            assert work is not None
            with _collective():
                work.wait()
            return received

        return wait

    def send_activations(
        self, rows: Tensor, sending: Sequence[int], receiving: Sequence[int]
    ) -> Callable[[], Tensor]:
        """As `all_to_all_async`, but in bfloat16 under mixed precision."""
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


class Rendezvous:
    """The key-value store of a torchrun job, which ranks can use before they form a group."""

    def __init__(self, prefix: str) -> None:
        store, self.rank, self.world_size = next(dist.rendezvous("env://"))
        self.store = dist.PrefixStore(prefix, store)

    def set(self, key: str, value: Any) -> None:
        self.store.set(key, pickle.dumps(value).hex())

    def has(self, key: str) -> bool:
        return self.store.check([key])

    def get(self, key: str) -> Any:
        return pickle.loads(bytes.fromhex(self.store.get(key).decode()))

    def increment(self, key: str) -> int:
        """Add one to a counter that starts at zero, and return its new value."""
        return self.store.add(key, 1)

    def all_gather(self, key: str, value: Any) -> list[Any]:
        self.set(f"{key}/{self.rank}", value)
        return [self.get(f"{key}/{rank}") for rank in range(self.world_size)]


@contextmanager
def process_group(
    rendezvous: str | Rendezvous,
    rank: int,
    world_size: int,
    device: torch.device,
    backend: str | None = None,
    timeout: float = 600,
) -> Iterator[Communicator]:
    """Join the other workers, by default over NCCL on GPUs and over gloo on CPUs.

    `rendezvous` is a torch `init_method`, or torchrun's store. After an error the group is not
    destroyed, and the caller must end every worker: NCCL would wait for the peers until the
    time-out, and under gloo they would report a lost worker before the real error is known.
    """
    comm, on_gpu = Communicator(rank, world_size, device), device.type == "cuda"
    if on_gpu:
        torch.cuda.set_device(device)
    with _collective():
        dist.init_process_group(
            backend or ("cpu:gloo,cuda:nccl" if on_gpu else "gloo"),
            init_method=rendezvous if isinstance(rendezvous, str) else None,
            store=None if isinstance(rendezvous, str) else rendezvous.store,
            rank=rank,
            world_size=world_size,
            timeout=timedelta(seconds=timeout),
        )
    if on_gpu:
        probe_collectives(comm, max(_PROBE_SECONDS, timeout / 10))
    yield comm
    dist.destroy_process_group()


def probe_collectives(comm: Communicator, seconds: float) -> None:
    """Try each kind of collective, and raise `ClusterError` on every rank if one fails on any.

    NCCL connects at first use, where it may fail or hang for reasons that outlast a restart.
    """
    problem: str | None = f"no answer within {seconds:g} s"

    def probe() -> None:
        nonlocal problem
        try:
            problem = None if _collectives_are_right(comm) else "wrong values arrived"
        except Exception as error:
            problem = _quoted(error)

    thread = Thread(target=probe, daemon=True)  # a hung NCCL call cannot be interrupted
    thread.start()
    thread.join(seconds)
    # This goes over gloo, so a worker that has died meanwhile still counts as lost.
    reports = comm.all_gather_object((problem, thread.is_alive(), platform.node()))
    failures = [(hung, rank, host, why) for rank, (why, hung, host) in enumerate(reports) if why]
    if failures:
        _, rank, host, why = min(failures)  # a rank that hangs may only wait for one that failed
        raise ClusterError(f"Collectives fail on rank {rank}, on {host}: {why}. {_ADVICE}")


def _collectives_are_right(comm: Communicator) -> bool:
    """Calls torch directly, so that a group of one worker is tried as well."""
    if comm.device.type == "cuda":
        torch.cuda.set_device(comm.device)  # each thread has its own
    per_peer = _PROBE_VALUES // comm.world_size
    sent = torch.full((comm.world_size, per_peer), float(comm.rank), device=comm.device)
    received, ranks = torch.empty_like(sent), torch.arange(comm.world_size, device=comm.device)
    dist.all_to_all_single(received, sent)
    sums = [sent[0, :1].clone(), sent]  # NCCL picks its algorithm, and its connections, by size
    for tensor in sums:
        dist.all_reduce(tensor)
    return bool((received == ranks[:, None]).all()) and all((x == ranks.sum()).all() for x in sums)


@contextmanager
def _collective() -> Iterator[None]:
    """Time a collective, and raise `PeerLost` for those of its failures that a restart may cure."""
    try:
        with clock.blocked():
            yield
    except torch.OutOfMemoryError:
        raise
    except RuntimeError as error:
        text = str(error)
        if re.search(_SETUP_ERRORS, text):
            problem = f"The workers cannot communicate: {_quoted(error)}. {_ADVICE}"
            raise ClusterError(problem) from error
        if re.search("out of memory|allocate memory|CUDA error", text):  # this worker's own
            raise
        what = "was lost, or cannot be reached"
        if re.search("timed? ?out", text, re.IGNORECASE):
            what = "did not answer within cluster.timeout"
        raise PeerLost(f"Another worker {what}.") from error


def _quoted(error: Exception) -> str:
    """The error on one line, without its C++ stack. NCCL gives the cause last."""
    return " ".join(str(error).partition("Exception raised from")[0].split()).rstrip(".")


class _AllReduce(torch.autograd.Function):
    """A sum over the workers. Each has a share of the loss, so the gradients are summed too."""

    @staticmethod
    def forward(ctx: Any, x: Tensor, sum_over_workers: Callable[[Tensor], Tensor]) -> Tensor:
        ctx.sum_over_workers = sum_over_workers
        return sum_over_workers(x)

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor, None]:
        return ctx.sum_over_workers(grad), None
