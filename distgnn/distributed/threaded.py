"""Several workers inside one process, as threads that take turns. For small trials only."""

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
    """Each worker's result, or the error of the first one that fails."""
    stage, errors = _Stage(workers), []

    def member(rank: int) -> Any:
        with stage.turn:
            try:
                result = work(_ThreadCommunicator(rank, workers, stage=stage))
                stage.meet(rank, "end", None)
                return result
            except BaseException as error:
                errors.append(error)
                stage.barrier.abort()

    with ThreadPoolExecutor(workers) as pool:
        results = list(pool.map(member, range(workers)))
    if errors:
        raise errors[0]
    return results


class _Stage:
    def __init__(self, workers: int) -> None:
        # One thread runs at a time: neither numba's pool nor a user's code need be thread-safe.
        self.turn, self.barrier = threading.Lock(), threading.Barrier(workers)
        self._posted: list[Any] = [None] * workers

    def meet(self, rank: int, purpose: object, value: Any) -> list[Any]:
        self.turn.release()
        try:
            self._posted[rank] = purpose, value
            self.barrier.wait()
            purposes, values = zip(*self._posted, strict=True)
            self.barrier.wait()
        finally:
            self.turn.acquire()
        if any(other != purpose for other in purposes):
            raise OutOfStep
        return list(values)


@dataclass(frozen=True)
class _ThreadCommunicator(Communicator):
    stage: _Stage = field(kw_only=True)

    def all_reduce(self, x: Tensor) -> Tensor:
        return _AllReduce.apply(x, self)

    def all_gather_object(self, value: Any) -> list[Any]:
        return self.stage.meet(self.rank, "each", value)

    def all_to_all_async(
        self, rows: Tensor, sending: Sequence[int], receiving: Sequence[int]
    ) -> Callable[[], Tensor]:
        runs = rows.detach().clone().split(list(sending))
        sent = self.stage.meet(self.rank, ("exchange", rows.shape[1:], rows.dtype), runs)
        return lambda: torch.cat([runs[self.rank] for runs in sent])


class _AllReduce(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, x: Tensor, comm: _ThreadCommunicator) -> Tensor:
        ctx.comm = comm
        parts = comm.stage.meet(comm.rank, ("total", x.shape, x.dtype), x.clone())
        return torch.stack(parts).sum(0)

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor, None]:
        return _AllReduce.forward(ctx, grad, ctx.comm), None
