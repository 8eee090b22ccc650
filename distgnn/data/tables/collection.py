"""A collection from a user's own tables, in which a column says which graph a row belongs to."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from distgnn.data.config import DataConfig
from distgnn.data.dataset import Collection, Dataset, Level
from distgnn.data.features import Column, encode_columns, feature_names, fit_columns
from distgnn.data.graph_list import starts_of
from distgnn.data.labels import no_labels
from distgnn.data.limits import check_matrix
from distgnn.data.tables import graph_members
from distgnn.data.tables.graph_labels import Labelled, in_order
from distgnn.data.tables.node_ids import typed
from distgnn.data.tables.rows import listed
from distgnn.data.tables.whole import Table, read_table
from distgnn.errors import DataError
from distgnn.progress import Progress

# Part of the cache key. Raise it whenever the same files would be read differently.
VERSION = 1
_NAMED_ENDS = (("source", "target"), ("src", "dst"), ("src_id", "dst_id"), ("from", "to"))


def read(
    files: Mapping[str, Sequence[Path]],
    options: DataConfig,
    progress: Progress,
    encoding: Mapping[str, Any] | None,
) -> Dataset:
    """`files` has the parts of `edges`, and of `nodes` and `graphs` if they are given."""
    notes: list[str] = []
    graph_id, given, tables = options.graph_id or "", options.paths(), {}
    size = sum(path.stat().st_size for paths in files.values() for path in paths)
    with progress.stage("Reading the tables", size) as advance:
        for key, paths in files.items():
            if key != "graphs" or encoding is None:
                mark = options.decimal_mark
                tables[key] = read_table(given[key], paths, [graph_id], mark, notes, advance)
    edges, nodes = tables["edges"], tables.get("nodes")
    ends, id_name = _end_columns(edges, options), ""
    if nodes:
        id_name = _id_column(nodes, options)
        members, order = graph_members.of_nodes(nodes, graph_id, id_name)
        nodes = replace(nodes, rows=nodes.rows.take(order))
    else:
        members = graph_members.of_edges(edges, graph_id, ends)
    pairs = graph_members.pairs(members, edges, graph_id, ends)
    starts = starts_of(np.bincount(members.graph_of))

    level: Level = "graph"
    target, splits = no_labels(len(starts) - 1), np.empty((0, len(starts) - 1), np.int8)
    if options.labels and encoding is None:
        graphs = in_order(tables["graphs"], graph_id, members) if "graphs" in tables else None
        labelled = Labelled(graphs, nodes, starts, notes)
        level, target = labelled.target(options.labels, options.label_kind)
        if options.split_column and not isinstance(options.split, tuple):
            splits = labelled.split(options.split_column, level, target.labels)[None]

    roles = [graph_id, id_name, options.split_column, *options.labels]
    features, columns = _node_features(nodes, roles, options, encoding, notes)
    edge_features, edge_columns = _edge_features(edges, [graph_id, *ends], options, encoding, notes)
    return Dataset(
        nodes=len(members.keys),
        edges=pairs,
        features=features if nodes else np.empty((len(members.keys), 0), np.float32),
        feature_names=[name for column in columns for name in feature_names(column)],
        columns=columns,
        splits=splits,
        ids=typed(members.node_ids),
        collection=Collection(starts, level, edge_features, edge_columns, typed(members.graph_ids)),
        notes=list(dict.fromkeys(notes)),
        **target._asdict(),
    )


def _end_columns(edges: Table, options: DataConfig) -> list[str]:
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


def _id_column(nodes: Table, options: DataConfig) -> str:
    nodes.column(options.graph_id or "", "data.graph_id")
    if named := options.id or next(filter(nodes.has, ("id", "node_id", "node")), None):
        return nodes.column(named, "data.id")
    if free := _others(nodes, [options.graph_id, options.split_column, *options.labels]):
        return free[0]
    raise DataError(f"{nodes.where} has no column of node ids. Add one, and name it in data.id.")


def _others(table: Table, taken: Sequence[str | None]) -> list[str]:
    found = [table.column(name, "") for name in taken if name and table.has(name)]
    return [name for name in table.names if name not in found]


def _node_features(
    nodes: Table | None,
    roles: Sequence[str | None],
    options: DataConfig,
    encoding: Mapping[str, Any] | None,
    notes: list[str],
) -> tuple[NDArray[Any], list[Column]]:
    if nodes:
        chosen = options.feature_columns
        columns = encoding["columns"] if encoding else _fit(nodes, chosen, roles, notes)
        return _encode(nodes, columns, notes), columns
    if encoding and encoding["columns"]:
        names = listed([column["name"] for column in encoding["columns"]])
        raise DataError(f"The model was trained on {names}. Set data.nodes to a table with them.")
    return np.empty((0, 0), np.float32), []


def _edge_features(
    edges: Table,
    roles: Sequence[str],
    options: DataConfig,
    encoding: Mapping[str, Any] | None,
    notes: list[str],
) -> tuple[NDArray[Any], list[Column]]:
    chosen = options.edge_columns
    if not (chosen or encoding) and (unused := _others(edges, roles)):
        notes.append(f"Unused in the edges: {listed(unused)}. data.edge_features can name them.")
    try:
        columns = encoding["edge_columns"] if encoding else _fit(edges, chosen, roles, notes)
        return _encode(edges, columns, notes), columns
    except DataError as error:  # the encoders advise as if the table were that of the nodes
        advice = str(error).replace("data.features", "data.edge_features")
        raise DataError(advice.replace("data.nodes", "data.edges")) from error


def _fit(
    table: Table, chosen: Sequence[str] | None, roles: Sequence[str | None], notes: list[str]
) -> list[Column]:
    names = free = _others(table, roles)
    if chosen is not None:
        names = list(dict.fromkeys(table.column(name, "data.features") for name in chosen))
    if taken := [name for name in names if name not in free]:
        raise DataError(
            f"{table.where}: {taken[0]!r} is an id, the label or the split, so it cannot be a "
            "feature. Take it out of data.features."
        )
    return fit_columns(table.rows, names, table.numbers, chosen is not None, notes)


def _encode(table: Table, columns: Sequence[Column], notes: list[str]) -> NDArray[Any]:
    width = sum(len(feature_names(column)) for column in columns)
    check_matrix(table.where, len(table.rows), width, "Name fewer columns as features.")
    features = np.zeros((len(table.rows), width), np.float32)
    encode_columns(table.where, table.rows, columns, table.numbers, features, notes)
    return features
