"""The cut and the memory of distgnn's one partition, beside plain METIS for each worker count.

python -m benchmarks.partition FOLDER [WORKERS ...]
"""

import resource
import sys
import tempfile
import time
from contextlib import redirect_stdout

import numpy as np
import torch

from benchmarks.size import watch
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


def main(cache: str, folder: str, *counts: str) -> None:
    command = ["prepare", f"data.path={folder}", f"cache_dir={cache}"]
    for stage, model in {
        "graph": "{name: sign, order: 0}",
        "partition": "{name: labelprop}",
    }.items():
        before = sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])
        own = watch([*command, f"model={model}"]).own_gb
        seconds = sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2]) - before
        print(f"distgnn's {stage}: {seconds:.0f} processor s, {own:.2f} GB without mapped files")
    job = {"data": {"path": folder}, "model": {"name": "labelprop"}, "cache_dir": cache}
    prepared = api.prepare(job, {}, PlainProgress()).prepared
    assert prepared.partition is not None
    graph, partition = read_adjacency(prepared.graph), read_partition(prepared.partition)
    dgl, lists = import_dgl(), (torch.tensor(graph.indptr), torch.tensor(graph.indices).long())
    theirs = dgl.graph(("csc", (*lists, torch.empty(0, dtype=torch.int64))), num_nodes=graph.nodes)
    for workers in map(int, counts or "248"):
        ours = np.repeat(np.arange(workers), np.diff(partition.bounds(workers)))[partition.position]
        memory.reset_peak()
        started = time.process_time()
        with redirect_stdout(None):
            plain = dgl.metis_partition_assignment(theirs, workers).numpy()
        seconds, peak = time.process_time() - started, memory.peak_mb()
        print(
            f"{workers} workers: distgnn cuts {cut(graph, ours):.2%}; plain METIS cuts "
            f"{cut(graph, plain):.2%}, in {seconds:.0f} processor s and {peak:,.0f} MB",
            flush=True,
        )


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as cache:
        main(cache, *sys.argv[1:])
