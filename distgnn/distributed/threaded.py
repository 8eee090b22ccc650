"""A process group of threads in one process, for checks on small graphs."""

import threading
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from typing import Any, TypeVar

import torch
from torch import Tensor

from distgnn.distributed.communicator import Communicator

Result = TypeVar("Result")


class OutOfStep(Exception):
    """The workers reached different collectives, where real ones would wait forever."""


def run_threaded(work: Callable[[Communicator], Result], workers: int) -> list[Result]:
    """Run the work on each rank. Returns their results, or raises the first error."""
    group, errors = _ThreadedGroup(workers), []

    def run_rank(rank: int) -> Any:
        with group.lock:
            try:
                result = work(_ThreadCommunicator(rank, workers, group=group))
                group.all_gather(rank, "end", None)
                return result
            except BaseException as error:
                errors.append(error)
                group.barrier.abort()

    with ThreadPoolExecutor(workers) as pool:
        results = list(pool.map(run_rank, range(workers)))
    if errors:
        raise errors[0]
    return results


class _ThreadedGroup:
    def __init__(self, workers: int) -> None:
        # One thread runs at a time: neither numba's pool nor a user's code need be thread-safe.
        self.lock, self.barrier = threading.Lock(), threading.Barrier(workers)
        self._slots: list[Any] = [None] * workers

    def all_gather(self, rank: int, operation: object, value: Any) -> list[Any]:
        """Every rank's value. `operation` names the collective, which must be the same on all."""
        self.lock.release()
        try:
            self._slots[rank] = operation, value
            self.barrier.wait()
            operations, values = zip(*self._slots, strict=True)
            self.barrier.wait()
        finally:
            self.lock.acquire()
        if any(other != operation for other in operations):
            raise OutOfStep
        return list(values)


@dataclass(frozen=True)
class _ThreadCommunicator(Communicator):
    group: _ThreadedGroup = field(kw_only=True)

    def _sum(self, x: Tensor) -> Tensor:
        parts = self.group.all_gather(self.rank, ("all_reduce", x.shape, x.dtype), x.clone())
        return torch.stack(parts).sum(0)

    def all_gather_object(self, value: Any) -> list[Any]:
        return self.group.all_gather(self.rank, "all_gather", value)

    def all_to_all_async(
        self, rows: Tensor, sending: Sequence[int], receiving: Sequence[int]
    ) -> Callable[[], Tensor]:
        runs = rows.detach().clone().split(list(sending))
        sent = self.group.all_gather(self.rank, ("all_to_all", rows.shape[1:], rows.dtype), runs)
        return lambda: torch.cat([runs[self.rank] for runs in sent])
