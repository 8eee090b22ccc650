"""Users' ids. Nodes are numbered in the order of their ids, so the order of rows never matters."""

from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from distgnn.data.tables.cells import as_text
from distgnn.data.tables.rows import Rows, first, quoted
from distgnn.errors import DataError


def id_column(rows: Rows, name: str, key: str) -> pa.Array:
    """Read ids as text, so that the integer 7 of one file equals the "7" of another."""
    column = rows.table[name]
    if pa.types.is_floating(column.type):
        values = column.to_numpy()
        exact = 2.0 ** (np.finfo(values.dtype).nmant + 1)
        if (row := first((np.abs(values) >= exact) | (values % 1 > 0))) is not None:
            raise DataError(
                f"{rows.where(row, name)}: {values[row]} is a float that is no exact id. Store "
                f"ids as integers or text, or set {key} to another column."
            )
    text = as_text(rows, name)
    if text.null_count:
        raise DataError(
            f"{rows.where(first(text.is_null()) or 0, name)}: the id is empty. Fill it in, remove "
            f"the row, or set {key} to another column."
        )
    return text


def check_distinct(rows: Rows, name: str, ids: pa.Array) -> None:
    codes = ids.dictionary_encode().indices.to_numpy()
    if (row := first(codes != np.arange(len(codes)))) is not None:
        raise DataError(
            f"{rows.where(row, name)}: the id {quoted(ids[row].as_py())} is also at "
            f"{rows.where(codes[row])}. Give each node one row, or set data.id to the column "
            "that tells them apart."
        )


def as_integers_or_text(ids: pa.Array) -> pa.Array:
    """Convert text to integers, unless that would change a value such as "007"."""
    if pc.all(pc.match_substring_regex(ids, r"^(0|-?[1-9]\d{0,19})$")).as_py():
        for kind in (pa.int64(), pa.uint64()):
            try:
                return ids.cast(kind)
            except pa.ArrowInvalid:
                continue
    return ids


def id_order(ids: pa.Array) -> NDArray[Any]:
    return pc.sort_indices(as_integers_or_text(ids)).to_numpy().astype(np.int64)
