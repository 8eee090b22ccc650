"""Reads a collection from a user's tables, in which a column gives each row's graph."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from distgnn.data.collection import starts_of
from distgnn.data.config import DataConfig
from distgnn.data.dataset import Collection, Dataset, Level
from distgnn.data.features import (
    Column,
    all_feature_names,
    encode_columns,
    fit_columns,
)
from distgnn.data.formats.base import Request, Source
from distgnn.data.labels import no_labels
from distgnn.data.sparsity import dense
from distgnn.data.tables.cells import as_integers_or_text, id_order
from distgnn.data.tables.files import open_file, parts_of
from distgnn.data.tables.header import NamedColumns
from distgnn.data.tables.id_columns import find_ends
from distgnn.data.tables.labelling import Labelling
from distgnn.data.tables.rows import first, index_of, listed, quoted
from distgnn.data.tables.table import (
    KEYS,
    Table,
    read_table,
    require_no_node_columns,
    tables_name,
)
from distgnn.errors import DataError

# Part of the cache key. Raise it whenever the same files would be read differently.
VERSION = 1


def source(request: Request) -> Source:
    config = request.config
    files = {key: parts_of(p, f"data.{key}") for key, p in config.paths().items() if key != "path"}
    counts = {key: len(parts) for key, parts in files.items()}
    format = f"graph-tables-{VERSION}-{counts}-{config.splits_by_column}"
    paths, read = sum(files.values(), ()), partial(_read, files, request)
    return Source(tables_name(config), format, paths, "graph", read, collection=True, keys=KEYS)


def _read(files: Mapping[str, Sequence[Path]], request: Request) -> Dataset:
    """`files` has the parts of `edges`, and of `nodes` and `graphs` if they are given."""
    config, encoding, notes = request.config, request.encoding, list[str]()
    if not config.nodes:
        require_no_node_columns(config, encoding)
    graph_id, given, tables = config.graph_id or "", config.paths(), {}
    size = sum(path.stat().st_size for paths in files.values() for path in paths)
    with request.progress.stage("Reading the tables", size) as advance:
        for key, paths in files.items():
            if key != "graphs" or request.training:
                parts = [open_file(path, key, notes) for path in paths]
                table = read_table(
                    given[key], parts, NamedColumns([graph_id]), config, notes, advance
                )
                parts[0].refuse_repeated_names(table.names if key == "edges" else None)
                table.numbers.detect_marks(table.rows, table.names)
                tables[key] = table
    edges, nodes = tables["edges"], tables.get("nodes")
    free = _others(edges, [graph_id, *config.edge_columns])
    ends, id_name = find_ends(edges.where, free, config, lambda: edges.rows), ""
    if nodes:
        id_name = _id_column(nodes, _ends(edges, ends), config, notes)
        members, order = _node_members(nodes, graph_id, id_name)
        nodes = nodes.take(order)
    else:
        graph_ids = pa.concat_arrays([edges.ids(graph_id, "data.graph_id")] * 2)
        members = _members(graph_ids, pa.concat_arrays(_ends(edges, ends)))[0]
    pairs, starts = _pairs(members, edges, graph_id, ends), starts_of(np.bincount(members.graph_of))

    level: Level = "graph"
    fields = no_labels(len(starts) - 1)._asdict()
    fields["splits"] = np.empty((0, len(starts) - 1), np.int8)
    graphs = (
        _in_graph_order(tables["graphs"], graph_id, members)
        if config.labels and "graphs" in tables
        else None
    )
    labelling = Labelling(config, notes, nodes, graphs, starts)
    if config.labels and request.training:
        level, fields = labelling.level, labelling.fields()

    features, columns = np.empty((len(members.keys), 0), np.float32), list[Column]()
    if nodes and encoding:
        columns = encoding["columns"]
    elif nodes:
        roles = labelling.roles() | _roles(nodes, [graph_id, id_name])
        columns = fit_columns(nodes, config.feature_columns, roles, notes, config)
    if nodes and request.training:
        labelling.refuse_copies(columns)
    if nodes:
        features = dense(encode_columns(nodes, columns, notes, config))
    edge_features, edge_columns = _edge_features(edges, [graph_id, *ends], request, notes)
    return Dataset(
        nodes=len(members.keys),
        edges=pairs,
        features=features,
        feature_names=all_feature_names(columns),
        columns=columns,
        ids=as_integers_or_text(members.node_ids),
        collection=Collection(
            starts, level, edge_features, edge_columns, as_integers_or_text(members.graph_ids)
        ),
        notes=list(dict.fromkeys(notes)),
        **fields,
    )


def _id_column(nodes: Table, ends: list[pa.Array], config: DataConfig, notes: list[str]) -> str:
    nodes.column(config.graph_id or "", "data.graph_id")
    if not (
        free := _others(
            nodes, [config.graph_id, config.split_column, config.sample_weight, *config.labels]
        )
    ):
        raise DataError(
            f"{nodes.where} has no column of node ids. Add one, and name it in data.id."
        )
    return nodes.id_column(free, config, [end[:500].to_pylist() for end in ends], notes)


def _roles(table: Table, taken: Sequence[str | None]) -> dict[str, str]:
    """The columns that cannot be features, with the reason."""
    found = [table.column(name, "") for name in taken if name and table.has(name)]
    index = dict.fromkeys(table.names[: table.starts_with_index], "the row index")
    return index | dict.fromkeys(found, "an id, the label or the split")


def _others(table: Table, taken: Sequence[str | None]) -> list[str]:
    roles = _roles(table, taken)
    return [name for name in table.names if name not in roles]


def _edge_features(
    edges: Table, taken: Sequence[str], request: Request, notes: list[str]
) -> tuple[NDArray[Any], list[Column]]:
    config, encoding, roles = request.config, request.encoding, _roles(edges, taken)
    chosen = config.edge_columns
    if not (chosen or encoding) and (unused := _others(edges, taken)):
        notes.append(f"Unused in the edges: {listed(unused)}. data.edge_features can name them.")
    try:
        columns = (
            encoding["edge_columns"]
            if encoding
            else fit_columns(edges, chosen, roles, notes, config)
        )
        return dense(encode_columns(edges, columns, notes, config)), columns
    except DataError as error:  # the encoders' messages name the keys of the node table
        advice = str(error).replace("data.features", "data.edge_features")
        raise DataError(advice.replace("data.nodes", "data.edges")) from error


@dataclass(frozen=True)
class _Members:
    """The nodes of each graph. Graphs, and the nodes in each, are in the order of their ids."""

    graph_ids: pa.Array
    names: pa.Array
    """The distinct node ids, each of which may recur in many graphs."""
    keys: NDArray[Any]
    """For each node, sorted: its graph's index times `len(names)`, plus its index in `names`."""

    @property
    def graph_of(self) -> NDArray[Any]:
        return self.keys // len(self.names)

    @property
    def node_ids(self) -> pa.Array:
        return self.names.take(self.keys % len(self.names))


def _node_members(nodes: Table, graph_id: str, node_id: str) -> tuple[_Members, NDArray[Any]]:
    """Return the members, and each node's row in the table."""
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


def _members(graphs: pa.Array, ids: pa.Array) -> tuple[_Members, NDArray[Any], NDArray[Any]]:
    graph_ids, names = (d.take(id_order(d)) for d in (graphs.unique(), ids.unique()))
    keys = index_of(graphs, graph_ids).astype(np.int64) * len(names) + index_of(ids, names)
    distinct, rows = np.unique(keys, return_index=True)
    return _Members(graph_ids, names, distinct), rows, keys


def _ends(edges: Table, ends: list[str]) -> list[pa.Array]:
    return [edges.ids(ends[0], "data.source"), edges.ids(ends[1], "data.target")]


def _pairs(members: _Members, edges: Table, graph_id: str, ends: list[str]) -> NDArray[Any]:
    """int32 [edges, 2]. An edge need not name its graph if no two nodes have the same id."""
    ids, width = _ends(edges, ends), len(members.names)
    names = np.column_stack([index_of(side, members.names) for side in ids])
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
    graphs = homes[:, 0] if named is None else index_of(named, members.graph_ids)
    keys = graphs[:, None].astype(np.int64) * width + names
    found = np.searchsorted(members.keys, keys).clip(max=len(members.keys) - 1)
    if named is not None and (place := first((members.keys[found] != keys).ravel())) is not None:
        row, side = divmod(place, 2)
        raise DataError(
            f"{edges.rows.where(row, ends[side])}: graph {quoted(named[row].as_py())} has no node "
            f"{quoted(ids[side][row].as_py())}. An edge must stay within its graph: add that node "
            "to data.nodes, or remove the edge."
        )
    return found.astype(np.int32)


def _in_graph_order(graphs: Table, graph_id: str, members: _Members) -> Table:
    """The table of graphs, with graph g in row g."""
    ids = graphs.ids(graph_id, "data.graph_id")
    empty, again = index_of(ids, members.graph_ids) < 0, index_of(ids, ids) != np.arange(len(ids))
    if (row := first(empty | again)) is not None:
        problem = "has no nodes. Add one, or" if empty[row] else "is listed twice. Correct or"
        raise DataError(
            f"{graphs.rows.where(row)}: graph {quoted(ids[row].as_py())} {problem} remove the row."
        )
    order = index_of(members.graph_ids, ids)
    if (graph := first(order < 0)) is not None:
        raise DataError(
            f"{graphs.where} has no row for graph {quoted(members.graph_ids[graph].as_py())}. Add "
            "one; its label may be empty."
        )
    return graphs.take(order)
