"""How graphs, users' ids and link splits are laid out in cache entries."""

import numpy as np
import pyarrow as pa

from distgnn.cache.entry import Entry, EntryWriter
from distgnn.data.dataset import LinkSplit
from distgnn.data.sides import SOURCE, TARGET, Sides
from distgnn.data.tables.cells import as_integers_or_text
from distgnn.kernels.adjacency import NO_WEIGHTS, Adjacency, Array
from distgnn.pieces import joined, row_blocks

_ADJACENCY = ("indptr", "indices", "weights", "degrees")
_HELD_OUT = ("valid", "valid_negatives", "test", "test_negatives")


def write_adjacency(writer: EntryWriter, adjacency: Adjacency) -> None:
    for name in _ADJACENCY:
        writer.add(name, getattr(adjacency, name))
    edges = len(adjacency.indices) // (1 if adjacency.directed else 2)
    writer.info |= {"nodes": adjacency.nodes, "edges": edges, "directed": adjacency.directed}


def read_adjacency(entry: Entry) -> Adjacency:
    indptr, indices, weights, degrees = (entry[name] for name in _ADJACENCY)
    return Adjacency(indptr, indices, weights, degrees, directed=entry.info["directed"])


def write_ids(writer: EntryWriter, ids: pa.Array | None, prefix: str = "") -> None:
    """Store the user's ids. The prefix is "graph_" for those of a collection's graphs."""
    if ids is None:
        writer.info[f"{prefix}ids"] = None
    elif pa.types.is_integer(ids.type):
        writer.info[f"{prefix}ids"] = "integer"
        writer.add(f"{prefix}ids", ids.to_numpy())
    else:
        writer.info[f"{prefix}ids"] = "text"
        _, offsets, text = ids.cast(pa.large_string()).buffers()
        writer.add(
            f"{prefix}id_offsets", np.frombuffer(offsets, np.int64, len(ids) + 1, 8 * ids.offset)
        )
        writer.add(f"{prefix}id_text", np.frombuffer(text, np.uint8))


def user_ids(graph: Entry, numbers: Array) -> pa.Array:
    """The ids by which the user knows these nodes of a graph entry: integers or text."""
    return _read_ids(graph, "", graph.info["nodes"], numbers)


def write_sides(writer: EntryWriter, codes: Array, ids: pa.Array) -> None:
    """Store the sides, and the type of each one's ids, since `write_ids` has one for all."""
    writer.add("sides", codes)
    own = (ids.filter(codes == side).cast(pa.large_string()) for side in (SOURCE, TARGET))
    writer.info["sides"] = [int(np.count_nonzero(codes == side)) for side in (SOURCE, TARGET)]
    writer.info["side_ids"] = [str(as_integers_or_text(some).type) for some in own]


def read_sides(graph: Entry) -> Sides:
    return Sides(graph.info["nodes"], graph["sides"] if "sides" in graph.info else None)


def end_ids(side: int, graph: Entry, numbers: Array) -> pa.Array:
    """The ids of these sources or targets, in the type that their side has."""
    ids, types = user_ids(graph, numbers), graph.info.get("side_ids")
    return ids.cast(types[side]) if types else ids


def graph_ids(graph: Entry, numbers: Array) -> pa.Array:
    """The ids by which the user knows these graphs of a collection."""
    return _read_ids(graph, "graph_", graph.info["graphs"], numbers)


def _read_ids(graph: Entry, prefix: str, count: int, numbers: Array) -> pa.Array:
    if (kind := graph.info[f"{prefix}ids"]) != "text":
        return pa.array(graph[f"{prefix}ids"][numbers] if kind else numbers)
    buffers = (pa.py_buffer(graph[f"{prefix}{name}"]) for name in ("id_offsets", "id_text"))
    return pa.LargeStringArray.from_buffers(count, *buffers).take(numbers)


def write_links(writer: EntryWriter, training: Array, split: LinkSplit) -> None:
    writer.add("pairs", joined(some[some[:, 0] != some[:, 1]] for some in row_blocks(training)))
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
