"""Fewer graphs of a collection."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from distgnn.data.dataset import TEST, TRAIN, VALID, Dataset
from distgnn.data.graph_list import starts_of


def shares(sizes: Sequence[int], most: int | None) -> list[int]:
    """How many graphs each part keeps, in proportion, so that `most` remain."""
    kept = min(1.0, most / max(1, sum(sizes))) if most else 1.0
    held_out = [min(size, max(1, int(size * kept))) for size in sizes[1:]]
    return [min(sizes[0], max(1, (most or sum(sizes)) - sum(held_out))), *held_out]


def at_most(data: Dataset, most: int) -> Dataset:
    """The first graphs of each part of the first split, or else evenly spaced ones."""
    graphs = data.splits.shape[1]
    if graphs <= most:
        return data
    if len(data.splits):
        sizes = np.bincount(data.splits[0], minlength=TEST + 1)[TRAIN:]
        return first_of_each_part(data, shares(sizes.tolist(), most))
    return _only(data, np.arange(most) * graphs // most)  # they are often in order of class


def first_of_each_part(data: Dataset, counts: Sequence[int]) -> Dataset:
    parts = zip((TRAIN, VALID, TEST), counts, strict=True)
    numbers = [np.flatnonzero(data.splits[0] == code)[:count] for code, count in parts]
    return _only(data, np.sort(np.concatenate(numbers)))


def _only(data: Dataset, numbers: NDArray[Any]) -> Dataset:
    whole = data.collection
    assert whole is not None
    if len(numbers) == whole.graphs:
        return data
    kept = np.zeros(whole.graphs, bool)
    kept[numbers] = True
    nodes = np.repeat(kept, np.diff(whole.starts))
    edges = nodes[data.edges[:, 0]]
    rows = {"graph": kept, "node": nodes, "edge": edges}[whole.level]
    collection = replace(
        whole,
        starts=starts_of(np.diff(whole.starts)[kept]),
        edge_features=whole.edge_features[edges],
        ids=pa.array(numbers) if whole.ids is None else whole.ids.take(numbers),
    )
    return replace(
        data,
        nodes=int(nodes.sum()),
        edges=(np.cumsum(nodes, dtype=np.int32) - 1)[data.edges[edges]],
        features=data.features[nodes],
        labels=data.labels[rows],
        label_values=None if data.label_values is None else data.label_values[rows],
        splits=data.splits[:, kept],
        weights=None if data.weights is None else data.weights[edges],
        ids=None if data.ids is None else data.ids.take(np.flatnonzero(nodes)),
        collection=collection,
        notes=[*data.notes, f"Only {len(numbers):,} of the {whole.graphs:,} graphs are used."],
    )
