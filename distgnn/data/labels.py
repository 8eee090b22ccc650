"""Reads label columns as multiclass, binary, multi-label or regression targets."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from distgnn.data.checks import MAX_CATEGORIES, check_matrix
from distgnn.data.config import DataConfig, LabelKind
from distgnn.data.dataset import UNLABELLED
from distgnn.data.label_values import FLAGS, are_quantities, find_unlabelled, require_found
from distgnn.data.tables.cells import (
    Numbers,
    as_categories,
    as_integers_or_text,
    as_text,
    is_code,
    is_dirty_numeric,
    is_list,
    is_numeric,
    is_text,
    normalised,
)
from distgnn.data.tables.rows import Rows, first, index_of, listed, quoted
from distgnn.data.tables.table import Table
from distgnn.data.text import are_printed_lists, as_lists, as_vectors
from distgnn.errors import DataError

_FIX = ", or set data.label_kind"


class Labels(NamedTuple):
    """The fields of a `Dataset` that describe its target."""

    label_kind: LabelKind
    labels: NDArray[Any]
    classes: list[Any]
    label_values: NDArray[Any] | None = None


def no_labels(nodes: int) -> Labels:
    return Labels("multiclass", np.full(nodes, UNLABELLED, np.int32), [])


def read_labels(table: Table, names: Sequence[str], config: DataConfig, notes: list[str]) -> Labels:
    place, kind = f"{table.where}, column {listed(names)}", config.label_kind
    rows = _without_unlabelled(place, table.rows, names, config, notes)
    several = len(names) > 1 or is_list(rows.table[names[0]].type)
    if several and kind not in (None, "multilabel"):
        raise DataError(f"{place}: data.label_kind is {kind}, which takes one value for a row.")
    if len(names) > 1:
        found = from_values("multilabel", names, np.column_stack([_flags(rows, n) for n in names]))
    elif several:
        found = _from_lists(place, names[0], rows.table[names[0]].combine_chunks())
    else:
        found = _from_column(place, rows, names[0], config, table.numbers, notes)
    if (found.labels == UNLABELLED).all():
        raise DataError(f"{place}: no row has a label. Set data.label to another column.")
    if kind is None:
        what = {
            "multiclass": f"one of {len(found.classes):,} classes",
            "binary": "binary",
            "multilabel": f"any number of {len(found.classes):,} labels",
            "regression": "a quantity, for regression",
        }[found.label_kind]
        notes.append(f"The label is {what}. data.label_kind can say otherwise.")
    return found


def _without_unlabelled(
    place: str, rows: Rows, names: Sequence[str], config: DataConfig, notes: list[str]
) -> Rows:
    """Keep the label's columns, with each value that means "no label" emptied."""
    columns, emptied = {}, False
    for name in names:
        columns[name] = column = rows.table[name].combine_chunks()
        cells = column.flatten() if is_list(column.type) else column
        cells = as_categories(rows, name) if is_text(column.type) else cells
        if not (is_text(cells.type) or is_numeric(cells.type)):
            continue
        present = cells if is_text(cells.type) else cells.filter(pc.equal(cells, cells))  # no NaN
        values, counts = present.drop_null().value_counts().flatten()
        if (found := find_unlabelled(place, values, counts.to_numpy(), config, notes)).any():
            kept = pc.if_else(pc.is_in(cells, values.filter(found)), None, cells)
            columns[name] = _relisted(column, kept) if is_list(column.type) else kept
            emptied = True
    require_found(place, config, emptied)
    return replace(rows, table=pa.table(columns))


def _relisted(lists: pa.Array, items: pa.Array) -> pa.Array:
    """Give the lists these items. One that has only nulls is then null itself."""
    lengths = pc.list_value_length(lists).fill_null(0).to_numpy()
    offsets = np.append(0, np.cumsum(lengths))
    filled = np.diff(np.append(0, np.cumsum(items.is_valid()))[offsets])
    absent = pc.or_(lists.is_null(), (lengths > 0) & (filled == 0))
    return pa.LargeListArray.from_arrays(offsets, items, mask=absent)


def _from_column(
    place: str, rows: Rows, name: str, config: DataConfig, numbers: Numbers, notes: list[str]
) -> Labels:
    text, fraction = as_categories(rows, name), numbers.fraction(rows, name)
    kind, current = config.label_kind, config.version > 1
    if current and kind in (None, "multilabel") and are_printed_lists(text):
        are_flags = pc.all(pc.match_substring_regex(text, r"^\[[01](, [01])+\]$")).as_py()
        flags = as_vectors(rows, name) if are_flags else None
        return _from_lists(place, name, flags.chunk(0) if flags else as_lists(rows, name, ","))
    if kind == "multilabel" or (kind is None and pc.any(pc.match_substring(text, "|")).as_py()):
        separator = r"\|" if pc.any(pc.match_substring(text, "|")).as_py() else "[;,]"
        return _from_lists(place, name, pc.split_pattern_regex(text, rf"\s*{separator}\s*"))
    column = as_integers_or_text(text) if text.null_count < len(text) else text
    dirty = kind is None and is_dirty_numeric(text, fraction)
    if kind == "regression" or ((fraction == 1 or dirty) and not is_code(text)):
        values = numbers.read(rows, name, _FIX)
        known = values[~np.isnan(values)]
        if kind == "regression" or (kind is None and are_quantities(np.unique(known), len(known))):
            return from_values("regression", [name], values[:, None])
        if is_text(column.type):  # 1.0 and 1 are one class, and NA among numbers is none
            column = pa.array(values, from_pandas=True)
            if not (np.nan_to_num(values) % 1).any() and not (np.abs(values) > 2**53).any():
                column = column.cast(pa.int64())
    stays_text = current and numbers.typed and is_text(rows.table[name].type)
    if stays_text:
        column = normalised(as_text(rows, name))
    if current and is_text(column.type):
        column = _one_spelling(column, notes)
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
            "An unlabelled row is not negative. Check data.label and data.unlabelled."
        )
    spelt_as_flags = current and not stays_text and classes == ["false", "true"]
    if spelt_as_flags or pa.types.is_boolean(rows.table[name].type):
        classes = [value == "true" for value in classes]
    codes = index_of(column, distinct)
    return Labels(kind or ("binary" if len(classes) == 2 else "multiclass"), codes, classes)


def _one_spelling(text: pa.Array, notes: list[str]) -> pa.Array:
    """Give `Fraud`, `FRAUD` and `fraud.` their commonest spelling. Single letters stay apart."""
    values, counts = text.drop_null().value_counts().flatten()
    spellings = values.take(np.argsort(-counts.to_numpy(), kind="stable"))
    plain = pc.utf8_rtrim(pc.utf8_lower(pc.utf8_normalize(spellings, "NFKC")), ". ")
    keys = pc.if_else(pc.greater(pc.utf8_length(plain), 1), plain, spellings)
    if {*(words := plain.to_pylist())} <= {*FLAGS} and any(len(word) > 1 for word in words):
        keys = pa.array([FLAGS[word] for word in words])  # yes, Y, true and 1
    usual = spellings.take(index_of(keys, keys))
    if others := spellings.filter(pc.not_equal(spellings, usual)).to_pylist():
        notes.append(f"These are taken as other spellings of a class: {listed(others)}.")
    return usual.take(pc.index_in(text, spellings))


def _flags(rows: Rows, name: str) -> NDArray[Any]:
    text = pc.utf8_lower(as_categories(rows, name))
    codes = pc.index_in(text, pa.array(list(FLAGS), text.type))
    if (row := first(pc.and_(codes.is_null(), text.is_valid()))) is not None:
        raise DataError(
            f"{rows.where(row, name)}: {quoted(text[row].as_py())} is not 0 or 1, as each of "
            "several label columns must be. Correct it, or name one column in data.label."
        )
    return (
        pa.array(np.array(list(FLAGS.values()), np.float32))
        .take(codes)
        .to_numpy(zero_copy_only=False)
    )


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
