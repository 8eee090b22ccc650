"""The floor: only the matrix products and aggregations of an epoch, into buffers that exist.

They are recorded from one step of distgnn's own model, so the list cannot fall out of date.
"""

from collections.abc import Callable, Sequence
from contextlib import ExitStack
from functools import cache, partial
from typing import Any
from unittest.mock import patch

import torch
from torch import Tensor, nn

from benchmarks.peers import Step
from distgnn import api
from distgnn.config.files import parse_overrides
from distgnn.distributed.communicator import Communicator
from distgnn.kernels import buffers, lowrank, matmul, narrow
from distgnn.kernels.sparse import SparseMatrix
from distgnn.progress import Progress
from distgnn.training.trainer import build_task


@cache
def _matrix(rows: int, columns: int, role: str, zeros: float) -> Tensor:
    matrix = buffers.empty((rows, columns), torch.empty(0)).uniform_()
    return torch.threshold_(matrix, zeros, 0)


def _stand_in(x: Any, role: str) -> Any:
    """A matrix of the same shape and, since products may skip them, about as many zeros."""
    if not isinstance(x, Tensor):
        return x
    zeros = 0.0 if role == "out" else float((x[:: 1 + len(x) // 256] == 0).float().mean())
    return _matrix(*x.shape, role, round(20 * zeros) / 20)


def floor_step(arguments: Sequence[str]) -> tuple[Step, nn.Module]:
    inputs = api.prepare(arguments[0], parse_overrides(arguments[1:]), Progress())
    task = build_task(inputs.job, inputs.prepared, Communicator(), 0)
    return products_of(lambda: next(task.losses(1)).backward()), task.model


def products_of(work: Callable[[], object]) -> Step:
    """Do the work once, and return a replay of its matrix products and aggregations."""
    calls: list[Callable[[], Any]] = []

    def recording(function: Callable[..., Any], *roles: str) -> Callable[..., Any]:
        def record(*args: Any, **kwargs: Any) -> Any:
            call, before = partial(function, *map(_stand_in, args, roles)), len(calls)
            result = function(*args, **kwargs)
            calls[before:] = [call]  # in place of any product that it handed its work to
            return result

        return record

    with ExitStack() as patches:
        times = recording(SparseMatrix.times, "a", "b")
        patches.enter_context(patch.object(SparseMatrix, "times", times))
        for name, roles in (("product_into", ("out", "a", "b")), ("inner_product", ("a", "b"))):
            for module in (matmul, narrow, lowrank):  # lowrank imports them by name
                recorded = recording(getattr(module, name), *roles)
                patches.enter_context(patch.object(module, name, recorded))
        work()

    def step() -> None:
        for call in calls:
            call()

    return step
