"""The link stages. A link task builds its message-passing graph only from their output."""

from collections.abc import Iterator

import numpy as np
import torch

from distgnn.cache.entry import Entry, EntryWriter
from distgnn.cache.store import Cache
from distgnn.data.link_split import split_links
from distgnn.errors import JobError
from distgnn.kernels.adjacency import Adjacency, Array
from distgnn.kernels.paths import PairFeatures
from distgnn.prepare.formats import read_adjacency, read_links, write_adjacency, write_links

VERSION = 1
DEFAULT_FRACTIONS = (0.7, 0.1, 0.2)
_PAIRS_AT_ONCE = 1 << 18


def links_stage(
    cache: Cache, graph: Entry, split: int | tuple[float, float, float] | None, seed: int, name: str
) -> Entry:
    """An entry with the training graph and the held-out pairs: the set's own, or a seeded split."""
    if "metrics" in graph.info and split in (None, 0):
        return graph
    if isinstance(split, int):
        raise JobError(
            f"data.split is {split}, but {name} has no such split of its links. Leave it out, "
            f"or give fractions such as {list(DEFAULT_FRACTIONS)}."
        )
    fractions = split or DEFAULT_FRACTIONS

    def build(writer: EntryWriter) -> None:
        whole = read_adjacency(graph)
        pairs, held_out = split_links(whole.pairs()[0], whole.nodes, fractions, seed)
        weights = whole.weights[whole.find(pairs)] if len(whole.weights) else None
        write_adjacency(writer, Adjacency.from_edges(pairs, whole.nodes, weights))
        write_links(writer, pairs, held_out)

    return cache.get(
        "links", [VERSION, graph.name, fractions, seed], f"a link split of {name}", build
    )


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
