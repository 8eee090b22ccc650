"""A small random graph in place of a job's prepared data, on which the job can be measured."""

import math
from itertools import chain
from typing import NamedTuple

import numpy as np

from distgnn.cache.entry import ArrayEntry, Entry
from distgnn.cache.matrices import is_sparse
from distgnn.data.dataset import TEST, TRAIN, UNUSED, VALID
from distgnn.kernels.adjacency import Adjacency, Array
from distgnn.kernels.pairs import common_neighbours
from distgnn.prepare.formats import read_adjacency
from distgnn.prepare.stages import Prepared

HELD_OUT = ("valid", "valid_negatives", "test", "test_negatives")
_SAMPLED_PAIRS = 1024


class Counts(NamedTuple):
    """The numbers to which one worker's tensors are proportional."""

    nodes: int
    edges: int
    """The sum of its nodes' degrees."""
    halo: int
    training: int
    """Its training nodes or, for links, its edges of one batch."""
    scored: int
    """Its validation and test nodes, or its share of those pairs."""
    all_nodes: int
    """Of the whole graph."""


def miniature(prepared: Prepared, counts: Counts, dtype: str) -> Prepared:
    """Generate the stages of `prepared`, in memory, for workers that each have `counts`."""
    random, nodes = np.random.default_rng(0), counts.all_nodes
    info, workers = dict(prepared.graph.info), nodes // counts.nodes
    info |= {"nodes": nodes, "edges": counts.edges * workers // 2}
    info.pop("sides", None)  # its edges join any two nodes
    info.pop("continued", None)
    info["metrics"] = ["auc"]  # hits@K would need K negative pairs
    common = _common_neighbours(prepared) if workers > 1 else 0
    graph, ids = _adjacency(counts, common, random), np.arange(nodes)
    # No part may be empty, however many nodes train.
    parts = [1, 1, counts.training, counts.scored - 2, counts.nodes]
    split = np.repeat(np.array([VALID, TEST, TRAIN, TEST, UNUSED], np.int8), parts)[: counts.nodes]
    bounds, classes = np.arange(workers + 1) * counts.nodes, max(1, len(info["classes"]))
    arrays = {
        "features": np.zeros((nodes, info["features"]), np.float32),
        "hop": np.zeros((nodes, info["features"]), dtype),
        "labels": ids.astype(np.int32) % classes,
        "label_values": np.tile(ids[:, None] % 2.0, classes),
        "sample_weights": np.ones(nodes, np.float32),
        "splits": np.tile(split, (1, workers)),
        "indptr": graph.indptr,
        "indices": graph.indices,
        "weights": graph.weights,
        "degrees": graph.degrees + counts.edges,  # hiding edges leaves them positive
        "order": ids,
        "position": ids,
        "blocks": bounds,
        "work": bounds,
        "pairs": random.choice(graph.pairs()[0], 2 * counts.training * workers),
        "valid_weights": graph.weights,
    }
    held_out = random.integers(nodes, size=(4, 1 + counts.scored * workers // 4, 2), dtype=np.int32)
    if prepared.degree_hops:
        arrays["degree_hops"] = np.ones((nodes, prepared.degree_hops.info["width"]))
    arrays |= dict(zip(HELD_OUT, held_out, strict=True))
    label_hops = np.zeros((nodes, classes * bool(prepared.label_hops)), dtype)
    arrays |= {
        f"labels{hop + 1}": label_hops for hop in range(len(prepared.hops.get("symmetric", ())))
    }
    if is_sparse(prepared.graph, "features"):
        info["sparse"], lists = _sparse(prepared.graph, "features", nodes, info["features"])
        arrays |= lists
    for array in arrays.values():
        array.flags.writeable = False  # as the cache's are, or numba would compile anew
    entry = ArrayEntry("miniature", "", info, arrays)
    links, partition, valid_edges = (
        stage and entry for stage in (prepared.links, prepared.partition, prepared.valid_edges)
    )

    def like(hop: Entry) -> Entry:
        if not is_sparse(hop, "hop"):
            return entry
        sizes, lists = _sparse(hop, "hop", nodes, info["features"])
        return ArrayEntry("miniature", "", {"sparse": sizes}, lists)

    hops = {norm: list(map(like, entries)) for norm, entries in prepared.hops.items()}
    return Prepared(
        entry,
        links,
        partition,
        valid_edges,
        hops,
        {},
        {},
        prepared.degree_hops and entry,
        [entry] * len(prepared.label_hops),
    )


def entries_in_a_row(prepared: Prepared) -> list[int]:
    """List that number for each of a miniature's sparse matrices."""
    tables = [
        (prepared.graph, "features"),
        *((hop, "hop") for hop in chain(*prepared.hops.values())),
    ]
    return [int(entry[f"{name}_indptr"][1]) for entry, name in tables if is_sparse(entry, name)]


def _sparse(like: Entry, name: str, nodes: int, width: int) -> tuple[dict, dict[str, Array]]:
    """Return the sizes and arrays of a matrix whose every row is as full as the mean of `like`."""
    rows = len(like.part(f"{name}_indptr", range(0))) - 1
    each = min(width, max(1, round(like.info["sparse"][name]["entries"] / rows)))
    lists = {
        f"{name}_indptr": np.arange(nodes + 1) * each,
        f"{name}_indices": np.tile(np.arange(each, dtype=np.int32), nodes),
        f"{name}_values": np.zeros(nodes * each, np.float32),
    }
    for array in lists.values():
        array.flags.writeable = False
    return {name: {"width": width, "entries": nodes * each}}, lists


def _common_neighbours(prepared: Prepared) -> float:
    """Return how many the ends of a training pair have on average. A decoder may fetch them."""
    if not (prepared.links and prepared.partition):
        return 0
    pairs = prepared.links["pairs"]
    ends = prepared.partition["position"][pairs[:: 1 + len(pairs) // _SAMPLED_PAIRS]]
    return len(common_neighbours(read_adjacency(prepared.partition), ends)[1]) / len(ends)


def _adjacency(counts: Counts, common: float, random: np.random.Generator) -> Adjacency:
    """Draw the first worker's neighbour lists, and shift them to make every other worker's."""
    nodes, total, degree = counts.nodes, counts.all_nodes, counts.edges / counts.nodes
    # The narrower the band around a node that its neighbours come from, the more are common.
    band = math.ceil(min(nodes - 1, max(degree, 0.75 * degree**2 / max(common, 1e-9))))
    targets, steps = np.divmod(random.choice(nodes * band, counts.edges, replace=False), band)
    sources = (targets + steps - band // 2 + (steps >= band // 2)) % nodes
    sources[: counts.halo] = nodes + random.choice(total - nodes, counts.halo, replace=False)
    edges = np.column_stack([sources, targets]) + np.arange(0, total, nodes)[:, None, None]
    return Adjacency.from_edges((edges % total).reshape(-1, 2).astype(np.int32), total, None, True)
