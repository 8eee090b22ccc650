"""Count the bytes that a training step writes and holds on a GPU, without one.

    python -m benchmarks.traffic [--scale 0.1] [--models gcn gat] [--data path/to/ogbn_products]

The step runs on torch's `meta` device, which allocates as a GPU does and computes nothing.
It exits with 1 if a model writes more than its plain torch form, or if the aggregations of four
workers together write over three times as much as those of one.
"""

import argparse
import sys
import threading
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field
from functools import partial, wraps
from pathlib import Path
from typing import Any
from unittest.mock import patch

import numpy as np
import torch
from torch import Tensor
from torch.utils._pytree import tree_leaves

from benchmarks.gpu.check import ROOT
from benchmarks.gpu.graphs import graph_file
from benchmarks.gpu.timing import SHAPES
from distgnn import api
from distgnn.distributed.communicator import Communicator
from distgnn.distributed.halo import ShardedOperator
from distgnn.distributed.threaded import run_threaded
from distgnn.kernels import norm
from distgnn.kernels.allocations import AllocationTrace
from distgnn.kernels.backend import reference_kernels
from distgnn.kernels.gpu import launch
from distgnn.kernels.random import Dropout
from distgnn.progress import Progress
from distgnn.tasks.registry import task_type

META, WORKERS, MOST_GROWTH = torch.device("meta"), 4, 3
_LAYERS = {"layers": 3, "hidden": 256, "dropout": 0.5}
MODELS: dict[str, dict[str, Any]] = {
    **{
        name: {"name": name, **_LAYERS} for name in ("mlp", "gcn", "sage", "gat", "gin", "gatedgcn")
    },
    "lrga": {"name": "gcn", "lrga_rank": 50, **_LAYERS},
    "sign": {"name": "sign", **_LAYERS},
    "gnamrff": {"name": "gnamrff", "order": 5, "frequencies": 40},
}

_worker = threading.local()


class StepTrace(AllocationTrace):
    """Adds up what torch's operations and Triton's kernels write, and what arrives from peers."""

    def __init__(self) -> None:
        super().__init__(META)
        self.written: Counter[str] = Counter()
        self.aggregating = False

    def __torch_dispatch__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        result, name = super().__torch_dispatch__(func, types, args, kwargs), func.__name__
        if not func.is_view and not name.startswith("_unsafe_view") and "empty" not in name:
            # Adding some rows in place writes only those.
            written = args[3] if name.startswith(("index_add_", "scatter_reduce_")) else result
            size = sum(x.nbytes for x in tree_leaves(written) if torch.is_tensor(x) and x.is_meta)
            self.add(size, name.startswith("index_select"))
        return result

    def add(self, size: int, in_transit: bool = False) -> None:
        self.written[("halo" if in_transit else "aggregation") if self.aggregating else "rest"] += (
            size
        )

    def peak(self) -> int:
        return int(np.cumsum([event.size for event in self.events]).max())


@dataclass(frozen=True)
class _MetaCommunicator(Communicator):
    """Row counts and ids go to the other threads. Of the rest, only the sizes matter."""

    host: Communicator = field(kw_only=True)

    def all_reduce(self, x: Tensor) -> Tensor:
        return x.clone() if x.is_meta else self.host.all_reduce(x)

    def all_gather_object(self, value: Any) -> list[Any]:
        return self.host.all_gather_object(value)

    def all_to_all_async(
        self, rows: Tensor, sending: Sequence[int], receiving: Sequence[int]
    ) -> Callable[[], Tensor]:
        if not rows.is_meta:
            return self.host.all_to_all_async(rows, sending, receiving)
        received = rows.new_empty(sum(receiving), *rows.shape[1:])
        _worker.trace.add(received.nbytes, in_transit=True)
        return lambda: (rows, received)[1]  # a transfer holds both until it ends


def _count_launch(kernel: str, results: Sequence[Tensor], given: Sequence[Any]) -> None:
    size = sum(result.nbytes for result in results)
    if kernel == "spmm.multiply":  # a row for each segment
        size = given[0].shape[1] * results[0].shape[1] * results[0].itemsize
    elif kernel.startswith("edges.gate"):  # each edge adds to two or three sums
        size = results[0].nbytes * (3 if kernel == "edges.gate" else 4)
    _worker.trace.add(size)


def _as_aggregation(method: Callable[..., Tensor]) -> Callable[..., Tensor]:
    @wraps(method)
    def marked(*arguments: Any) -> Tensor:
        _worker.trace.aggregating = True
        result = method(*arguments)
        _worker.trace.aggregating = False
        return result

    return marked


def _torch_dropout(dropout: Dropout, x: Tensor) -> Tensor:
    return torch.native_dropout(x, dropout.rate, True)[0] if dropout.rate else x


def _torch_norm(x: Tensor, weight: Tensor, bias: Tensor, _: Any, dropout: Dropout, __: bool) -> Any:
    y, *moments = torch.native_batch_norm(x, weight, bias, None, None, True, 0, 1e-5)
    return _torch_dropout(dropout, y.relu()), [moment.detach() for moment in moments]


@contextmanager
def _instrumented(plain: bool) -> Iterator[None]:
    """The plain form is each kernel's reference, but with torch's fused dropout and batch norm."""
    with ExitStack() as stack:
        stack.enter_context(patch.object(launch, "on_meta", _count_launch))
        for name in ("times", "transposed_times"):
            marked = _as_aggregation(getattr(ShardedOperator, name))
            stack.enter_context(patch.object(ShardedOperator, name, marked))
        if plain:
            stack.enter_context(reference_kernels())
            stack.enter_context(patch.object(Dropout, "reference", _torch_dropout))
            stack.enter_context(patch.object(norm, "_reference", _torch_norm))
        yield


def _second_step(inputs: Any, host: Communicator) -> StepTrace:
    comm = _MetaCommunicator(host.rank, host.world_size, META, host=host)
    with StepTrace() as _worker.trace:
        job, prepared = inputs.job, inputs.prepared
        task = task_type(job, prepared.graph.info).build(job, prepared, comm)
        for epoch in (1, 2):  # the first uploads the graph
            _worker.trace.written.clear()
            next(task.losses(epoch)).backward()
    return _worker.trace


def count(inputs: Any, workers: int, plain: bool) -> tuple[Counter[str], int]:
    """The bytes that all workers write in a step, by kind, and the most that one of them holds."""
    with _instrumented(plain):
        traces = run_threaded(partial(_second_step, inputs), workers)
    return sum((trace.written for trace in traces), Counter()), max(t.peak() for t in traces)


def main(arguments: Sequence[str] | None = None) -> int:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--scale", type=float, default=0.1, help="this share of products' nodes")
    parser.add_argument("--data", type=Path, help="a graph in place of the generated one")
    parser.add_argument("--models", nargs="+", choices=MODELS, default=list(MODELS))
    parser.add_argument("--folder", type=Path, default=ROOT / "build" / "traffic")
    given, sound = parser.parse_args(arguments), True
    path = given.data or graph_file(SHAPES["products"].scaled(given.scale), given.folder).path
    print("| Model | Workers | Written, GB | Plain torch | Held by a worker, GB | Plain torch "
          "| Aggregations | With halo copies |\n|---|" + "--:|" * 7)  # fmt: skip
    for name in given.models:
        job = {"data": {"path": str(path)}, "model": MODELS[name], "cache_dir": str(given.folder)}
        inputs, alone = api.prepare(job, {}, Progress()), 0
        for workers in (1, WORKERS):
            (ours, held), (plain, plain_held) = (count(inputs, workers, p) for p in (False, True))
            alone = alone or ours["aggregation"]
            sizes = [
                f"{size / 1e9:.2f}" for size in (ours.total(), plain.total(), held, plain_held)
            ]
            sums = ours["aggregation"], ours["aggregation"] + ours["halo"]
            growth = [f"{size / alone:.2f}×" if alone else "" for size in sums]
            print("|", " | ".join([name, str(workers), *sizes, *growth]), "|", flush=True)
            sound &= ours.total() <= plain.total() and sums[0] <= MOST_GROWTH * alone
    return 0 if sound else 1


if __name__ == "__main__":
    sys.exit(main())
