"""The stages that one job needs on top of its graph."""

from collections.abc import Mapping
from dataclasses import dataclass

from distgnn.cache.entry import Entry
from distgnn.cache.store import Cache
from distgnn.data.options import DataOptions
from distgnn.kernels.adjacency import Norm
from distgnn.prepare.hops import hops_stage
from distgnn.prepare.links import links_stage, valid_edges_stage
from distgnn.prepare.partition import partition_stage


@dataclass(frozen=True)
class Needs:
    partition: bool
    hops: Mapping[Norm, int]
    dtype: str
    links: DataOptions | None
    """For a link task, how its edges are split."""


@dataclass(frozen=True)
class Prepared:
    """Where a job's inputs lie. It is small, and each worker maps what it needs from it."""

    graph: Entry
    links: Entry | None
    partition: Entry | None
    valid_edges: Entry | None
    hops: dict[Norm, list[Entry]]
    outcomes: dict[str, str]


def prepare_stages(cache: Cache, graph: Entry, needs: Needs, name: str) -> Prepared:
    links = partition = valid_edges = None
    if needs.links:
        links = links_stage(cache, graph, needs.links.split, needs.links.split_seed, name)
    edges = links or graph  # from here on, held-out edges are out of reach
    if edges is not graph:
        name = f"{name}'s training links"
    if needs.partition:
        partition = partition_stage(cache, edges, name)
    if links and partition and needs.links and needs.links.valid_edges_at_test:
        valid_edges = valid_edges_stage(cache, links, partition, name)
    hops = {
        norm: hops_stage(cache, edges, graph["features"], norm, order, needs.dtype, name)
        for norm, order in needs.hops.items()
    }
    return Prepared(graph, links, partition, valid_edges, hops, dict(cache.outcomes))
