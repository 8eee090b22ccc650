"""Reads a table of nodes: their ids, features, labels and split."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import pyarrow as pa
from numpy.typing import NDArray

from distgnn.data.checks import check_nodes
from distgnn.data.features import encode_columns, fit_columns
from distgnn.data.formats.base import Request
from distgnn.data.tables.cells import check_distinct, heads_numbers, id_order
from distgnn.data.tables.files import TableFile
from distgnn.data.tables.header import NodeHeader
from distgnn.data.tables.id_columns import is_id_name
from distgnn.data.tables.labelling import Labelling
from distgnn.data.tables.rows import match_column, name_key, quoted
from distgnn.data.tables.table import (
    Table,
    read_table,
)
from distgnn.data.tables.text_blocks import Advance
from distgnn.errors import DataError

_TOTAL = re.compile(r"((grand)?totals?|sum|summe|gesamt):?")


@dataclass(frozen=True)
class Nodes:
    table: Table
    """In node order."""
    order: NDArray[Any]
    """Each node's row in the file."""
    id_name: str
    ids: pa.Array


def read_nodes(
    files: Sequence[TableFile],
    edges: TableFile,
    request: Request,
    notes: list[str],
    advance: Advance,
    end: str | None = None,
) -> Nodes:
    """`end` names the edges' column, if the table is that of one side."""
    config = request.config
    wanted = [config.id, config.split_column, *config.labels, *(config.feature_columns or ())]
    if request.encoding:
        wanted = wanted if request.training else [config.id]
        wanted += [column["name"] for column in request.encoding["columns"]]
    ends = edges.sample()
    rule = NodeHeader([name for name in wanted if name], {x for c in ends for x in c[1:]}, notes)
    table = read_table(config.nodes or config.edges or "", files, rule, config, notes, advance)
    for file in files:
        file.refuse_repeated_names()
    check_nodes(table.where, len(table.rows))
    if end and not config.id:  # the other end's ids are not in this table
        ends = [ends[edges.names.index(end)]] * 2
        config = replace(config, id=match_column(table.names, end))
    id_name = table.id_column(table.names, config, ends, notes)
    ids = table.ids(id_name, "data.id")
    check_distinct(table.rows, id_name, ids)
    order = id_order(ids)
    table = table.take(order)
    table.numbers.detect_marks(table.rows, [name for name in table.names if name != id_name])
    return Nodes(table, order, id_name, ids.take(order))


def refuse_false_nodes(nodes: Nodes, pairs: NDArray[Any]) -> None:
    """Refuse a row without an edge that is really the header, or a row of totals."""
    _refuse_header(nodes, pairs)
    _refuse_totals(nodes, pairs)


def _refuse_header(nodes: Nodes, pairs: NDArray[Any]) -> None:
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


def _refuse_totals(nodes: Nodes, pairs: NDArray[Any]) -> None:
    """A last row called Total is a node only if it has an edge."""
    node = int(nodes.order.argmax())
    if _TOTAL.fullmatch(name_key(name := nodes.ids[node].as_py())) and node not in pairs:
        raise DataError(
            f"{nodes.table.rows.where(node)}: {quoted(name)} has no edge, and seems to be a row of "
            "totals. Remove it, or move it up if it is a node."
        )


def node_fields(nodes: Nodes, request: Request, notes: list[str]) -> dict[str, Any]:
    """The fields of the `Dataset` that come from the node table."""
    encoding = request.encoding
    if encoding and not request.training:
        fields = {"columns": encoding["columns"]}
    else:
        fields = _fit(nodes, request, notes)
    return fields | {
        "features": encode_columns(nodes.table, fields["columns"], notes, request.config)
    }


def _fit(nodes: Nodes, request: Request, notes: list[str]) -> dict[str, Any]:
    """Read the labels and the split, and compute the other columns' encodings unless given."""
    table, config = nodes.table, request.config
    labels = [table.column(name, "data.label") for name in config.labels]
    if nodes.id_name in labels:
        raise DataError(f"{table.where}: the label {nodes.id_name!r} is also the id. Set data.id.")
    labelling = Labelling(config, notes, table)
    fields = labelling.fields() if labels else {}
    roles = labelling.roles() | {nodes.id_name: "the id"}
    if request.encoding:
        columns = request.encoding["columns"]
    else:
        columns = fit_columns(table, config.feature_columns, roles, notes, config)
    labelling.refuse_copies(columns)
    return fields | {"columns": columns}
