"""From a task's columns to a table in the user's own terms."""

from collections.abc import Mapping
from typing import Any

import pyarrow as pa

from distgnn.cache.entry import Entry
from distgnn.prepare.formats import user_ids

_NUMBERED = ("id", "source", "target")


def as_table(columns: Mapping[str, Any], graph: Entry) -> pa.Table:
    """`id`, `source` and `target` hold node numbers, which become the user's ids.

    Any other column is an array, a matrix with a list for each row, or a pair of codes and what
    they stand for, in which code −1 is null.
    """
    has_ids = graph.info.get("ids")
    return pa.table(
        {
            name: user_ids(graph, values) if has_ids and name in _NUMBERED else _column(values)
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
