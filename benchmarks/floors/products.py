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
def _matrix(rows: int, columns: int, role: str) -> Tensor:
    return buffers.empty((rows, columns), torch.empty(0)).normal_()


def _stand_in(x: Any, role: str) -> Any:
    return _matrix(*x.shape, role) if isinstance(x, Tensor) else x


def floor_step(arguments: Sequence[str]) -> tuple[Step, nn.Module]:
    inputs = api.prepare(arguments[0], parse_overrides(arguments[1:]), Progress())
    task = build_task(inputs.job, inputs.prepared, Communicator(), 0)
    return products_of(lambda: next(task.losses(1)).backward()), task.model


def products_of(work: Callable[[], object]) -> Step:
    """Do the work once, and return a replay of its matrix products and aggregations."""
    calls: list[Callable[[], Any]] = []

    def recording(function: Callable[..., Any], operands: int) -> Callable[..., Any]:
        def record(*args: Any, **kwargs: Any) -> Any:
            calls.append(partial(function, *map(_stand_in, args[:operands], "abc")))
            return function(*args, **kwargs)

        return record

    with ExitStack() as patches:
        patches.enter_context(patch.object(SparseMatrix, "times", recording(SparseMatrix.times, 2)))
        for name, operands in (("product_into", 3), ("inner_product", 2)):
            for module in (matmul, narrow, lowrank):  # lowrank imports them by name
                patches.enter_context(
                    patch.object(module, name, recording(getattr(module, name), operands))
                )
        work()

    def step() -> None:
        for call in calls:
            call()

    return step
