"""What one worker takes from the cache."""

import torch

from distgnn.cache.entry import Entry
from distgnn.graph.hops import Hops
from distgnn.graph.shard import Partition, even_share
from distgnn.graph.team import Team
from distgnn.graph.view import Graph
from distgnn.kernels.adjacency import Array
from distgnn.prepare.formats import read_adjacency
from distgnn.prepare.stages import Prepared


def open_view(prepared: Prepared, team: Team, dtype: torch.dtype, groups: Array | None) -> Graph:
    """Without a partition, each worker gets an equal part of each of the nodes' `groups`."""
    filtered = {norm: [entry["hop"] for entry in found] for norm, found in prepared.hops.items()}
    hops = Hops(prepared.graph["features"], filtered)
    if prepared.partition:
        return Graph(hops, read_partition(prepared.partition), team, dtype)
    assert groups is not None
    return Graph(hops, even_share(groups, team.rank, team.size), team, dtype)


def read_partition(entry: Entry) -> Partition:
    arrays = (entry[name] for name in ("order", "position", "blocks", "work"))
    return Partition(read_adjacency(entry), *arrays)
