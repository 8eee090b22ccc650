"""Opening a worker's view of a cached graph. From object storage, only its part is fetched."""

from dataclasses import dataclass

import torch

from distgnn.cache.entry import Entry
from distgnn.cache.matrices import open_matrix
from distgnn.distributed.communicator import Communicator
from distgnn.graph.hops import Hops, Reordered, Table
from distgnn.graph.shard import Partition, even_share
from distgnn.graph.view import Graph
from distgnn.kernels.adjacency import Array
from distgnn.prepare.formats import read_adjacency
from distgnn.prepare.stages import Prepared


def open_view(
    prepared: Prepared,
    comm: Communicator,
    dtype: torch.dtype,
    groups: Array | None,
    every_row: bool = False,
) -> Graph:
    """Open the view. With no partition, a worker gets an equal part of each of the `groups`.

    With `every_row`, it can read the features and hops of nodes that it does not own.
    """
    owned: Partition | Array
    if prepared.partition:
        outline = partition_outline(prepared.partition)
        low, high = outline.bounds(comm.world_size)[comm.rank : comm.rank + 2]
        ids, indptr = outline.order[low:high], outline.adjacency.indptr
        # A link task's negatives and common neighbours need every node's list.
        edges = range(indptr[-1]) if prepared.links else range(indptr[low], indptr[high])
        owned = read_partition(_SomeEdges.of(prepared.partition, edges))
    else:
        assert groups is not None
        rows = prepared.labelled["rows"] if prepared.labelled else None
        ids = even_share(groups if rows is None else groups[rows], comm.rank, comm.world_size)
        owned = ids = ids if rows is None else rows[ids]

    def table(entry: Entry, array: str) -> Table:
        if every_row:
            return open_matrix(entry, array)
        if ordered := prepared.ordered.get(entry.name):
            return Reordered(open_matrix(ordered, array, range(low, high)), outline.position)
        return open_table(prepared, entry, array, ids)

    filtered = {norm: [table(hop, "hop") for hop in hops] for norm, hops in prepared.hops.items()}
    degrees = prepared.degree_hops.part("degree_hops", ids) if prepared.degree_hops else None
    hops = Hops(table(prepared.graph, "features"), filtered, degree_hops=degrees)
    return Graph(hops, owned, comm, dtype)


def open_table(prepared: Prepared, entry: Entry, array: str, ids: Array) -> Table:
    """Open the "features" or a "hop". Only the rows of these nodes are sure to be valid."""
    if prepared.labelled and array == "hop":
        position = prepared.labelled.part("position", ids)
        return Reordered(open_matrix(entry, array, position[ids]), position)
    return open_matrix(entry, array, ids)


def read_partition(entry: Entry) -> Partition:
    arrays = (entry[name] for name in ("order", "position", "blocks", "work"))
    return Partition(read_adjacency(entry), *arrays)


def partition_outline(entry: Entry) -> Partition:
    """Read the partition without its neighbour lists."""
    return read_partition(_SomeEdges.of(entry, range(0)))


@dataclass(frozen=True)
class _SomeEdges(Entry):
    """An entry that fetches only one range of its neighbour lists."""

    whole: Entry
    edges: range

    @classmethod
    def of(cls, whole: Entry, edges: range) -> "_SomeEdges":
        return cls(whole.name, whole.digest, whole.info, whole, edges)

    def __getitem__(self, array: str) -> Array:
        by_edge = array in ("indices", "weights")
        return self.whole.part(array, self.edges) if by_edge else self.whole[array]
