"""All that this package takes from distgnn beyond its public names and its run folders."""

from collections.abc import Iterator, Mapping
from contextlib import AbstractContextManager, ExitStack, contextmanager
from importlib.util import find_spec
from pathlib import Path
from typing import Any
from unittest.mock import Mock, patch

import numpy as np
import torch
from torch import Tensor

from benchmarks.gpu.graphs import GraphFile
from benchmarks.inputs import dense_rows
from distgnn import api
from distgnn.cli.main import app
from distgnn.data.dataset import TRAIN
from distgnn.graph import view
from distgnn.kernels.gpu.self_check import KernelFallback
from distgnn.prepare import partition
from distgnn.progress import Progress


def command(*arguments: object) -> None:
    """Run `distgnn ARGUMENTS` in this process."""
    app([str(argument) for argument in arguments], standalone_mode=False)


def partitioner() -> str:
    return "metis" if find_spec("dgl") else "communities"


def cache_dir(folder: Path) -> str:
    """One for each partitioner, since the cache's keys do not tell them apart."""
    return str(folder / f"cache-{partitioner()}")


@contextmanager
def partitioning(graph: GraphFile) -> Iterator[None]:
    """Without DGL's METIS, have the partition stage cut the graph along its own communities."""

    def blocks(_: object, cost: Any) -> Any:
        places = graph.places()
        before = np.append(0, cost[places.argsort()].cumsum())
        return before[places] * partition.block_count(len(places)) // before[-1]

    with ExitStack() as stack:
        if partitioner() == "communities":
            stack.enter_context(patch.object(partition, "_blocks", blocks))
        yield


@contextmanager
def streamed_hops() -> Iterator[None]:
    """Treat hops as too large for the device, and pass them through it in many runs."""
    with patch.multiple(view, device_budget=lambda _: 0, _STREAMED_HOP_BYTES=1 << 16):
        yield


@contextmanager
def recorded_fallbacks() -> Iterator[list[str]]:
    """The message of each `KernelFallback`, whoever may then filter or catch the warning."""
    messages: list[str] = []
    with patch.object(KernelFallback, "__init__", lambda _, text: messages.append(str(text))):
        yield messages


def replays() -> AbstractContextManager[Mock]:
    """Count the calls of `CUDAGraph.replay`."""
    real = torch.cuda.CUDAGraph.replay
    return patch.object(torch.cuda.CUDAGraph, "replay", autospec=True, side_effect=real)


def prepare(job: Mapping[str, Any]) -> Any:
    """Build the job's cache entries."""
    return api.prepare(job, {}, Progress()).prepared


def peer_data(job: Mapping[str, Any], device: torch.device) -> dict[str, Tensor]:
    """The job's data as plain tensors, with the nodes in distgnn's own order."""
    prepared = prepare(job)
    graph, blocks = prepared.graph, prepared.partition
    order = blocks["order"] if blocks else np.arange(graph.info["nodes"])
    arrays = {"labels": graph["labels"][order]}
    if prepared.links:
        arrays["pairs"] = blocks["position"][prepared.links["pairs"]]
    else:
        arrays["training"] = np.flatnonzero(graph["splits"][0][order] == TRAIN)
    if blocks:
        arrays["features"] = dense_rows(graph, "features")[order]
    else:
        hops = [dense_rows(graph, "features")]
        hops += [dense_rows(entry, "hop") for entry in prepared.hops["symmetric"]]
        arrays["hops"] = np.stack([hop[arrays["training"]] for hop in hops])
    data = {name: torch.from_numpy(array).to(device) for name, array in arrays.items()}
    # These stay on the host, so that a peer's memory counts only the matrix that it makes of them.
    return data | {name: torch.tensor(blocks[name]) for name in ("indptr", "indices") if blocks}
