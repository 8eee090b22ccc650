"""How graphs and link splits are laid out in cache entries."""

from distgnn.cache.entry import Entry, EntryWriter
from distgnn.data.dataset import LinkSplit
from distgnn.kernels.adjacency import NO_WEIGHTS, Adjacency, Array

_ADJACENCY = ("indptr", "indices", "weights", "degrees")
_HELD_OUT = ("valid", "valid_negatives", "test", "test_negatives")


def write_adjacency(writer: EntryWriter, adjacency: Adjacency) -> None:
    for name in _ADJACENCY:
        writer.add(name, getattr(adjacency, name))
    writer.info |= {"nodes": adjacency.nodes, "edges": len(adjacency.indices) // 2}


def read_adjacency(entry: Entry) -> Adjacency:
    return Adjacency(*(entry[name] for name in _ADJACENCY))


def write_links(writer: EntryWriter, training: Array, split: LinkSplit) -> None:
    writer.add("pairs", training[training[:, 0] != training[:, 1]])
    for name in _HELD_OUT:
        writer.add(name, getattr(split, name))
    writer.add("valid_weights", NO_WEIGHTS if split.valid_weights is None else split.valid_weights)
    writer.info["metrics"] = split.metrics


def read_links(entry: Entry) -> LinkSplit:
    weights = entry["valid_weights"]
    return LinkSplit(
        **{name: entry[name] for name in _HELD_OUT},
        valid_weights=weights if len(weights) else None,
        metrics=entry.info["metrics"],
    )
