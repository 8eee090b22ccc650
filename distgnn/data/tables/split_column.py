"""Columns that say which rows are for training, validation and testing: names, or masks."""

import re
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from distgnn.data.config import DataConfig
from distgnn.data.dataset import SPLIT_NAMES, TEST, TRAIN, UNUSED, VALID
from distgnn.data.label_values import FLAGS
from distgnn.data.tables.cells import as_text, is_list, is_text
from distgnn.data.tables.rows import column_key, first, match_column, name_key, quoted
from distgnn.data.tables.table import Table
from distgnn.errors import DataError

_PARTS = {
    **dict.fromkeys(("train", "training"), TRAIN),
    **dict.fromkeys(("val", "valid", "validation", "validate", "dev"), VALID),
    **dict.fromkeys(("test", "testing"), TEST),
}
_CODES = {
    **_PARTS,
    **dict.fromkeys(("", "none", "unused", "unlabelled", "unlabeled", "na", "n/a", "null"), UNUSED),
}
_MORE_CODES = {
    **_CODES,
    **{part + noun: code for part, code in _PARTS.items() for noun in ("set", "data")},
    **dict.fromkeys(("eval", "evaluation"), VALID),
    **dict.fromkeys(("holdout", "heldout"), TEST),
    **dict.fromkeys(("unknown", "nan", "predict"), UNUSED),
}
_MARKS = FLAGS | {"x": True}
_MASK = re.compile(
    rf"(is|in|.*mask|split)?\.?({'|'.join(_PARTS)})\.?"
    r"(masks?|set|split|flag|idx|index|ids|nodes)?(\d*)"
)
_USUAL_NAME = re.compile(r"(.*split|(sub|data)?set|part(ition)?|fold|mask)\d*")
_FEW_PARTS, _HEAD = 6, 100


class SplitColumns(NamedTuple):
    """One column of the parts' names, or a mask for each of `parts`."""

    names: tuple[str, ...]
    parts: tuple[int, ...] = ()
    certain: bool = True
    """False if it may as well be a feature, such as a lone `is_test`."""


def is_split(distinct: pa.Array) -> bool:
    if len(distinct) > len(_CODES):
        return False
    codes = {_CODES.get(name_key(value)) for value in distinct.to_pylist()}
    return None not in codes and TRAIN in codes and bool(codes & {VALID, TEST})


def starts_as_split(column: pa.ChunkedArray) -> bool:
    """Whether the first cells all name parts."""
    head = column[:_HEAD].drop_null().unique().to_pylist() if is_text(column.type) else []
    words = set(map(name_key, head))
    return words <= _MORE_CODES.keys() and not words.isdisjoint(_PARTS)


def find_splits(table: Table, config: DataConfig) -> list[SplitColumns]:
    """Find the columns that look like a split, apart from the label and the time."""
    if config.version == 1:
        return []
    taken = {match_column(table.names, name) for name in (*config.labels, config.time or "")}
    chosen = {match_column(table.names, name) for name in config.feature_columns or ()}
    families: dict[tuple[str, ...], dict[str, int]] = {}
    found = []
    for name in (name for name in table.names if name not in taken):
        if mask := _MASK.fullmatch(column_key(name)):
            before, part, after, number = mask.groups("")
            if "mask" in mask[0] or (name not in chosen and _flags(table, name) is not None):
                families.setdefault((before + after, number), {})[name] = _PARTS[part]
                continue
        if (column := _column_of_names(table, name)) and (column.certain or name not in chosen):
            found.append(column)
    for (affix, _), masks in families.items():
        parts = set(masks.values())
        certain = "mask" in affix or (TRAIN in parts and len(parts) > 1)
        if certain or (affix and parts != {VALID}):
            found.append(SplitColumns(tuple(masks), tuple(masks.values()), certain))
    return found


def _column_of_names(table: Table, name: str) -> SplitColumns | None:
    column, usual = table.rows.table[name], _USUAL_NAME.fullmatch(column_key(name))
    if is_list(column.type) or not (usual or is_text(column.type)):
        return None
    head = (name_key(str(value)) for value in column[:_HEAD].drop_null().unique().to_pylist())
    if not usual and not all(word in _MORE_CODES for word in head):
        return None
    distinct = as_text(table.rows, name).fill_null("").unique()
    if not 2 <= len(distinct) <= len(_MORE_CODES):
        return None
    codes = {_MORE_CODES.get(name_key(value)) for value in distinct.to_pylist()}
    if TRAIN in codes and codes & {VALID, TEST} and (usual or None not in codes):
        return SplitColumns((name,))
    if column_key(name) == "split" and len(distinct) <= _FEW_PARTS:
        return SplitColumns((name,), certain=False)
    return None


def read_split(table: Table, split: SplitColumns) -> NDArray[Any]:
    """int8 [rows] of split codes."""
    return _from_masks(table, split) if split.parts else _from_names(table, split.names[0])


def _from_names(table: Table, name: str) -> NDArray[Any]:
    text = as_text(table.rows, name).fill_null("").dictionary_encode()
    meanings = [_MORE_CODES.get(name_key(value), -1) for value in text.dictionary.to_pylist()]
    codes = np.array(meanings, np.int8)[text.indices.to_numpy()]
    if (row := first(codes < 0)) is not None:
        raise DataError(
            f"{table.rows.where(row, name)}: {quoted(text[row].as_py())} is not train, valid, "
            "test or empty. Correct it, or set data.split_column to another column."
        )
    return codes


def _from_masks(table: Table, split: SplitColumns) -> NDArray[Any]:
    codes = np.full(len(table.rows), UNUSED, np.int8)
    for name, part in zip(split.names, split.parts, strict=True):
        if (mask := _flags(table, name)) is None:
            raise DataError(
                f"{table.where}, column {name!r} is not a mask. Give one 0 or 1 for each row."
            )
        if (row := first(mask & (codes != UNUSED))) is not None:
            raise DataError(
                f"{table.rows.where(row, name)}: the row is in both the {SPLIT_NAMES[codes[row]]} "
                f"and the {SPLIT_NAMES[part]} part. Keep it in only one."
            )
        codes[mask] = part
    # Without a mask of its own, the training or the test part is all that is left.
    if absent := [part for part in (TRAIN, TEST) if part not in split.parts]:
        codes[codes == UNUSED] = absent[0]
    return codes


def _flags(table: Table, name: str) -> NDArray[Any] | None:
    """Read a column of true or x, false and empty cells, or return None."""
    if is_list(table.rows.table[name].type):
        return None
    text = pc.utf8_lower(as_text(table.rows, name)).fill_null("0")
    places = pc.index_in(text, pa.array(list(_MARKS), text.type))
    return None if places.null_count else np.array(list(_MARKS.values()))[places.to_numpy()]
