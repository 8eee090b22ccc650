"""Turns a whole graph into tables: networkx's graphs, GraphML, GML and Matrix Market."""

import io
import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import scipy

from distgnn.data.checks import MAX_ISOLATED_NODES
from distgnn.data.tables.text_blocks import utf8_blocks
from distgnn.errors import DataError

UNDIRECTED = {b"undirected": b"true"}
"""The metadata of a table whose edges go both ways."""


class GraphTables(NamedTuple):
    edges: pa.Table
    """`source`, `target` and the attributes. An undirected edge has one row."""
    nodes: pa.Table
    """`id` and the attributes."""
    targets: pa.Table | None = None
    """The columns of a rectangular matrix, whose rows are `nodes`."""


def format_of(start: bytes) -> str | None:
    """The format of a graph file that starts with this text."""
    return next((name for name, (mark, _) in _FORMATS.items() if re.match(mark, start)), None)


def read_graph(path: Path, format: str, notes: list[str]) -> GraphTables:
    text = b"".join(utf8_blocks(path, notes))
    try:
        return _FORMATS[format][1](text)
    except Exception as error:  # networkx lets through whatever bad input causes
        raise DataError(
            f"{path} cannot be read as {format}: {str(error).rstrip('.')}. Export it again, or "
            "give the graph as tables."
        ) from error


def from_networkx(graph: Any) -> GraphTables:
    ids, place = column_of(list(graph)), {node: index for index, node in enumerate(graph)}
    edges = list(graph.edges(data=True))
    source, target = (ids.take(pa.array([place[e[i]] for e in edges], pa.int64())) for i in (0, 1))
    nodes = [attributes for _, attributes in graph.nodes(data=True)]
    table = with_attributes({"source": source, "target": target}, [edge[2] for edge in edges])
    table = table if graph.is_directed() else table.replace_schema_metadata(UNDIRECTED)
    return GraphTables(table, with_attributes({"id": ids}, nodes))


def with_attributes(keys: dict[str, pa.Array], rows: Sequence[Mapping[Any, Any]]) -> pa.Table:
    """A table of these columns, and of one for each attribute of any row."""
    columns = dict(keys)
    for name in dict.fromkeys(name for row in rows for name in row):
        values = column_of(row.get(name) for row in rows)
        if not (name in keys and values.equals(keys[name])):
            columns[f"{name} attribute" if name in keys else str(name)] = values
    return pa.table(columns)


def column_of(cells: Iterable[Any]) -> pa.Array:
    """Python's values as one column: in their own type if they share one, or else as text."""
    values = [cell.tolist() if hasattr(cell, "tolist") else cell for cell in cells]
    if not any(isinstance(value, tuple | dict) for value in values):
        try:
            return pa.array(values, from_pandas=True)
        except (pa.ArrowException, OverflowError):
            pass
    return pa.array([None if value is None else str(value) for value in values], pa.string())


def _graphml(text: bytes) -> GraphTables:
    import networkx  # which other formats do not wait for

    if re.search(rb"</graph>\s*<graph\b", text):
        raise ValueError("it holds several graphs")
    graph = networkx.parse_graphml(text.decode(), force_multigraph=True)
    for kind, items in (("node", graph.nodes(data=True)), ("edge", graph.edges(data=True))):
        for *_, attributes in items:
            attributes.update(graph.graph[f"{kind}_default"] | attributes)
    return from_networkx(graph)


def _gml(text: bytes) -> GraphTables:
    import networkx

    # Well-known files repeat edges without saying so, which networkx would refuse.
    text = re.sub(rb"\bmultigraph\s+[01]\b", b"", text)
    text = re.sub(rb"(?m)^\s*graph\s*\[", rb"\g<0> multigraph 1 ", text, count=1)
    graph = networkx.parse_gml(text.decode(), label=None)
    labels = networkx.get_node_attributes(graph, "label")
    if len(set(labels.values())) == len(graph):  # that is where writers put the nodes' names
        graph = networkx.relabel_nodes(graph, labels)
        for _, attributes in graph.nodes(data=True):
            del attributes["label"]
    return from_networkx(graph)


def _matrix_market(text: bytes) -> GraphTables:
    text = b"%%" + text.lstrip().lstrip(b"%")  # Network Repository writes one
    rows, columns, entries, _, field, symmetry = scipy.io.mminfo(io.BytesIO(text))
    if entries > len(text) or max(rows, columns) > 2 * entries + MAX_ISOLATED_NODES:
        raise ValueError(f"its {rows:,} rows and {entries:,} entries are more than it holds")
    matrix = scipy.sparse.coo_array(scipy.io.mmread(io.BytesIO(text)))
    metadata = None if symmetry == "general" else UNDIRECTED
    matrix = scipy.sparse.tril(matrix) if metadata else matrix
    edges = {"source": matrix.row + 1, "target": matrix.col + 1}
    edges |= {"weight": matrix.data} if field in ("real", "integer") else {}
    nodes, targets = (pa.table({"id": np.arange(1, count + 1)}) for count in (rows, columns))
    return GraphTables(
        pa.table(edges, metadata=metadata), nodes, None if rows == columns else targets
    )


def _unsupported(text: bytes) -> GraphTables:
    raise ValueError(
        "of the formats for whole graphs, only GraphML, GML and Matrix Market are read"
    )


_FORMATS: dict[str, tuple[bytes, Callable[[bytes], GraphTables]]] = {
    "GraphML": (rb"(?s)\s*(<.*?)?<graphml\b", _graphml),
    "GML": (rb'(?:\s|#.*|[A-Z]\w* +(?:"[^"]*"|\S+))*+graph\s*\[', _gml),
    "GEXF": (rb"(?s)\s*(<.*?)?<gexf\b", _unsupported),
    "Pajek": (rb"(?i)\s*\*(vertices|network)\s", _unsupported),
    "JSON": (rb'\s*\[?\s*\{\s*"', _unsupported),
    "Matrix Market": (rb"(?i)\s*%+MatrixMarket\b", _matrix_market),
}
