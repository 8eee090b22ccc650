"""Small graphs, and what a run left behind."""

import json

import numpy as np
import pyarrow.parquet
import torch

from distgnn.distributed.communicator import Communicator
from distgnn.graph.hops import Hops
from distgnn.graph.shard import Partition
from distgnn.graph.view import Graph
from distgnn.kernels.adjacency import Adjacency
from distgnn.progress import Progress
from tests.data.writers import write_ogb_nodes


def random_edges(nodes, count, seed=0):
    """With repeats and self-loops; the last three nodes are isolated."""
    return np.random.default_rng(seed).integers(max(1, nodes - 3), size=(count, 2), dtype=np.int32)


def dense_adjacency(edges, nodes):
    matrix = torch.zeros(nodes, nodes, dtype=torch.float64)
    matrix[edges[:, 0], edges[:, 1]] = matrix[edges[:, 1], edges[:, 0]] = 1
    return matrix.fill_diagonal_(0)


def dense_operator(matrix, norm):
    if norm == "mean":
        return (matrix / matrix.sum(1, keepdim=True)).nan_to_num()
    looped = matrix + torch.eye(len(matrix))
    return looped / (looped.sum(1)[:, None] * looped.sum(0)).sqrt()


def view_of(edges, features, order=0):
    """One worker's view in the original order, with `order` hops from dense products."""
    nodes, operator = (
        len(features),
        dense_operator(dense_adjacency(edges, len(features)), "symmetric"),
    )
    hops = [(operator.matrix_power(h + 1) @ features.double()).numpy() for h in range(order)]
    ends = np.array([0, nodes])
    same = np.arange(nodes)
    partition = Partition(Adjacency.from_edges(edges, nodes), same, same, ends, ends)
    return Graph(
        Hops(features.numpy(), {"symmetric": hops}), partition, Communicator(), features.dtype
    )


def write_node_set(folder, nodes=120, edges=300, training=40, seed=0, suffix=".csv.gz"):
    random = np.random.default_rng(seed)
    labels = random.integers(3, size=nodes)
    features = (random.normal(size=(nodes, 6)) + np.eye(6)[labels]).round(3)
    parts = np.split(random.permutation(nodes), [training, (nodes + training) // 2])
    # Labels that are not 0, 1, 2 show whether results use the user's own.
    pairs = random_edges(nodes, edges, seed)
    return str(write_ogb_nodes(folder, pairs, features, 10 * labels + 5, *parts, suffix=suffix))


def history(run):
    return [json.loads(line) for line in (run.path / "history.jsonl").read_text().splitlines()]


def losses(run):
    return [line["loss"] for line in history(run)]


def predictions(run):
    return pyarrow.parquet.read_table(run.path / "predictions.parquet").to_pandas()


class Recorder(Progress):
    """Keeps the notes, and can stop a run as Ctrl-C would."""

    def __init__(self, stop_at=None):
        self.notes, self.epochs, self._stop_at = [], [], stop_at

    def note(self, message):
        self.notes.append(message)

    def epoch(self, record):
        self.epochs.append(record["epoch"])
        if record["epoch"] == self._stop_at:
            raise KeyboardInterrupt
