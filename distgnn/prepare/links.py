"""The link stages. A link task builds its message-passing graph only from their output."""

from collections.abc import Iterator

import numpy as np
import torch

from distgnn.cache.entry import Entry, EntryWriter
from distgnn.cache.store import Cache
from distgnn.data.config import DataConfig
from distgnn.data.dataset import TRAIN, UNUSED, Dataset
from distgnn.data.link_split import DEFAULT_FRACTIONS, split_links
from distgnn.errors import JobError
from distgnn.kernels.adjacency import NO_WEIGHTS, Adjacency, Array
from distgnn.kernels.paths import PairFeatures
from distgnn.prepare.formats import (
    read_adjacency,
    read_links,
    read_sides,
    write_adjacency,
    write_links,
)

VERSION = 1
_PAIRS_AT_ONCE = 1 << 18


def write_edge_parts(writer: EntryWriter, data: Dataset) -> None:
    """Store the graph's own split. Only training rows give weights, so no later one leaks."""
    used, training = data.edge_parts != UNUSED, data.edge_parts == TRAIN
    assert data.edge_parts is not None
    writer.add("split_edges", data.edges[used])
    writer.add("split_codes", data.edge_parts[used])
    writer.add("training_weights", NO_WEIGHTS if data.weights is None else data.weights[training])
    writer.info["edge_parts"] = np.bincount(data.edge_parts).tolist()


def uses_edge_parts(graph: Entry, config: DataConfig) -> bool:
    """Fractions win over a column of parts. By time, or for a warm start, they cut the parts."""
    already_cut = bool(config.time) or "continued" in graph.info
    return "edge_parts" in graph.info and (already_cut or not isinstance(config.split, tuple))


def links_stage(cache: Cache, graph: Entry, config: DataConfig, name: str) -> Entry:
    """An entry with the training graph and the held-out pairs: the set's own, or a seeded split."""
    split, seed, own = config.split, config.split_seed, uses_edge_parts(graph, config)
    if "metrics" in graph.info and split in (None, 0):
        return graph
    if isinstance(split, int) and (split or not own):
        raise JobError(
            f"data.split is {split}, but {name} has no such split of its links. Leave it out, "
            f"or give fractions such as {list(DEFAULT_FRACTIONS)}."
        )
    fractions = split if isinstance(split, tuple) else DEFAULT_FRACTIONS

    def build(writer: EntryWriter) -> None:
        whole, sides = read_adjacency(graph), read_sides(graph)
        pairs = whole.pairs()[0]
        if sides.bipartite:
            pairs = sides.oriented(pairs)
            pairs = pairs[np.lexsort(pairs.T[::-1])]
        if own:
            rows, codes = sides.oriented(graph["split_edges"]), graph["split_codes"]
            parts = np.full(len(whole.indices), UNUSED, np.int8)
            parts[whole.find(rows)] = codes
            pairs, held_out = split_links(pairs, sides, parts[whole.find(pairs)], seed)
            rows, weights = rows[codes == TRAIN], graph["training_weights"]
        else:
            pairs, held_out = split_links(pairs, sides, fractions, seed)
            rows, weights = (
                pairs,
                whole.weights[whole.find(pairs)] if len(whole.weights) else NO_WEIGHTS,
            )
        write_adjacency(writer, Adjacency.from_edges(rows, whole.nodes, weights, add_up=False))
        write_links(writer, pairs, held_out)

    key = [VERSION, graph.name, "own" if own else fractions, seed]
    return cache.get("links", key, f"a link split of {name}", build)


def valid_edges_stage(cache: Cache, links: Entry, partition: Entry, name: str) -> Entry:
    """The training and validation edges together, numbered as in the partition."""

    def build(writer: EntryWriter) -> None:
        training, split = read_adjacency(partition), read_links(links)
        pairs, weights = training.pairs()
        pairs = np.concatenate([pairs, partition["position"][split.valid]], dtype=np.int32)
        if weights is not None:
            added = (
                np.ones(len(split.valid)) if split.valid_weights is None else split.valid_weights
            )
            weights = np.concatenate([weights, added], dtype=np.float32)
        write_adjacency(writer, Adjacency.from_edges(pairs, training.nodes, weights))

    label = f"{name} with its validation edges"
    return cache.get("valid_edges", [VERSION, links.name, partition.digest], label, build)


def pair_features_stage(
    cache: Cache,
    links: Entry,
    partition: Entry,
    valid_edges: Entry | None,
    count: int,
    dtype: str,
    name: str,
) -> Entry:
    """The pair features of the training edges and the held-out pairs, under those arrays' names."""

    def blocks(graph: Entry, pairs: Array) -> Iterator[Array]:
        features = PairFeatures(read_adjacency(graph), count, torch.device("cpu"))
        for start in range(0, len(pairs), _PAIRS_AT_ONCE):
            yield features(partition["position"][pairs[start : start + _PAIRS_AT_ONCE]]).numpy()

    def build(writer: EntryWriter) -> None:
        graphs = dict.fromkeys(("pairs", "valid", "valid_negatives"), partition)
        graphs |= dict.fromkeys(("test", "test_negatives"), valid_edges or partition)
        for array, graph in graphs.items():
            writer.add_blocks(array, (len(links[array]), count), dtype, blocks(graph, links[array]))

    key = [VERSION, links.name, bool(valid_edges), count, dtype]
    return cache.get("pair_features", key, f"the pair features of {name}", build)
