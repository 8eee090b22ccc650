"""Time an epoch of an unchanged PyG model on ogbn-arxiv, under distgnn and in PyG alone."""

import argparse
import statistics
import sys
import tempfile
import time
import warnings
from collections.abc import Mapping
from itertools import pairwise
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional
from torch_geometric.nn import GCNConv
from torch_geometric.utils import to_torch_csr_tensor

from benchmarks.inputs import data_overrides
from distgnn import api
from distgnn.cache.entry import Entry
from distgnn.config.files import parse_overrides
from distgnn.data.dataset import TRAIN
from distgnn.errors import DistgnnError
from distgnn.progress import Progress


class GCN(nn.Module):
    def __init__(self, in_channels: int, out_channels: int, hidden: int, cached: bool) -> None:
        super().__init__()
        self.conv1 = GCNConv(in_channels, hidden, cached=cached)
        self.conv2 = GCNConv(hidden, out_channels, cached=cached)

    def forward(self, x: Tensor, edge_index: Tensor) -> Tensor:
        x = functional.dropout(self.conv1(x, edge_index).relu(), 0.5, self.training)
        return self.conv2(x, edge_index)


class Stopwatch(Progress):
    """Notes the processor time at which each epoch ends."""

    def __init__(self) -> None:
        self._ends: list[float] = []

    def epoch(self, record: Mapping[str, Any]) -> None:
        self._ends.append(time.process_time())

    def median(self, epochs: int) -> float:
        """Of so many epochs after the first."""
        return statistics.median(b - a for a, b in pairwise(self._ends[: epochs + 1]))


def under_distgnn(job: dict[str, Any], args: dict[str, Any], repeats: int) -> float:
    epochs, watch = repeats + 2, Stopwatch()  # only the last one evaluates
    with tempfile.TemporaryDirectory() as folder:
        settings = {"model.args": args, "train.epochs": epochs, "train.eval_every": epochs}
        api.train({}, job | settings | {"run_dir": folder}, watch)
    return watch.median(repeats)


def in_pyg(graph: Entry, args: dict[str, Any], repeats: int, csr: bool) -> float:
    x, labels = torch.tensor(graph["features"]), torch.tensor(graph["labels"]).long()
    rows = torch.tensor(np.flatnonzero(graph["splits"][0] == TRAIN))
    targets = np.repeat(np.arange(len(x)), np.diff(graph["indptr"]))
    edges = torch.tensor(np.stack([graph["indices"], targets]))
    edges = to_torch_csr_tensor(edges, size=len(x)) if csr else edges
    model, watch = GCN(x.shape[1], len(graph.info["classes"]), **args), Stopwatch()
    optimizer = torch.optim.Adam(model.parameters(), 0.01)
    for _ in range(repeats + 1):
        optimizer.zero_grad()
        functional.cross_entropy(model(x, edges)[rows], labels[rows]).backward()
        optimizer.step()
        watch.epoch({})
    return watch.median(repeats)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("overrides", nargs="*", help="such as cache_dir=...")
    parser.add_argument("--data", type=Path, help="a folder with ogbn_arxiv in it")
    parser.add_argument("--hidden", type=int, default=16)
    parser.add_argument("--repeats", type=int, default=3, help="timed epochs, after one untimed")
    options = parser.parse_args()
    data = data_overrides("ogbn-arxiv", options.data) or ["data.name=ogbn-arxiv"]
    job = parse_overrides([*data, *options.overrides])
    job |= {"model.name": "__main__:GCN", "cluster.threads": 1, "cluster.device": "cpu"}
    graph = api.prepare({}, job, Progress()).prepared.graph
    torch.set_num_threads(1)
    warnings.filterwarnings("ignore", "Sparse")  # torch calls its CSR layout a beta
    for cached in (False, True):
        args = {"hidden": options.hidden, "cached": cached}
        ours = under_distgnn(job, args, options.repeats)
        print(f"{args}: {ours:.2f} s of CPU an epoch under distgnn", flush=True)
        for csr, form in enumerate(("edge_index", "a CSR matrix")):
            theirs = in_pyg(graph, args, options.repeats, bool(csr))
            print(f"  PyG on {form:12} {theirs:5.2f} s, {theirs / ours:4.1f}× as long", flush=True)


if __name__ == "__main__":
    try:
        main()
    except DistgnnError as error:
        sys.exit(f"Error: {error}")
