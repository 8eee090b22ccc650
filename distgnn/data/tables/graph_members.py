"""Which graph each row of a user's tables belongs to, and which nodes each edge joins.

Graphs are numbered in the order of their ids, and a graph's nodes in the order of theirs.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from distgnn.data.tables.node_ids import id_order
from distgnn.data.tables.rows import first, quoted
from distgnn.data.tables.whole import Table
from distgnn.errors import DataError


@dataclass(frozen=True)
class Members:
    graph_ids: pa.Array
    names: pa.Array
    """The distinct node ids, each of which may recur in many graphs."""
    keys: NDArray[Any]
    """For each node in order, its graph times `len(names)`, plus its name."""

    @property
    def graph_of(self) -> NDArray[Any]:
        return self.keys // len(self.names)

    @property
    def node_ids(self) -> pa.Array:
        return self.names.take(self.keys % len(self.names))


def of_nodes(nodes: Table, graph_id: str, node_id: str) -> tuple[Members, NDArray[Any]]:
    """With each node's row in the table."""
    graphs, ids = nodes.ids(graph_id, "data.graph_id"), nodes.ids(node_id, "data.id")
    members, rows, keys = _members(graphs, ids)
    if len(rows) < len(keys):
        earliest = rows[np.searchsorted(members.keys, keys)]
        row = first(earliest != np.arange(len(keys))) or 0
        raise DataError(
            f"{nodes.rows.where(row, node_id)}: graph {quoted(graphs[row].as_py())} has the node "
            f"{quoted(ids[row].as_py())} also at {nodes.rows.where(earliest[row])}. Give each node "
            "one row, or set data.id to the column that tells them apart."
        )
    return members, rows


def of_edges(edges: Table, graph_id: str, ends: list[str]) -> Members:
    graphs = edges.ids(graph_id, "data.graph_id")
    return _members(pa.concat_arrays([graphs] * 2), pa.concat_arrays(_ends(edges, ends)))[0]


def _members(graphs: pa.Array, ids: pa.Array) -> tuple[Members, NDArray[Any], NDArray[Any]]:
    graph_ids, names = (d.take(id_order(d)) for d in (graphs.unique(), ids.unique()))
    keys = places(graphs, graph_ids) * len(names) + places(ids, names)
    distinct, rows = np.unique(keys, return_index=True)
    return Members(graph_ids, names, distinct), rows, keys


def places(ids: pa.Array, among: pa.Array) -> NDArray[Any]:
    """-1 for an id that is not there."""
    return pc.index_in(ids, among).fill_null(-1).to_numpy().astype(np.int64)


def _ends(edges: Table, ends: list[str]) -> list[pa.Array]:
    return [edges.ids(ends[0], "data.source"), edges.ids(ends[1], "data.target")]


def pairs(members: Members, edges: Table, graph_id: str, ends: list[str]) -> NDArray[Any]:
    """int32 [edges, 2]. An edge need not name its graph if no two nodes have the same id."""
    ids, width = _ends(edges, ends), len(members.names)
    names = np.column_stack([places(side, members.names) for side in ids])
    ids_differ = len(members.keys) == width
    if not (ids_differ or edges.has(graph_id)):
        raise DataError(
            f"{edges.where} has no column {graph_id!r}, and node ids recur in several graphs. Add "
            "that column, to say which graph each edge is in."
        )
    if (place := first(names.ravel() < 0)) is not None:
        row, side = divmod(place, 2)
        raise DataError(
            f"{edges.rows.where(row, ends[side])}: {quoted(ids[side][row].as_py())} is not an id "
            "in data.nodes. Add that node or remove the edge; or name the right columns with "
            "data.id, data.source and data.target."
        )
    if ids_differ:
        homes = members.graph_of[np.argsort(members.keys % width)][names]
        if (edge := first(homes[:, 0] != homes[:, 1])) is not None:
            one, other = (
                quoted(value) for value in members.graph_ids.take(homes[edge]).to_pylist()
            )
            raise DataError(
                f"{edges.rows.where(edge)}: the edge joins graph {one} to graph {other}. Remove "
                f"it, or correct its nodes' {graph_id!r}."
            )
    named = edges.ids(graph_id, "data.graph_id") if edges.has(graph_id) else None
    graphs = homes[:, 0] if named is None else places(named, members.graph_ids)
    keys = graphs[:, None] * width + names
    found = np.searchsorted(members.keys, keys).clip(max=len(members.keys) - 1)
    if named is not None and (place := first((members.keys[found] != keys).ravel())) is not None:
        row, side = divmod(place, 2)
        raise DataError(
            f"{edges.rows.where(row, ends[side])}: graph {quoted(named[row].as_py())} has no node "
            f"{quoted(ids[side][row].as_py())}. An edge must stay within its graph: add that node "
            "to data.nodes, or remove the edge."
        )
    return found.astype(np.int32)
