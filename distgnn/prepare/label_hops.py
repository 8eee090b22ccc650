"""The hops SʰY of one split's training labels, in which no node finds its own label.

The training nodes are dealt into folds, and each gets its rows from the other folds' labels. Taking
away only a node's own share would not do: among the nodes around one hub, what is left would be
lowest in just that node's class.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial
from hashlib import sha256

import numpy as np
import torch
from torch import Tensor

from distgnn.cache.entry import Entry, EntryWriter
from distgnn.cache.store import Cache
from distgnn.data.config import DataConfig
from distgnn.data.dataset import TRAIN
from distgnn.kernels.adjacency import Array, Operator
from distgnn.kernels.random import random_key, random_parts
from distgnn.prepare.formats import read_adjacency
from distgnn.prepare.split import run_split

VERSION = 1
FOLDS = 5


@dataclass(frozen=True)
class LabelHopsRequest:
    order: int
    data: DataConfig
    runs: int


def label_hops_stage(
    cache: Cache, graph: Entry, request: LabelHopsRequest, dtype: str, name: str
) -> list[Entry]:
    """Return an entry for each run, with the arrays `labels1` to `labels<order>`."""
    entries: dict[str, Entry] = {}
    splits = []
    for run in range(request.runs):
        training = np.flatnonzero(run_split(graph, request.data, run) == TRAIN)
        splits.append(split := sha256(training.data).hexdigest())
        if split not in entries:
            key = [VERSION, graph.name, split, request.order, dtype]
            build = partial(_build, graph, training, request.order, dtype)
            label = f"{request.order} hops of the training labels of {name} ({dtype})"
            entries[split] = cache.get("label_hops", key, label, build)
    return [entries[split] for split in splits]


def folds_of(ids: Array) -> Array:
    return random_parts(random_key("label folds"), ids, FOLDS)


def _build(graph: Entry, training: Array, order: int, dtype: str, writer: EntryWriter) -> None:
    nodes, real = graph.info["nodes"], getattr(torch, dtype)
    matrix = Operator(read_adjacency(graph), "symmetric", real).block(np.arange(nodes), 0, nodes)
    classes, folds = len(graph.info["classes"]), folds_of(training)

    def hops(ids: Array) -> Iterator[Tensor]:
        y = torch.zeros(nodes, classes, dtype=real)
        y[ids, graph["labels"][ids]] = 1
        for _ in range(order):
            yield (y := matrix.times(y))

    held_out = torch.empty(order, len(training), classes, dtype=real)
    for fold in np.unique(folds):
        for rows, hop in zip(held_out, hops(training[folds != fold]), strict=True):
            rows[folds == fold] = hop[training[folds == fold]] * (FOLDS / (FOLDS - 1))
    for number, (rows, hop) in enumerate(zip(held_out, hops(training), strict=True), start=1):
        writer.add(f"labels{number}", hop.index_copy(0, torch.tensor(training), rows).numpy())
