"""Converts pandas DataFrames and networkx graphs to Arrow tables."""

from collections.abc import Mapping
from typing import Any

import pyarrow as pa

from distgnn.data.tables.graph_files import column_of, from_networkx

_KEYS = ("edges", "nodes", "graphs", "target_nodes")


def tables_in(graph: Any, data: Mapping[str, Any]) -> dict[str, pa.Table]:
    """The tables in memory, by their key of `data`: those among its values, and any in `graph`."""
    if _is_from("networkx", graph):
        edges, nodes, _ = from_networkx(graph)
        own = {"edges": edges} | ({} if data.get("nodes") is not None else {"nodes": nodes})
        return own | tables_in(None, data)
    if isinstance(graph, tuple | list):
        graph = dict(zip(_KEYS, graph, strict=False))
    given = graph if isinstance(graph, Mapping) else {"edges": graph}
    if not all(key in _KEYS and _is_frame(value) for key, value in given.items()):
        given = {}
    return {
        key: _as_table(x, key)
        for key, x in {**data, **given}.items()
        if key in _KEYS and _is_frame(x)
    }


def _is_from(library: str, value: Any) -> bool:
    """Importing a library for an isinstance check would take seconds."""
    return any(kind.__module__.partition(".")[0] == library for kind in type(value).__mro__)


def _is_frame(value: Any) -> bool:
    return _is_from("pandas", value) and hasattr(value, "columns")


def _as_table(frame: Any, key: str) -> pa.Table:
    """The index comes first. One without a name may hold ids only for nodes, as in a CSV file."""
    index = [frame.index.get_level_values(level) for level in range(frame.index.nlevels)]
    index = [level for level in index if level.name not in frame.columns]
    index = [level for level in index if level.name is not None or "nodes" in key or len(index) > 1]
    columns = [*index, *(column for _, column in frame.items())]
    names = ["" if column.name is None else str(column.name) for column in columns]
    names = [f"level {i}" if not name and len(index) > 1 else name for i, name in enumerate(names)]
    return pa.table(list(map(_as_array, columns)), names)


def _as_array(column: Any) -> pa.Array:
    """What Arrow has no plain type for, such as the intervals of `pd.cut`, goes value by value."""
    values = getattr(column.dtype, "categories", column)
    if str(values.dtype).startswith(("object", "interval", "period", "Sparse", "complex")):
        return column_of(column.astype(object).where(column.notna(), None))
    return pa.array(column, from_pandas=True)
