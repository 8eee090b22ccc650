"""The link stages. A link task builds its message-passing graph only from their output."""

from collections.abc import Iterator

import numpy as np
import torch

from distgnn.cache.entry import Entry, EntryWriter
from distgnn.cache.store import Cache
from distgnn.data.config import DataConfig
from distgnn.data.dataset import TEST, TRAIN, VALID, Dataset
from distgnn.data.link_split import DEFAULT_FRACTIONS, split_links
from distgnn.data.sides import Sides
from distgnn.data.splits import count_parts
from distgnn.errors import JobError
from distgnn.kernels.adjacency import NO_WEIGHTS, Adjacency, Array
from distgnn.kernels.paths import PairFeatures
from distgnn.pieces import Spool, joined, selected, spans, zeros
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
    parts, weights = data.edge_parts, data.weights
    assert parts is not None
    writer.add("split_edges", selected(data.edges, parts, TRAIN, VALID, TEST))
    writer.add("split_codes", selected(parts, parts, TRAIN, VALID, TEST))
    writer.add(
        "training_weights", NO_WEIGHTS if weights is None else selected(weights, parts, TRAIN)
    )
    writer.info["edge_parts"] = np.trim_zeros(count_parts(parts), "b").tolist()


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
        pairs = joined(block for block, _ in _pairs(whole, sides))
        if own:
            listed, codes = graph["split_edges"], graph["split_codes"]
            parts = zeros((len(whole.indices),), np.int8)  # UNUSED
            for some in spans(len(listed)):
                parts[whole.find(sides.oriented(listed[some]))] = codes[some]
            parts = joined(parts[places] for _, places in _pairs(whole, sides))
            pairs, held_out = split_links(pairs, sides, parts, seed)
            blocks = (listed[some][codes[some] == TRAIN] for some in spans(len(listed)))
            rows, weights = joined(map(sides.oriented, blocks)), graph["training_weights"]
        else:
            pairs, held_out = split_links(pairs, sides, fractions, seed)
            rows, weights = pairs, NO_WEIGHTS
            if len(whole.weights):
                weights = joined(whole.weights[whole.find(rows[some])] for some in spans(len(rows)))
        write_adjacency(writer, Adjacency.from_edges(rows, whole.nodes, weights, add_up=False))
        write_links(writer, pairs, held_out)

    key = [VERSION, graph.name, "own" if own else fractions, seed]
    return cache.get("links", key, f"a link split of {name}", build)


def _pairs(graph: Adjacency, sides: Sides) -> Iterator[tuple[Array, Array]]:
    """Yield blocks of the edges, oriented and sorted, each with its places in `indices`."""
    for some in spans(len(graph.indices)):
        places = np.arange(some.start, some.stop)
        rows = np.searchsorted(graph.indptr, places, "right").astype(np.int32) - 1
        pairs = np.column_stack([rows, graph.indices[some]])
        forward = sides.oriented(pairs)[:, 0] == rows
        yield pairs[forward], places[forward]


def valid_edges_stage(cache: Cache, links: Entry, partition: Entry, name: str) -> Entry:
    """The training and validation edges together, numbered as in the partition."""

    def build(writer: EntryWriter) -> None:
        training, split = read_adjacency(partition), read_links(links)
        pairs, weights = Spool(np.int32, 2), Spool(np.float32)
        for block, places in _pairs(training, Sides(training.nodes)):
            pairs.append(block)
            if len(training.weights):
                weights.append(training.weights[places])
        for some in spans(len(split.valid)):
            pairs.append(block := partition["position"][split.valid[some]])
            if len(training.weights):
                given = split.valid_weights
                weights.append(np.ones(len(block)) if given is None else given[some])
        write_adjacency(
            writer, Adjacency.from_edges(pairs.array(), training.nodes, weights.array())
        )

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
