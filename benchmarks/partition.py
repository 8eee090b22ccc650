"""The share of edges between workers: distgnn's one partition beside plain METIS for each count.

python -m benchmarks.partition FOLDER [WORKERS ...]
"""

import sys
import time
from contextlib import redirect_stdout

import numpy as np
import torch

from distgnn import api
from distgnn.cli.display import PlainProgress
from distgnn.dgl_import import import_dgl
from distgnn.graph.cached import read_partition
from distgnn.kernels.adjacency import Adjacency, Array
from distgnn.prepare.formats import read_adjacency
from distgnn.training import memory


def cut(graph: Adjacency, owner: Array) -> float:
    owner = owner.astype(np.int16)
    return float(np.mean(np.repeat(owner, np.diff(graph.indptr)) != owner[graph.indices]))


def main(folder: str, *counts: str) -> None:
    job = {"data": {"path": folder}, "model": {"name": "gcn"}}
    prepared = api.prepare(job, {}, PlainProgress()).prepared
    assert prepared.partition is not None
    graph, partition = read_adjacency(prepared.graph), read_partition(prepared.partition)
    dgl, lists = import_dgl(), (torch.tensor(graph.indptr), torch.tensor(graph.indices).long())
    theirs = dgl.graph(("csc", (*lists, torch.empty(0, dtype=torch.int64))), num_nodes=graph.nodes)
    for workers in map(int, counts or "248"):
        ours = np.repeat(np.arange(workers), np.diff(partition.bounds(workers)))[partition.position]
        memory.reset_peak()
        started = time.perf_counter()
        with redirect_stdout(None):
            plain = dgl.metis_partition_assignment(theirs, workers).numpy()
        seconds, peak = time.perf_counter() - started, memory.peak_mb()
        print(
            f"{workers} workers: distgnn cuts {cut(graph, ours):.2%}; plain METIS cuts "
            f"{cut(graph, plain):.2%}, in {seconds:.0f} s and {peak:,.0f} MB",
            flush=True,
        )


if __name__ == "__main__":
    main(*sys.argv[1:])
