"""Reads label columns as multiclass, binary, multi-label or regression targets."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from distgnn.data.checks import MAX_CATEGORIES, check_matrix
from distgnn.data.config import LabelKind
from distgnn.data.dataset import UNLABELLED
from distgnn.data.tables.cells import (
    Numbers,
    as_categories,
    as_integers_or_text,
    is_code,
    is_dirty_numeric,
    is_list,
    is_numeric,
    is_text,
)
from distgnn.data.tables.rows import Rows, first, index_of, listed, quoted
from distgnn.data.tables.table import Table
from distgnn.errors import DataError

_FEW_CLASSES = 20
_FIX = ", or set data.label_kind"
_FLAGS = {"0": 0, "0.0": 0, "false": 0, "no": 0, "1": 1, "1.0": 1, "true": 1, "yes": 1}


class Labels(NamedTuple):
    """The fields of a `Dataset` that describe its target."""

    label_kind: LabelKind
    labels: NDArray[Any]
    classes: list[Any]
    label_values: NDArray[Any] | None = None


def no_labels(nodes: int) -> Labels:
    return Labels("multiclass", np.full(nodes, UNLABELLED, np.int32), [])


def read_labels(
    table: Table, names: Sequence[str], kind: LabelKind | None, notes: list[str]
) -> Labels:
    rows, place = table.rows, f"{table.where}, column {listed(names)}"
    several = len(names) > 1 or is_list(rows.table[names[0]].type)
    if several and kind not in (None, "multilabel"):
        raise DataError(f"{place}: data.label_kind is {kind}, which takes one value for a row.")
    if len(names) > 1:
        found = from_values("multilabel", names, np.column_stack([_flags(rows, n) for n in names]))
    elif several:
        found = _from_lists(place, names[0], rows.table[names[0]].combine_chunks())
    else:
        found = _from_column(place, rows, names[0], kind, table.numbers, notes)
    if (found.labels == UNLABELLED).all():
        raise DataError(f"{place}: no row has a label. Set data.label to another column.")
    if kind is None:
        what = {
            "multiclass": f"one of {len(found.classes):,} classes",
            "binary": f"binary, with {quoted(found.classes[-1])} as the positive class",
            "multilabel": f"any number of {len(found.classes):,} labels",
            "regression": "a quantity, for regression",
        }[found.label_kind]
        notes.append(f"The label is {what}. data.label_kind can say otherwise.")
    return found


def _from_column(
    place: str, rows: Rows, name: str, kind: LabelKind | None, numbers: Numbers, notes: list[str]
) -> Labels:
    text, fraction = as_categories(rows, name), numbers.fraction(rows, name)
    if kind == "multilabel" or (kind is None and pc.any(pc.match_substring(text, "|")).as_py()):
        separator = r"\|" if pc.any(pc.match_substring(text, "|")).as_py() else "[;,]"
        return _from_lists(place, name, pc.split_pattern_regex(text, rf"\s*{separator}\s*"))
    column = as_integers_or_text(text) if text.null_count < len(text) else text
    dirty = kind is None and is_dirty_numeric(text, fraction)
    if kind == "regression" or ((fraction == 1 or dirty) and not is_code(text)):
        values = numbers.read(rows, name, _FIX)
        if kind == "regression" or (kind is None and _are_quantities(values)):
            return from_values("regression", [name], values[:, None])
        if is_text(column.type):  # 1.0 and 1 are one class, and NA among numbers is none
            column = pa.array(values, from_pandas=True)
            if not (np.nan_to_num(values) % 1).any() and not (np.abs(values) > 2**53).any():
                column = column.cast(pa.int64())
    distinct = column.unique().drop_null().sort()
    if len(distinct) > MAX_CATEGORIES:
        raise DataError(
            f"{place} has {len(distinct):,} classes; the limit is {MAX_CATEGORIES:,}. Set "
            "data.label to another column, or data.label_kind to regression."
        )
    classes = distinct.to_pylist()
    if len(classes) == 1 or (kind == "binary" and len(classes) > 2):
        raise DataError(
            f"{place} has the classes {listed(classes)}, but needs "
            f"{'exactly two for data.label_kind binary' if kind == 'binary' else 'at least two'}. "
            "An empty cell means unlabelled, not negative. Check data.label."
        )
    if is_text(column.type):
        _note_suspect_classes(classes, notes)
    if pa.types.is_boolean(rows.table[name].type):
        classes = [value == "true" for value in classes]
    codes = index_of(column, distinct)
    return Labels(kind or ("binary" if len(classes) == 2 else "multiclass"), codes, classes)


def _are_quantities(values: NDArray[Any]) -> bool:
    """Whether these are fractions, or many integers that are not codes counted from 0 or 1."""
    present = values[~np.isnan(values)]
    distinct = np.unique(present)
    if len(distinct) <= 2:
        return False
    if (distinct % 1).any():
        return True
    codes = distinct[0] in (0, 1) and np.ptp(distinct) == len(distinct) - 1
    return len(distinct) > _FEW_CLASSES and not (codes and len(present) >= 5 * len(distinct))


def _note_suspect_classes(classes: list[str], notes: list[str]) -> None:
    spellings: dict[str, list[str]] = {}
    for name in classes:
        spellings.setdefault(name.casefold(), []).append(name)
    if alike := [name for group in spellings.values() if len(group) > 1 for name in group]:
        notes.append(f"These count as different classes: {listed(alike)}.")
    if blanks := [n for n in classes if n.casefold() in ("na", "n/a", "nan", "null", "none", "?")]:
        notes.append(f"{listed(blanks)} counts as a class. Only an empty label means unlabelled.")


def _flags(rows: Rows, name: str) -> NDArray[Any]:
    text = pc.utf8_lower(as_categories(rows, name))
    codes = pc.index_in(text, pa.array(list(_FLAGS), text.type))
    if (row := first(pc.and_(codes.is_null(), text.is_valid()))) is not None:
        raise DataError(
            f"{rows.where(row, name)}: {quoted(text[row].as_py())} is not 0 or 1, as each of "
            "several label columns must be. Correct it, or name one column in data.label."
        )
    return pa.array(list(_FLAGS.values()), pa.float32()).take(codes).to_numpy(zero_copy_only=False)


def _from_lists(place: str, name: str, lists: pa.Array) -> Labels:
    """Multi-label targets from lists of label names, or from lists of 0s and 1s."""
    items, present = lists.flatten(), lists.is_valid().to_numpy(zero_copy_only=False)
    lengths = pc.list_value_length(lists).fill_null(0).to_numpy()
    if not (is_text(items.type) or is_numeric(items.type) or pa.types.is_boolean(items.type)):
        raise DataError(f"{place} holds {lists.type}. Set data.label to another column.")
    if not len(items):
        return no_labels(len(lists))
    if not is_text(items.type) and np.ptp(lengths[present]) == 0 and lengths.max() > 1:
        flags = items.cast(pa.float32(), safe=False).to_numpy(zero_copy_only=False)
        if np.isin(np.nan_to_num(flags), (0, 1)).all():
            values = np.full((len(lists), lengths.max()), np.nan, np.float32)
            values[present] = flags.reshape(present.sum(), -1)
            return from_values("multilabel", [str(i) for i in range(lengths.max())], values)
    if pa.types.is_floating(items.type):
        raise DataError(
            f"{place} holds several fractions for a row. Regression takes one: set data.label "
            "to a column with a single number."
        )
    tags = [tag for tag in items.unique().drop_null().sort().to_pylist() if tag != ""]
    if len(tags) > MAX_CATEGORIES:
        raise DataError(f"{place} has {len(tags):,} labels; the limit is {MAX_CATEGORIES:,}.")
    check_matrix(place, len(lists), len(tags), f"Keep fewer labels in {name!r}.")
    codes = index_of(items, pa.array(tags, items.type))
    values = np.zeros((len(lists), len(tags)), np.float32)
    values[np.repeat(np.arange(len(lists)), lengths)[codes >= 0], codes[codes >= 0]] = 1
    values[~present] = np.nan
    return from_values("multilabel", [str(tag) for tag in tags], values)


def from_values(kind: LabelKind, names: Sequence[str], values: NDArray[Any]) -> Labels:
    labels = np.where(np.isnan(values).all(1), UNLABELLED, 0).astype(np.int32)
    return Labels(kind, labels, list(names), values)
