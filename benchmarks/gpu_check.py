"""Check the CUDA path against the CPU, and time it beside plain torch.

    python -m benchmarks.gpu_check [--device cuda] [--nodes 20000] [--timed-nodes 170000]

It needs only torch, numpy, numba and Triton, and exits with 1 if anything disagrees.
"""

import argparse
import math
import os
import statistics
import sys
import tempfile
import time
import warnings
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any
from unittest.mock import patch

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.functional import batch_norm, cross_entropy, dropout
from torch.utils.checkpoint import checkpoint

from distgnn.distributed.communicator import Communicator, process_group
from distgnn.graph import view
from distgnn.graph.hops import Hops
from distgnn.graph.shard import Partition
from distgnn.kernels.additive import literal
from distgnn.kernels.adjacency import Adjacency, Array, Norm, Operator
from distgnn.kernels.backend import set_threads
from distgnn.kernels.gpu.self_check import KernelFallback
from distgnn.kernels.precision import half_width
from distgnn.models.checkpointing import set_activation_checkpointing
from distgnn.models.embedding import Embedded, sharded_parameters
from distgnn.models.gnamrff import Gnamrff, GnamrffConfig
from distgnn.models.links.model import LinkModel
from distgnn.models.stack import Stack, StackConfig
from distgnn.tasks.base import Task
from distgnn.tasks.link import Batches, LinkSplit, LinkTask
from distgnn.tasks.node import TRAIN, NodeTask

FEATURES, CLASSES, ORDER, STEPS = 128, 40, 4, 3
NORMS: tuple[Norm, ...] = ("symmetric", "mean")
# Relative. Gradients get more room, since rounding moves a few values across a ReLU's kink.
TOLERANCES = {"losses": 1e-4, "gradient": 3e-3, "outputs": 1e-3}
HALF_WIDTH_TOLERANCES = {"losses": 1e-2, "gradient": 0.2, "outputs": 5e-2}

Results = dict[str, Tensor]


@dataclass(frozen=True)
class Case:
    options: StackConfig | GnamrffConfig
    link: bool = False
    half: bool = False
    streamed: bool = False
    recompute: bool = False
    hide_edges: bool = False


GCN, GNAMRFF = StackConfig(name="gcn"), GnamrffConfig(name="gnamrff", order=ORDER)
CASES = {
    "gnamrff": Case(GNAMRFF),
    "gnamrff, streamed": Case(GNAMRFF, streamed=True),
    "mlp": Case(StackConfig(name="mlp", norm="none")),
    "gcn": Case(GCN),
    "gcn, bfloat16": Case(GCN, half=True),
    "sage": Case(StackConfig(name="sage")),
    "lrga": Case(replace(GCN, lrga_rank=50)),
    "lrga, recomputed": Case(replace(GCN, lrga_rank=50), recompute=True),
    "link, gnamrff": Case(GNAMRFF, link=True),
    "link, ncn": Case(replace(GCN, decoder="ncn", embedding=16), link=True, hide_edges=True),
}


@dataclass(frozen=True)
class Inputs:
    edges: Array
    partition: Partition
    hops: Hops
    labels: Array
    split: Array


def generate(nodes: int) -> Inputs:
    """About ogbn-arxiv's density. Edges join nearby ids, as they do after partitioning."""
    random, ids = np.random.default_rng(0), np.arange(nodes)
    sources = random.integers(nodes, size=7 * nodes)
    targets = (sources + random.geometric(0.02, len(sources))) % nodes
    adjacency = Adjacency.from_edges(np.column_stack([sources, targets]).astype(np.int32), nodes)
    labels = ids * CLASSES // nodes
    features = (random.normal(size=(nodes, FEATURES)) + np.eye(FEATURES)[labels]).astype(np.float32)
    filtered: dict[Norm, list[Array]] = {}
    for norm in NORMS:
        matrix, hop = Operator(adjacency, norm, torch.float32).block(ids, 0, nodes), features
        for _ in range(ORDER if norm == "symmetric" else 1):
            hop = matrix.times(torch.from_numpy(hop)).numpy()
            filtered.setdefault(norm, []).append(hop)
    blocks = np.arange(3) * nodes // 2
    partition, split = (
        Partition(adjacency, ids, ids, blocks, blocks),
        np.array([1, 1, 2, 3])[ids % 4],
    )
    return Inputs(adjacency.pairs()[0], partition, Hops(features, filtered), labels, split)


def build_task(case: Case, inputs: Inputs, comm: Communicator) -> Task:
    graph, options = view.Graph(inputs.hops, inputs.partition, comm, torch.float32), case.options
    torch.manual_seed(0)
    model = options.build(FEATURES + options.embedding, options.hidden if case.link else CLASSES)
    if isinstance(model, Stack):
        set_activation_checkpointing(model, case.recompute)
    if options.embedding:
        model = Embedded(model, graph, options.embedding)
    if not case.link:
        return NodeTask(graph, model.to(comm.device), inputs.labels, range(CLASSES), inputs.split)
    edges = inputs.edges[:200]
    others = np.column_stack([edges[:, 0], edges[::-1, 1]])
    return LinkTask(
        graph,
        LinkModel(model, options).to(comm.device),
        Batches(inputs.edges, graph.nodes // 2, 1, case.hide_edges, 0),
        LinkSplit(edges, others, edges, others, None, ["auc"]),
        None,
    )


@contextmanager
def settings_of(case: Case, inputs: Inputs) -> Iterator[None]:
    with ExitStack() as stack:
        stack.enter_context(warnings.catch_warnings(action="error", category=KernelFallback))
        stack.enter_context(half_width(case.half))
        if case.streamed:
            stack.enter_context(patch.object(view, "device_budget", lambda _: 0))
            run_bytes = np.asarray(inputs.hops.features).nbytes // 2
            stack.enter_context(patch.object(view, "_STREAMED_HOP_BYTES", run_bytes))
        yield


@contextmanager
def no_waiting(strict: bool) -> Iterator[None]:
    """Have torch raise wherever the host would wait for the GPU."""
    if strict:
        torch.cuda.set_sync_debug_mode("error")
    try:
        yield
    finally:
        if strict:
            torch.cuda.set_sync_debug_mode("default")


def train(case: Case, inputs: Inputs, comm: Communicator) -> Results:
    """A few steps of plain descent, which unlike Adam does not magnify rounding errors."""
    with settings_of(case, inputs):
        task = build_task(case, inputs, comm)
        model, losses, gradients = task.model, [], []
        optimizer, sharded = torch.optim.SGD(model.parameters(), 0.01), sharded_parameters(model)
        shared = [p for name, p in model.named_parameters() if name not in sharded]
        for epoch in range(1, STEPS + 1):
            with no_waiting(comm.device.type == "cuda" and comm.world_size == 1 and epoch > 1):
                loss = next(task.losses(epoch))
                loss.backward()
                grads = [p.grad for p in shared if p.grad is not None]
                losses.append(loss.detach().clone())
                comm.all_reduce_in_place([*grads, losses[-1]])
                gradients.append(torch.cat([grad.flatten() for grad in grads]))
                optimizer.step()
                optimizer.zero_grad()
        model.eval()
        with torch.no_grad():
            task.evaluate()
            outputs = task.predictions().get("score" if case.link else "confidence", [])
    found = {"losses": torch.stack(losses).cpu(), "gradient": gradients[0].cpu()}
    return found | {"outputs": torch.tensor(outputs)}


def _worker(rank: int, folder: Path, device: str, nodes: int, names: list[str]) -> None:
    os.environ.setdefault("GLOO_SOCKET_IFNAME", "lo0" if sys.platform == "darwin" else "lo")
    set_threads(max(1, torch.get_num_threads() // 2))
    inputs = generate(nodes)
    # NCCL refuses two workers on one GPU.
    with process_group(
        f"file://{folder / 'meeting'}", rank, 2, torch.device(device), "gloo"
    ) as comm:
        results = {name: train(CASES[name], inputs, comm) for name in names}
    torch.save(results, folder / f"results-{rank}")


def train_on_two(device: torch.device, nodes: int, names: list[str]) -> dict[str, Results]:
    with tempfile.TemporaryDirectory() as folder:
        torch.multiprocessing.spawn(_worker, (Path(folder), str(device), nodes, names), 2)
        return dict(torch.load(Path(folder) / "results-0", weights_only=True))


def agrees(label: str, case: Case, actual: Results, expected: Results) -> bool:
    limits = HALF_WIDTH_TOLERANCES if case.half else TOLERANCES
    errors = {k: float((actual[k] - expected[k]).norm() / expected[k].norm()) for k in limits}
    sound = all(errors[key] <= limit for key, limit in limits.items())
    figures = "  ".join(f"{key} {error:.0e}" for key, error in errors.items())
    print(f"{label:32}{figures}  {'ok' if sound else 'MISMATCH'}", flush=True)
    return sound


def plain_loss(
    case: Case, model: Any, inputs: Inputs, device: torch.device
) -> Callable[[], Tensor]:
    """The same model and weights, as one would write it with torch alone."""
    nodes, options = len(inputs.labels), case.options
    norm: Norm = "mean" if options.name == "sage" else "symmetric"
    block = Operator(inputs.partition.adjacency, norm, torch.float32).block(
        np.arange(nodes), 0, nodes
    )
    with warnings.catch_warnings(action="ignore"):  # torch calls this layout a beta
        lists = (block.indptr.astype(np.int32), block.indices, block.values)
        indptr, indices, values = (torch.tensor(part, device=device) for part in lists)
        matrix = torch.sparse_csr_tensor(indptr, indices, values, (nodes, nodes))
    rows = torch.tensor(np.flatnonzero(inputs.split == TRAIN), device=device)
    labels = torch.tensor(inputs.labels, device=device)[rows]
    features = torch.tensor(inputs.hops.features, device=device)

    def additive(hops: Tensor) -> Tensor:
        x, w = torch.tensordot(model.alpha, hops, 1), model.w * math.sqrt(2 / model.a.shape[1])
        parts = (
            checkpoint(literal, p, model.a, model.b, w, use_reentrant=False) for p in x.split(8192)
        )
        return torch.cat(list(parts))

    def layer(module: Any, x: Tensor) -> Tensor:
        if hasattr(module, "maps"):
            u, v, z, t = module.maps(x).relu().chunk(4, dim=1)
            local = dropout(layer(module.local, x).relu(), options.dropout)
            attention = u @ (v.T @ z) / (u.sum(0) @ v.sum(0) / nodes)
            return module.mix(torch.cat([attention, t, local, x], dim=1))
        if options.name == "sage":
            return module.own(x) + matrix @ module.neighbours(x)
        return matrix @ module.linear(x) if options.name == "gcn" else module.linear(x)

    def stack() -> Tensor:
        x = layer(model.layers[0], features)
        for between, module in zip(model.between, model.layers[1:], strict=True):
            if hasattr(between, "weight"):
                x = batch_norm(x, None, None, between.weight, between.bias, training=True)
            x = layer(module, dropout(x.relu(), options.dropout))
        return x[rows]

    if not isinstance(model, Gnamrff):
        return lambda: cross_entropy(stack(), labels)
    hops = np.array([inputs.hops.features, *inputs.hops.filtered["symmetric"]])
    on_rows = torch.tensor(hops, device=device)[:, rows]
    return lambda: cross_entropy(additive(on_rows), labels)


def milliseconds(model: nn.Module, loss: Callable[[], Tensor], device: torch.device) -> float:
    """The median time of a step with Adam, after two that warm up."""
    optimizer, times = torch.optim.Adam(model.parameters(), fused=True), []
    for _ in range(12 if device.type == "cuda" else 3):
        start = time.perf_counter()
        loss().backward()
        optimizer.step()
        optimizer.zero_grad()
        torch.get_device_module(device).synchronize()
        times.append(time.perf_counter() - start)
    return 1000 * statistics.median(times[2:])


def print_times(name: str, inputs: Inputs, device: torch.device) -> None:
    case = CASES[name]
    with settings_of(case, inputs):
        task = build_task(case, inputs, Communicator(device=device))
        ours = milliseconds(task.model, lambda: next(task.losses(1)), device)
    line = f"{name:32}{ours:9.1f} ms"
    if not case.link:
        plain = milliseconds(task.model, plain_loss(case, task.model, inputs, device), device)
        line += f"  plain torch in float32 {plain:9.1f} ms  {plain / ours:5.1f}×"
    print(line, flush=True)


def main(arguments: list[str]) -> int:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--device", choices=["cuda", "cpu"], default="cuda")
    parser.add_argument("--nodes", type=int, default=20_000, help="of the graph that is checked")
    parser.add_argument("--timed-nodes", type=int, default=170_000, help="0 times nothing")
    parser.add_argument("--only", nargs="+", choices=CASES, default=list(CASES), metavar="CASE")
    given = parser.parse_args(arguments)
    if given.device == "cuda" and not torch.cuda.is_available():
        parser.error(f"torch {torch.__version__} finds no GPU; --device cpu runs without one")
    device = torch.device("cuda:0" if given.device == "cuda" else "cpu")
    hardware = torch.cuda.get_device_name(device) if device.type == "cuda" else "CPU"
    print(f"torch {torch.__version__} on {hardware}\n\nRelative error against float32 on the CPU")
    set_threads(torch.get_num_threads())
    inputs, expected, sound = generate(given.nodes), {}, []
    for name in given.only:
        case = CASES[name]
        expected[name] = train(
            Case(case.options, case.link, hide_edges=case.hide_edges), inputs, Communicator()
        )
        sound.append(
            agrees(name, case, train(case, inputs, Communicator(device=device)), expected[name])
        )
    for name, actual in train_on_two(device, given.nodes, given.only).items():
        sound.append(agrees(f"{name}, 2 workers", CASES[name], actual, expected[name]))
    if given.timed_nodes:
        print(f"\nA training step on {given.timed_nodes:,} nodes")
        inputs = generate(given.timed_nodes)
        for name in given.only:
            print_times(name, inputs, device)
    return 0 if all(sound) else 1


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
