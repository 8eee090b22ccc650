"""The figures of `metrics.json`."""

import platform
import statistics
from collections.abc import Mapping, Sequence
from contextlib import suppress
from importlib.metadata import PackageNotFoundError, version
from typing import Any

import numpy as np
import torch

import distgnn
from distgnn.cache.entry import Entry
from distgnn.distributed.clock import Clock, divide
from distgnn.distributed.communicator import Communicator
from distgnn.graph.cached import partition_outline
from distgnn.kernels.mapped import forget
from distgnn.metrics import is_score, merit
from distgnn.prepare.stages import Prepared
from distgnn.training import memory

FORMAT = 1
_EDGES_AT_ONCE = 1 << 20


def summarise(
    metric: str, runs: Sequence[Mapping[str, Any]], history: Sequence[Mapping[str, Any]]
) -> dict[str, Any]:
    """Average the runs. `best_epoch` is that of the best run, whose model is the one saved."""
    best = max(runs, key=lambda run: merit(metric, run["valid"]))
    summary: dict[str, Any] = {"format": FORMAT, "metric": metric, **averages(runs)}
    if "threshold" in best:
        summary["threshold"] = best["threshold"]
    # The first epoch also loads kernels and faults in memory.
    timed = [line for line in history if line["epoch"] > 1] or history
    return summary | {
        "best_epoch": best["best_epoch"],
        "best_run": best["run"],
        "runs": list(runs),
        "epoch_seconds": statistics.median([line["seconds"] for line in timed] or [0]),
        "step_seconds": statistics.median([line["step_seconds"] for line in timed] or [0]),
    }


def averages(runs: Sequence[Mapping[str, Any]]) -> dict[str, float | None]:
    """Return each score's mean and standard deviation over the runs."""
    found: dict[str, float | None] = {}
    for score in filter(is_score, runs[0]):
        values = [run[score] for run in runs]
        found[score] = statistics.fmean(values)
        found[f"{score}_std"] = statistics.stdev(values) if len(runs) > 1 else None
    return found


def worker_statistics(clock: Clock, prepared: Prepared, comm: Communicator) -> dict[str, Any]:
    """Gather each worker's time, memory and part of the graph. All workers call this together."""
    mine = {"peak_memory_mb": round(memory.peak_mb()), "seconds": clock.elapsed}
    mine["threads"] = torch.get_num_threads()
    if prepared.partition:
        mine |= _partition_statistics(prepared.partition, comm)
    workers, clocks = zip(*comm.all_gather_object((mine, clock)), strict=True)
    # A host only queues a GPU's collectives, so its clock cannot tell how long they take.
    if comm.device.type == "cpu":
        for worker, parts in zip(workers, divide(clocks), strict=True):
            worker |= {f"{name}_seconds": seconds for name, seconds in parts.items()}
    return {
        "peak_memory_mb": max(worker["peak_memory_mb"] for worker in workers),
        "workers": comm.world_size,
        "threads": max(worker["threads"] for worker in workers),
        "by_worker": list(workers),
        "device": comm.device.type,
    }


def _partition_statistics(entry: Entry, comm: Communicator) -> dict[str, int]:
    outline = partition_outline(entry)
    low, high = outline.bounds(comm.world_size)[comm.rank : comm.rank + 2]
    first, last = (int(outline.adjacency.indptr[node]) for node in (low, high))
    cut, in_halo = 0, np.zeros(outline.adjacency.nodes, bool)
    if comm.world_size > 1:
        indices = entry.part("indices", range(first, last))
        for start in range(first, last, _EDGES_AT_ONCE):
            senders = indices[start : min(start + _EDGES_AT_ONCE, last)]
            foreign = senders[(senders < low) | (senders >= high)]
            cut += len(foreign)
            in_halo[foreign] = True
            forget(indices)
    halo = int(np.count_nonzero(in_halo))
    return {"nodes": high - low, "edges": last - first, "cut_edges": cut, "halo_nodes": halo}


def versions() -> dict[str, str]:
    found = {"distgnn": distgnn.__version__, "python": platform.python_version()}
    for package in ("torch", "numpy", "numba", "dgl", "ray"):
        with suppress(PackageNotFoundError):
            found[package] = version(package)
    return found
