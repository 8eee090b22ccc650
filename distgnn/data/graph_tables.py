"""A collection from a user's own tables, in which a column says which graph a row belongs to."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from distgnn.data import graph_members
from distgnn.data.cells import as_text, is_list
from distgnn.data.dataset import Collection, Dataset, Level
from distgnn.data.features import Column, encode_columns, feature_names, fit_columns
from distgnn.data.graph_list import starts_of
from distgnn.data.graph_members import Members
from distgnn.data.labels import Labels, no_labels, read_labels
from distgnn.data.limits import check_matrix
from distgnn.data.node_ids import typed
from distgnn.data.options import DataOptions
from distgnn.data.rows import first, listed, quoted
from distgnn.data.split_column import read_split
from distgnn.data.whole_table import Table, read_table
from distgnn.errors import DataError
from distgnn.progress import Progress

# Part of the cache key. Raise it whenever the same files would be read differently.
VERSION = 1
_NAMED_ENDS = (("source", "target"), ("src", "dst"), ("src_id", "dst_id"), ("from", "to"))


def read(
    files: Mapping[str, Sequence[Path]],
    options: DataOptions,
    progress: Progress,
    encoding: Mapping[str, Any] | None,
) -> Dataset:
    """`files` has the parts of `edges`, and of `nodes` and `graphs` if they are given."""
    notes: list[str] = []
    graph_id = options.graph_id or ""
    with progress.stage(
        "Reading the tables", sum(p.stat().st_size for f in files.values() for p in f)
    ) as advance:
        tables = {
            key: read_table(
                options.paths()[key], paths, [graph_id], options.decimal_mark, notes, advance
            )
            for key, paths in files.items()
            if key != "graphs" or encoding is None
        }
    edges, nodes, graphs = tables["edges"], tables.get("nodes"), tables.get("graphs")
    ends, id_name = _end_columns(edges, options), ""
    if nodes:
        id_name = _id_column(nodes, options)
        members, order = graph_members.of_nodes(nodes, graph_id, id_name)
        nodes = replace(nodes, rows=nodes.rows.take(order))
    else:
        members = graph_members.of_edges(edges, graph_id, ends)
    pairs, starts = (
        graph_members.pairs(members, edges, graph_id, ends),
        starts_of(np.bincount(members.graph_of)),
    )
    level: Level = "graph"
    target, splits = no_labels(len(starts) - 1), np.empty((0, len(starts) - 1), np.int8)
    if encoding is None:
        graphs = graphs and _in_order(graphs, graph_id, members)
        if options.labels:
            level, target = _target(graphs, nodes, starts, options, notes)
        if options.labels and options.split_column and not isinstance(options.split, tuple):
            labelled = (
                target.labels
                if level == "graph"
                else np.maximum.reduceat(target.labels, starts[:-1])
            )
            splits = _split(graphs, nodes, starts, options.split_column, labelled, notes)
        roles = [graph_id, id_name, options.split_column, *options.labels]
        columns = _fit(nodes, options.feature_columns, "data.features", roles, notes)
        edge_columns = _fit(
            edges, options.edge_columns, "data.edge_features", [graph_id, *ends], notes
        )
    else:
        columns, edge_columns = encoding["columns"], encoding["edge_columns"]
    if columns and not nodes:
        names = listed([column["name"] for column in columns])
        raise DataError(f"The model was trained on {names}. Set data.nodes to a table with them.")
    edge_features = _encode(edges, edge_columns, notes)
    return Dataset(
        nodes=len(members.keys),
        edges=pairs,
        features=_encode(nodes, columns, notes)
        if nodes
        else np.empty((len(members.keys), 0), np.float32),
        feature_names=[name for column in columns for name in feature_names(column)],
        columns=columns,
        splits=splits,
        ids=typed(members.node_ids),
        collection=Collection(starts, level, edge_features, edge_columns, typed(members.graph_ids)),
        notes=list(dict.fromkeys(notes)),
        **target._asdict(),
    )


def _end_columns(edges: Table, options: DataOptions) -> list[str]:
    usual = next((pair for pair in _NAMED_ENDS if all(map(edges.has, pair))), (None, None))
    given = (options.source, options.target) if options.source or options.target else usual
    ends = [
        name and edges.column(name, key)
        for name, key in zip(given, ("data.source", "data.target"), strict=True)
    ]
    free = _others(edges, [options.graph_id, *ends, *options.edge_columns])
    found = [name or (free.pop(0) if free else "") for name in ends]
    if "" in found or found[0] == found[1]:
        raise DataError(
            f"{edges.where} needs separate columns for an edge's two ends, and has "
            f"{listed(edges.names)}. Check data.source and data.target."
        )
    return found


def _id_column(nodes: Table, options: DataOptions) -> str:
    nodes.column(options.graph_id or "", "data.graph_id")
    if named := options.id or next(filter(nodes.has, ("id", "node_id", "node")), None):
        return nodes.column(named, "data.id")
    if free := _others(nodes, [options.graph_id, options.split_column, *options.labels]):
        return free[0]
    raise DataError(f"{nodes.where} has no column of node ids. Add one, and name it in data.id.")


def _others(table: Table, taken: Sequence[str | None]) -> list[str]:
    found = [table.column(name, "") for name in taken if name and table.has(name)]
    return [name for name in table.names if name not in found]


def _in_order(graphs: Table, graph_id: str, members: Members) -> Table:
    """The table of graphs, with graph g in row g."""
    ids = graphs.ids(graph_id, "data.graph_id")
    problems = {
        "has no nodes. Give it one in data.nodes, or remove the row": graph_members.places(
            ids, members.graph_ids
        )
        < 0,
        "is listed twice. Give each graph one row": graph_members.places(ids, ids)
        != np.arange(len(ids)),
    }
    for problem, rows in problems.items():
        if (row := first(rows)) is not None:
            raise DataError(
                f"{graphs.rows.where(row)}: graph {quoted(ids[row].as_py())} {problem}."
            )
    order = graph_members.places(members.graph_ids, ids)
    if (graph := first(order < 0)) is not None:
        raise DataError(
            f"{graphs.where} has no row for graph {quoted(members.graph_ids[graph].as_py())}. Add "
            "one; its label may be empty."
        )
    return replace(graphs, rows=graphs.rows.take(order))


def _holder(graphs: Table | None, nodes: Table | None, name: str) -> Table:
    """The table of graphs, unless only that of nodes has this column."""
    table = (
        nodes if nodes and not (graphs and (graphs.has(name) or not nodes.has(name))) else graphs
    )
    assert table is not None
    return table


def _target(
    graphs: Table | None,
    nodes: Table | None,
    starts: NDArray[Any],
    options: DataOptions,
    notes: list[str],
) -> tuple[Level, Labels]:
    table = _holder(graphs, nodes, options.labels[0])
    names = [table.column(name, "data.label") for name in options.labels]
    rows = table.rows
    if table is nodes:
        if any(_first_odd(table, name, starts) is not None for name in names):
            return "node", read_labels(
                table.where, rows, names, options.label_kind, table.numbers, notes
            )
        notes.append("All nodes of a graph have the same label, so it is taken as the graph's.")
        rows = rows.take(starts[:-1])
    return "graph", read_labels(table.where, rows, names, options.label_kind, table.numbers, notes)


def _first_odd(nodes: Table, name: str, starts: NDArray[Any]) -> int | None:
    """The first node whose value is not that of its graph's first node."""
    column = nodes.rows.table[name]
    if is_list(column.type):
        values = np.array([repr(value) for value in column.to_pylist()])
    else:
        values = as_text(nodes.rows, name).fill_null("").dictionary_encode().indices.to_numpy()
    return first(values != np.repeat(values[starts[:-1]], np.diff(starts)))


def _split(
    graphs: Table | None,
    nodes: Table | None,
    starts: NDArray[Any],
    wanted: str,
    labels: NDArray[Any],
    notes: list[str],
) -> NDArray[Any]:
    table = _holder(graphs, nodes, wanted)
    name, rows = table.column(wanted, "data.split_column"), table.rows
    if table is nodes:
        if (row := _first_odd(table, name, starts)) is not None:
            raise DataError(
                f"{rows.where(row, name)}: other nodes of this graph are in another part. Whole "
                "graphs are split, so give all nodes of a graph the same part."
            )
        rows = rows.take(starts[:-1])
    return read_split(table.where, rows, name, labels, notes)[None]


def _fit(
    table: Table | None,
    chosen: Sequence[str] | None,
    key: str,
    roles: Sequence[str | None],
    notes: list[str],
) -> list[Column]:
    if table is None:
        return []
    free = _others(table, roles)
    names = free if chosen is None else list(dict.fromkeys(table.column(n, key) for n in chosen))
    if taken := [name for name in names if name not in free]:
        raise DataError(
            f"{table.where}: {taken[0]!r} is an id, the label or the split, so it cannot be a "
            f"feature. Take it out of {key}."
        )
    if free and not names and key == "data.edge_features":
        notes.append(f"Unused in the edges: {listed(free)}. {key} can name them.")
    return fit_columns(table.rows, names, table.numbers, chosen is not None, notes)


def _encode(table: Table, columns: Sequence[Column], notes: list[str]) -> NDArray[Any]:
    width = sum(len(feature_names(column)) for column in columns)
    check_matrix(table.where, len(table.rows), width, "Name fewer columns as features.")
    features = np.zeros((len(table.rows), width), np.float32)
    encode_columns(table.where, table.rows, columns, table.numbers, features, notes)
    return features
