"""A column that says which nodes are for training, validation and testing."""

from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from distgnn.data.dataset import SPLIT_NAMES, TEST, TRAIN, UNLABELLED, UNUSED, VALID
from distgnn.data.tables.cells import as_text
from distgnn.data.tables.rows import first, name_key, quoted
from distgnn.data.tables.table import Table
from distgnn.errors import DataError

_CODES = {
    **dict.fromkeys(("train", "training"), TRAIN),
    **dict.fromkeys(("val", "valid", "validation", "validate", "dev"), VALID),
    **dict.fromkeys(("test", "testing"), TEST),
    **dict.fromkeys(("", "none", "unused", "unlabelled", "unlabeled", "na", "n/a", "null"), UNUSED),
}


def is_split(distinct: pa.Array) -> bool:
    if len(distinct) > len(_CODES):
        return False
    codes = {_CODES.get(name_key(value)) for value in distinct.to_pylist()}
    return None not in codes and TRAIN in codes and bool(codes & {VALID, TEST})


def read_split(table: Table, name: str, labels: NDArray[Any], notes: list[str]) -> NDArray[Any]:
    """int8 [nodes] of split codes."""
    text = as_text(table.rows, name).fill_null("").dictionary_encode()
    meanings = [_CODES.get(name_key(value), -1) for value in text.dictionary.to_pylist()]
    codes = np.array(meanings, np.int8)[text.indices.to_numpy()]
    if (row := first(codes < 0)) is not None:
        raise DataError(
            f"{table.rows.where(row, name)}: {quoted(text[row].as_py())} is not train, valid, "
            "test or empty. Correct it, or set data.split_column to another column."
        )
    if unlabelled := int(((codes != UNUSED) & (labels == UNLABELLED)).sum()):
        notes.append(f"{unlabelled:,} rows in the split have no label, and are only predicted.")
        codes[labels == UNLABELLED] = UNUSED
    for code in (TRAIN, VALID, TEST):
        if not (codes == code).any():
            raise DataError(
                f"{table.where}, column {name!r}: no labelled row is marked {SPLIT_NAMES[code]}. "
                "Mark some, or leave data.split_column out for a random split."
            )
    return codes
