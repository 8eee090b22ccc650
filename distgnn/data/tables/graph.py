"""Reads one graph from a user's tables: edges, and optionally nodes and a feature file."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from distgnn.data.checks import check_nodes
from distgnn.data.config import DataConfig
from distgnn.data.dataset import Dataset
from distgnn.data.features import all_feature_names, encode_columns, fit_columns
from distgnn.data.formats.base import Request, Source
from distgnn.data.labels import no_labels
from distgnn.data.tables.cells import as_integers_or_text, check_distinct, heads_numbers, id_order
from distgnn.data.tables.edges import read_edges
from distgnn.data.tables.feature_file import read_feature_file
from distgnn.data.tables.files import TableFile, open_file, parts_of
from distgnn.data.tables.header import NodeHeader
from distgnn.data.tables.id_columns import is_id_name
from distgnn.data.tables.labelling import Labelling
from distgnn.data.tables.rows import name_key, quoted
from distgnn.data.tables.table import (
    KEYS,
    Table,
    read_table,
    require_no_node_columns,
    tables_name,
)
from distgnn.data.tables.text_blocks import Advance
from distgnn.errors import DataError

# Part of the cache key. Raise it whenever the same files would be read differently.
VERSION = 1
_TOTAL = re.compile(r"((grand)?totals?|sum|summe|gesamt):?")


@dataclass(frozen=True)
class _Nodes:
    table: Table
    """In node order."""
    order: NDArray[Any]
    """Each node's row in the file."""
    id_name: str
    ids: pa.Array


def source(request: Request) -> Source:
    config = request.config
    matrix = Path(config.feature_file).expanduser() if config.feature_file else None
    if matrix and not matrix.is_file():
        raise DataError(f"data.feature_file: there is no file {matrix}. Check the path.")
    edges = parts_of(config.edges or "", "data.edges")
    nodes = parts_of(config.nodes, "data.nodes") if config.nodes else ()
    format = f"tables-{VERSION}-{len(edges)}-{len(nodes)}-{config.splits_by_column}"
    files = (*edges, *nodes, matrix) if matrix else (*edges, *nodes)
    read = partial(_read, edges, nodes, matrix, request)
    return Source(tables_name(config), format, files, "node", read, keys=KEYS)


def _read(
    edge_parts: Sequence[Path], node_parts: Sequence[Path], matrix: Path | None, request: Request
) -> Dataset:
    config, encoding, notes = request.config, request.encoding, list[str]()
    width = encoding["file_width"] if encoding else None
    if encoding and bool(width) != bool(matrix):
        raise DataError(
            f"The model was trained on a matrix of {width:,} features. Set data.feature_file to "
            "the new graph's."
            if width
            else "The model was trained without data.feature_file. Leave it out."
        )
    size = sum(path.stat().st_size for path in (*edge_parts, *node_parts))
    with request.progress.stage("Reading the tables", size) as advance:
        edge_files = [open_file(path, "edges", notes) for path in edge_parts]
        node_files = [open_file(path, "nodes", notes) for path in node_parts]
        node_files = node_files or [file.nodes for file in edge_files if file.nodes]
        if not node_files:
            require_no_node_columns(config, encoding)
        nodes = (
            _read_nodes(node_files, edge_files[0], request, notes, advance) if node_files else None
        )
        # Before the edges, which may take minutes, so that a wrong column is named at once.
        fields = _node_fields(nodes, request, notes) if nodes else {}
        edges = read_edges(edge_files, config, nodes.ids if nodes else None, notes, advance)
    if edge_files[0].undirected and (encoding["directed"] if encoding else config.directed):
        edges = edges.both_ways()
    if nodes and node_parts:
        _refuse_header(nodes, edges.pairs)
        _refuse_totals(nodes, edges.pairs)
    count, names = len(edges.ids), all_feature_names(fields.get("columns", []))
    features = fields.pop("features", np.empty((count, 0), np.float32))
    if matrix:
        extra = read_feature_file(matrix, edges.ids, nodes.order if nodes else None, width, notes)
        features = np.hstack([features, extra]) if names else extra
        names += [f"{matrix.stem}[{index}]" for index in range(extra.shape[1])]
    if hashes := pc.sum(pc.starts_with(edges.ids, "#")).as_py():
        notes.append(f"{hashes:,} ids start with '#'. To make such a row a comment, write '# '.")
    return Dataset(
        nodes=count,
        edges=edges.pairs,
        features=features,
        feature_names=names,
        splits=fields.pop("splits", np.empty((0, count), np.int8)),
        weights=edges.weights,
        repeats_add_up=False,
        ids=as_integers_or_text(edges.ids),
        notes=list(dict.fromkeys(notes)),
        **no_labels(count)._asdict() | fields,
    )


def _read_nodes(
    files: Sequence[TableFile],
    edges: TableFile,
    request: Request,
    notes: list[str],
    advance: Advance,
) -> _Nodes:
    config = request.config
    wanted = [config.id, config.split_column, *config.labels, *(config.feature_columns or ())]
    if request.encoding:
        wanted = [config.id, *(column["name"] for column in request.encoding["columns"])]
    ends = edges.sample()
    rule = NodeHeader([name for name in wanted if name], {x for c in ends for x in c[1:]}, notes)
    table = read_table(config.nodes or config.edges or "", files, rule, config, notes, advance)
    for file in files:
        file.refuse_repeated_names()
    check_nodes(table.where, len(table.rows))
    id_name = table.id_column(table.names, config, ends, notes)
    ids = table.ids(id_name, "data.id")
    check_distinct(table.rows, id_name, ids)
    order = id_order(ids)
    table = table.take(order)
    table.numbers.detect_marks(table.rows, [name for name in table.names if name != id_name])
    return _Nodes(table, order, id_name, ids.take(order))


def _refuse_header(nodes: _Nodes, pairs: NDArray[Any]) -> None:
    """A title as wide as the table passes for its header, and the header for a node."""
    node, columns = int(nodes.order.argmin()), nodes.table.rows.table.columns
    words = all(isinstance(cell := c[node].as_py(), str) and cell[:1].isalpha() for c in columns)
    if not words or node in pairs:
        return
    named = is_id_name(first_id := nodes.ids[node].as_py()) or name_key(first_id) == "name"
    if named or any(heads_numbers(column.combine_chunks(), node) for column in columns):
        raise DataError(
            f"{nodes.table.rows.where(node)}: {quoted(first_id)} has no edge, and its row seems "
            "to be the header. Start the title above it with '# ', or move it down if it is a node."
        )


def _refuse_totals(nodes: _Nodes, pairs: NDArray[Any]) -> None:
    """A last row called Total is a node only if it has an edge."""
    node = int(nodes.order.argmax())
    if _TOTAL.fullmatch(name_key(name := nodes.ids[node].as_py())) and node not in pairs:
        raise DataError(
            f"{nodes.table.rows.where(node)}: {quoted(name)} has no edge, and seems to be a row of "
            "totals. Remove it, or move it up if it is a node."
        )


def _node_fields(nodes: _Nodes, request: Request, notes: list[str]) -> dict[str, Any]:
    """The fields of the `Dataset` that come from the node table."""
    encoding = request.encoding
    fields = {"columns": encoding["columns"]} if encoding else _fit(nodes, request.config, notes)
    return fields | {
        "features": encode_columns(nodes.table, fields["columns"], notes, request.config)
    }


def _fit(nodes: _Nodes, config: DataConfig, notes: list[str]) -> dict[str, Any]:
    """Read the labels and the split, and compute the encodings of the other columns."""
    table = nodes.table
    labels = [table.column(name, "data.label") for name in config.labels]
    if nodes.id_name in labels:
        raise DataError(f"{table.where}: the label {nodes.id_name!r} is also the id. Set data.id.")
    labelling = Labelling(config, notes, table)
    fields = labelling.fields() if labels else {}
    roles = labelling.roles() | {nodes.id_name: "the id"}
    columns = fit_columns(table, config.feature_columns, roles, notes, config)
    labelling.refuse_copies(columns)
    return fields | {"columns": columns}
