"""The stages that one job needs on top of its graph."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import chain

import numpy as np

from distgnn.cache.entry import Entry, EntryWriter
from distgnn.cache.matrices import is_sparse, open_matrix, read_block, write_matrix
from distgnn.cache.store import Cache
from distgnn.data.config import DataConfig
from distgnn.kernels.adjacency import Norm
from distgnn.prepare.degrees import degree_hops_stage
from distgnn.prepare.hops import hops_stage
from distgnn.prepare.label_hops import LabelHopsRequest, label_hops_stage
from distgnn.prepare.labelled_hops import labelled_hops_stage, labelled_stage
from distgnn.prepare.links import links_stage, pair_features_stage, valid_edges_stage
from distgnn.prepare.partition import partition_stage
from distgnn.storage.address import is_remote

_ORDERED_VERSION = 1
_BLOCK_BYTES = 1 << 26


@dataclass(frozen=True)
class Needs:
    """What a job needs from the cache."""

    partition: bool
    hops: Mapping[Norm, int]
    dtype: str
    links: DataConfig | None
    """For a link task, how its edges are split."""
    hop_dtype: str | None = None
    """The type in which the hops of the features are stored, if it is not `dtype`."""
    labelled_only: bool = False
    """Whether those hops are needed only for the labelled nodes."""
    degree_hops: int | None = None
    label_hops: LabelHopsRequest | None = None
    pair_features: int = 0
    passes_messages: bool = False
    """If so, hops only save it work, and on sparse features not even that."""


@dataclass(frozen=True)
class Prepared:
    """The cache entries of a job's inputs. Each worker maps what it needs from them."""

    graph: Entry
    links: Entry | None
    partition: Entry | None
    valid_edges: Entry | None
    hops: dict[Norm, list[Entry]]
    ordered: dict[str, Entry]
    """By the name of the graph's or a hop's entry: its rows in the partition's order, if built."""
    outcomes: dict[str, str]
    degree_hops: Entry | None = None
    label_hops: Sequence[Entry] = ()
    """For each run, the hops of its training labels."""
    pair_features: Entry | None = None
    labelled: Entry | None = None
    """The nodes that `hops` have rows for, if those are not all."""


def prepare_stages(cache: Cache, graph: Entry, needs: Needs, name: str) -> Prepared:
    links = partition = valid_edges = pair_features = None
    if needs.links:
        links = links_stage(cache, graph, needs.links, name)
    edges = links or graph  # later stages never see the held-out edges
    if edges is not graph:
        name = f"the training links of {name}"
    if needs.partition:
        partition = partition_stage(cache, edges, name)
    if links and partition and needs.links and needs.links.valid_edges_at_test:
        valid_edges = valid_edges_stage(cache, links, partition, name)
    if links and partition and needs.pair_features:
        pair_features = pair_features_stage(
            cache, links, partition, valid_edges, needs.pair_features, needs.dtype, name
        )
    labelled = labelled_stage(cache, graph, name) if needs.labelled_only else None
    dtype = needs.hop_dtype or needs.dtype
    hops = {
        norm: labelled_hops_stage(cache, graph, labelled["rows"], norm, order, dtype, name)
        if labelled
        else hops_stage(cache, edges, graph, norm, order, dtype, name)
        for norm, order in needs.hops.items()
        if not (needs.passes_messages and is_sparse(graph, "features"))
    }
    order = needs.degree_hops
    degrees = None if order is None else degree_hops_stage(cache, edges, order, name)
    label_hops = []
    if needs.label_hops:
        label_hops = label_hops_stage(cache, graph, needs.label_hops, needs.dtype, name)
    ordered = {}
    if partition and is_remote(cache.address):
        tables = [(graph, "features"), *((hop, "hop") for hop in chain(*hops.values()))]
        for entry, array in tables:
            label = f"the {'features' if entry is graph else 'hops'} of {name}"
            ordered[entry.name] = _ordered_stage(cache, entry, array, partition, label)
    return Prepared(
        graph,
        links,
        partition,
        valid_edges,
        hops,
        ordered,
        dict(cache.outcomes),
        degrees,
        label_hops,
        pair_features,
        labelled,
    )


def _ordered_stage(cache: Cache, source: Entry, array: str, partition: Entry, label: str) -> Entry:
    """Store rows in the partition's order, so that a worker fetches one range of bytes from S3."""

    def build(writer: EntryWriter) -> None:
        rows, order = open_matrix(source, array), partition["order"]
        runs = np.array_split(order, 1 + rows.nbytes // _BLOCK_BYTES)
        blocks = (read_block(source, array, run) for run in runs)
        write_matrix(writer, array, rows.shape, rows.dtype, blocks, is_sparse(source, array))

    key = [_ORDERED_VERSION, source.digest, array, partition.digest]
    return cache.get("ordered", key, f"{label}, in the partition's order", build)
