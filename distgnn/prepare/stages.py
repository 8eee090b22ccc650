"""All the stages that one job needs."""

from collections.abc import Mapping
from dataclasses import dataclass

from distgnn.cache.entry import Entry
from distgnn.cache.store import Cache
from distgnn.data.source import Source
from distgnn.kernels.adjacency import Norm
from distgnn.prepare.graph import graph_stage
from distgnn.prepare.hops import hops_stage
from distgnn.prepare.partition import partition_stage


@dataclass(frozen=True)
class Needs:
    partition: bool
    hops: Mapping[Norm, int]
    dtype: str


@dataclass(frozen=True)
class Prepared:
    """Where a job's inputs lie. It is small, and each worker maps what it needs from it."""

    graph: Entry
    partition: Entry | None
    hops: dict[Norm, list[Entry]]
    outcomes: dict[str, str]


def prepare_stages(cache: Cache, source: Source, content: str, needs: Needs) -> Prepared:
    graph = graph_stage(cache, source, content)
    partition = partition_stage(cache, graph, source.name) if needs.partition else None
    hops = {
        norm: hops_stage(cache, graph, graph["features"], norm, order, needs.dtype, source.name)
        for norm, order in needs.hops.items()
    }
    return Prepared(graph, partition, hops, dict(cache.outcomes))
