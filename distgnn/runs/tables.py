"""Turning a task's columns into a table with the user's own ids and labels."""

from collections.abc import Mapping
from functools import partial
from typing import Any

import pyarrow as pa

from distgnn.cache.entry import Entry
from distgnn.data.sides import SIDE_NAMES
from distgnn.models.base import DataInfo
from distgnn.prepare.formats import end_ids, graph_ids, read_sides, user_ids


def as_table(columns: Mapping[str, Any], graph: Entry) -> pa.Table:
    """Build the table. The numbers in `graph`, `id`, `source` and `target` become the user's ids.

    Any other column is an array, a matrix with a list for each row, or a pair of codes and what
    they stand for, in which code −1 is null. On a bipartite graph, `side` follows `id`.
    """
    naming = {"graph": graph_ids, "id": graph_ids if DataInfo.of(graph.info).pooled else user_ids}
    naming |= {name: partial(end_ids, side) for side, name in enumerate(SIDE_NAMES)}
    if "id" in columns and (sides := read_sides(graph).codes) is not None:
        columns = {"id": None, "side": (sides[columns["id"]], SIDE_NAMES), **columns}
    return pa.table(
        {
            name: naming[name](graph, values) if name in naming else _column(values)
            for name, values in columns.items()
        }
    )


def _column(values: Any) -> pa.Array:
    if isinstance(values, tuple):
        codes, meanings = values
        return pa.array(meanings).take(pa.array(codes, mask=codes < 0))
    if getattr(values, "ndim", 1) == 2:
        return pa.FixedSizeListArray.from_arrays(values.reshape(-1), values.shape[1])
    return pa.array(values)
