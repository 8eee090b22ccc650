"""A collection's labels and split, from the table of its graphs or from that of its nodes."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from distgnn.data.config import LabelKind
from distgnn.data.dataset import Level
from distgnn.data.labels import Labels, read_labels
from distgnn.data.tables.cells import as_text, is_list
from distgnn.data.tables.graph_members import Members, places
from distgnn.data.tables.rows import first, quoted
from distgnn.data.tables.split_column import read_split
from distgnn.data.tables.whole import Table
from distgnn.errors import DataError


def in_order(graphs: Table, graph_id: str, members: Members) -> Table:
    """The table of graphs, with graph g in row g."""
    ids = graphs.ids(graph_id, "data.graph_id")
    empty, again = places(ids, members.graph_ids) < 0, places(ids, ids) != np.arange(len(ids))
    if (row := first(empty | again)) is not None:
        problem = "has no nodes. Add one, or" if empty[row] else "is listed twice. Correct or"
        raise DataError(
            f"{graphs.rows.where(row)}: graph {quoted(ids[row].as_py())} {problem} remove the row."
        )
    order = places(members.graph_ids, ids)
    if (graph := first(order < 0)) is not None:
        raise DataError(
            f"{graphs.where} has no row for graph {quoted(members.graph_ids[graph].as_py())}. Add "
            "one; its label may be empty."
        )
    return replace(graphs, rows=graphs.rows.take(order))


@dataclass(frozen=True)
class Labelled:
    """At least one of the tables is there, with its rows in the order of the graphs or nodes."""

    graphs: Table | None
    nodes: Table | None
    starts: NDArray[Any]
    notes: list[str]

    def target(self, wanted: Sequence[str], kind: LabelKind | None) -> tuple[Level, Labels]:
        table = self._holder(wanted[0])
        names, rows = [table.column(name, "data.label") for name in wanted], table.rows
        level: Level = "graph"
        if table is self.nodes and any(self._first_odd(table, name) for name in names):
            level = "node"
        elif table is self.nodes:
            self.notes.append("All nodes of a graph have one label, so it is taken as the graph's.")
            rows = rows.take(self.starts[:-1])
        return level, read_labels(table.where, rows, names, kind, table.numbers, self.notes)

    def split(self, wanted: str, level: Level, labels: NDArray[Any]) -> NDArray[Any]:
        table = self._holder(wanted)
        name, rows = table.column(wanted, "data.split_column"), table.rows
        if table is self.nodes:
            if row := self._first_odd(table, name):
                raise DataError(
                    f"{rows.where(row, name)}: other nodes of this graph are in another part. "
                    "Whole graphs are split, so give all nodes of a graph the same part."
                )
            rows = rows.take(self.starts[:-1])
        if level == "node":
            labels = np.maximum.reduceat(labels, self.starts[:-1])
        return read_split(table.where, rows, name, labels, self.notes)

    def _holder(self, name: str) -> Table:
        """The first table that has this column, or else the one to blame for lacking it."""
        tables = [table for table in (self.graphs, self.nodes) if table]
        return next((table for table in tables if table.has(name)), tables[0])

    def _first_odd(self, nodes: Table, name: str) -> int | None:
        """The first node whose value is not that of its graph's first node. It is never 0."""
        column = nodes.rows.table[name]
        if is_list(column.type):
            values = np.array([repr(value) for value in column.to_pylist()])
        else:
            values = as_text(nodes.rows, name).fill_null("").dictionary_encode().indices.to_numpy()
        return first(values != np.repeat(values[self.starts[:-1]], np.diff(self.starts)))
