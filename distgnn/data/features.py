"""Encodes a table's columns as features.

A column's encoding is a dictionary that JSON can hold, so that it can be kept with a model and
applied to another table: `name`, `flag` (whether a feature marks missing cells), and by `kind`
a scale (see `scales`) for a number, a flag or a date, the `values` of a category, of parts or of
words, or the `width` of a vector.
"""

import re
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from distgnn import pieces
from distgnn.data import text as texts
from distgnn.data.checks import MAX_CATEGORIES, check_width
from distgnn.data.config import DataConfig
from distgnn.data.scales import drift, drift_notes, fit_scale, scaled
from distgnn.data.sparsity import Matrix, compressed, hstack, is_sparse_enough, ones_at
from distgnn.data.tables.cells import (
    as_categories,
    as_text,
    first_non_number,
    is_code,
    is_dirty_numeric,
    is_list,
    is_numeric,
    is_text,
    normalised,
)
from distgnn.data.tables.dates import read_dates, shows_day_first
from distgnn.data.tables.rows import Rows, first, index_of, listed, match_column, name_key, quoted
from distgnn.data.tables.split_column import is_split
from distgnn.data.tables.table import Table
from distgnn.errors import DataError

Column = dict[str, Any]
_Encoded = tuple[Any, NDArray[Any]]
"""A sparse block of features, and which cells are missing."""

_LEAVE_OUT = ", or name the other columns in data.features"
# Unless data.features names it, a column with more distinct values is taken for ids or prose.
_USUAL_CATEGORIES, _PROSE_LENGTH = 1000, 80
_FEW_ROWS = 20
_ID_NAME = re.compile(r"(?i:(^|[\W_])(id|uuid|key)$)|[a-z]I[dD]$")
# What release 0.1.0 left out as dates.
_DATE = r"^(\d{4}[-/]\d\d?[-/]\d\d?|\d\d?[-/.]\d\d?[-/.]\d{4})([ T]\d.*)?$"
SCALED_KINDS = ("number", "flag", "date")
_KINDS = {
    "number": "numbers",
    "flag": "yes or no",
    "date": "dates",
    "category": "categories",
    "parts": "lists of categories",
    "words": "weighted words",
    "vector": "vectors",
}
_INDEX_NAME = re.compile(r"(?i)index|column 1|unnamed: 0|__index_level_0__")


def fit_columns(
    table: Table,
    chosen: Sequence[str] | None,
    roles: Mapping[str, str],
    notes: list[str],
    config: DataConfig,
) -> list[Column]:
    """Compute the encodings of the `chosen` columns, or of all suitable ones without a role."""
    names = [name for name in table.names if name not in roles]
    if chosen is not None:
        names = list(dict.fromkeys(table.column(name, "data.features") for name in chosen))
    if taken := [name for name in names if name in roles]:
        raise DataError(
            f"{table.where}: {taken[0]!r} is {roles[taken[0]]}, so it cannot be a feature. Take it "
            "out of data.features."
        )
    columns: list[Column] = []
    left_out: dict[str, list[str]] = {}
    for name in sorted(names, key=name_key):
        fitted = _fit(table, name, chosen is not None, notes, config)
        if isinstance(fitted, dict):
            columns.append({"name": name, **fitted})
        elif chosen:
            raise DataError(
                f"{table.rows.where(0, name)} is {fitted}, so it cannot be a feature. Take it out "
                "of data.features."
            )
        else:
            left_out.setdefault(fitted, []).append(name)
    for kind, plural in _KINDS.items():
        if found := [column["name"] for column in columns if column["kind"] == kind]:
            notes.append(f"Features, as {plural}: {listed(found)}.")
    notes += [f"Left out as {reason}: {listed(found)}." for reason, found in left_out.items()]
    return columns


def _fit(
    table: Table, name: str, chosen: bool, notes: list[str], config: DataConfig
) -> Column | str:
    """Return the column's encoding, or the reason why it has none."""
    rows, numbers, column = table.rows, table.numbers, table.rows.table[name]
    current = config.version > 1
    if column.null_count == len(rows):
        return "empty"
    if (current or is_list(column.type)) and (vectors := texts.as_vectors(rows, name)):
        width = len(vectors[first(vectors.is_valid())])
        return {"kind": "vector", "width": width, "flag": vectors.null_count > 0}
    if current and is_list(column.type) and is_text(column.type.value_type):
        return _fit_parts(rows, name, None, chosen) or "free text or ids"
    fraction, id_name = numbers.fraction(rows, name), not chosen and bool(_ID_NAME.search(name))
    if current and fraction < 1 and (dates := _fit_dates(rows, name, config)):
        return dates
    if not (is_text(column.type) or is_numeric(column.type) or pa.types.is_boolean(column.type)):
        return f"of the type {column.type}"
    if fraction == 1 and not id_name and not (is_text(column.type) and is_code(column)):
        values = numbers.read(rows, name, _LEAVE_OUT)
        if not len(present := values[~np.isnan(values)]):
            return "empty"
        if not chosen and _are_ids(name, present, current):
            return "free text or ids"
        is_flag = current and np.array_equal(np.unique(present), [0, 1])
        return _scaled_column("flag" if is_flag else "number", values, config)
    text = as_categories(rows, name)
    if text.null_count == len(text):
        return "empty"
    among = "|;" + "," * (fraction <= 0.5)  # among numbers, a comma is part of one
    varies = len(text.unique()) > 1
    separator = current and varies and texts.list_separator(rows, name, text.unique(), among)
    if separator and (parts := _fit_parts(rows, name, separator, chosen)):
        return parts
    if not id_name and is_dirty_numeric(text, fraction):
        numbers.read(rows, name, _LEAVE_OUT)  # raises, naming the first bad cell
    if not id_name and fraction > 0.5 and (row := first_non_number(text)) is not None:
        notes.append(
            f"{rows.where(row, name)} holds {quoted(text[row].as_py())}, so the column is taken "
            "as text, not as numbers."
        )
    return _fit_text(name, text, chosen, notes, config)


def _scaled_column(kind: str, values: NDArray[Any], config: DataConfig) -> Column:
    present = values[~np.isnan(values)]
    return {"kind": kind, "flag": len(present) < len(values), **fit_scale(present, config)}


def _fit_dates(rows: Rows, name: str, config: DataConfig) -> Column | None:
    if (seconds := read_dates(rows, name, config.day_first)) is None:
        return None
    day_first = shows_day_first(as_text(rows, name)) if is_text(rows.table[name].type) else None
    return _scaled_column("date", seconds, config) | {"day_first": day_first}


def _fit_parts(rows: Rows, name: str, separator: str | None, chosen: bool) -> Column | None:
    """Return None if the parts are as many as in free text."""
    parts = texts.parts_of(rows, name, separator)[1]
    most = MAX_CATEGORIES if chosen else _USUAL_CATEGORIES
    if (
        not 0
        < len(texts.folded(parts.unique()).unique())
        <= min(most, max(_FEW_ROWS, len(parts) / 2))
    ):
        return None
    return {
        "kind": "parts",
        "separator": separator,
        "values": texts.spellings(parts),
        "flag": False,
    }


def _fit_text(
    name: str, text: pa.Array, chosen: bool, notes: list[str], config: DataConfig
) -> Column | str:
    current, spelt = config.version > 1, text.unique().drop_null()
    values = texts.folded(spelt).unique() if current else spelt
    prose = pc.mean(pc.utf8_length(values)).as_py() > _PROSE_LENGTH
    rarely_repeated = len(values) > max(2, (len(text) - text.null_count) / 2)
    if not chosen:
        if not current and pc.all(pc.match_substring_regex(values, _DATE)).as_py():
            return "dates"
        if is_split(values):
            return "a split, which data.split_column can use"
        if prose or rarely_repeated or len(values) > _USUAL_CATEGORIES:
            return "free text or ids"
    category = {"kind": "category", "flag": text.null_count > 0}
    if not current:
        if len(values) > MAX_CATEGORIES:
            return f"over the limit of {MAX_CATEGORIES:,} categories, with {len(values):,}"
        return category | {"values": sorted(values.to_pylist())}
    if texts.is_flag(values):
        return _scaled_column("flag", texts.flag_values(text), config)
    if len(values) > MAX_CATEGORIES or (len(values) > _FEW_ROWS and (prose or rarely_repeated)):
        words = texts.fit_words(text)
        return category | words if words else "text in which no word occurs twice"
    names = texts.spellings(text)
    if others := sorted(set(spelt.to_pylist()) - set(names)):
        notes.append(
            f"In {quoted(name)}, case and spacing make no difference, as in {listed(others)}."
        )
    return category | {"values": names, "folded": True}


def _are_ids(name: str, values: NDArray[Any], current: bool) -> bool:
    """Whether these are distinct integers that count the rows, or are long codes."""
    if (values % 1).any() or len(np.unique(values)) < len(values):
        return False
    low, high, middle = values.min(), values.max(), np.median(values)
    times = any(unit * 0.6e9 < low and high < unit * 2.2e9 for unit in (1, 1e3))  # in s or ms
    quantities = current and middle < 1e15 and (times or high > 10 * low)
    counting = high - low == len(values) - 1 or (middle >= 1e9 and not quantities)
    return bool(_INDEX_NAME.fullmatch(name) or (len(values) > _FEW_ROWS and counting))


def feature_names(column: Column) -> list[str]:
    name = column["name"]
    if "values" in column:
        link = "=" if column["kind"] == "category" else " has "
        names = [f"{name}{link}{value}" for value in column["values"]]
    elif column["kind"] == "vector":
        names = [f"{name}[{index}]" for index in range(column["width"])]
    else:
        names = [name]
    return names + [f"{name} missing"] * column["flag"]


def all_feature_names(columns: Sequence[Column]) -> list[str]:
    return [name for column in columns for name in feature_names(column)]


def encode_columns(
    table: Table, columns: Sequence[Column], notes: list[str], config: DataConfig
) -> Matrix:
    """float32 [rows, features]. A missing number is 0, as are all of an unseen category's."""
    rows, width = table.rows, len(all_feature_names(columns))
    least = len(rows) * sum(column.get("width", 1) for column in columns)
    check_width(table.where, width, "Name fewer in data.features.")
    names = [match_column(table.names, column["name"]) for column in columns]
    if absent := [column["name"] for column, name in zip(columns, names, strict=True) if not name]:
        raise DataError(
            f"{table.where} lacks {listed(absent)}, which the model was trained on; it has "
            f"{listed(table.names)}. Add what is missing, even if empty, or set "
            "data.nodes to another table."
        )
    # Columns that cannot be sparse together go straight into one array.
    out = None if is_sparse_enough((len(rows), width), least) else _zeros(rows, width)
    blocks, start, moved = [], 0, []
    for column, name in zip(columns, filter(None, names), strict=True):
        end = start + len(feature_names(column)) - column["flag"]
        block: Matrix
        if "values" in column:
            block, missing = _TEXT_ENCODERS[column["kind"]](rows, name, column, notes)
            if out is not None:
                out[:, start:end][block.nonzero()] = block.data
        else:
            block = _zeros(rows, end - start) if out is None else out[:, start:end]
        if column["kind"] in SCALED_KINDS:
            values = _numbers(table, name, column, notes, config)
            present = values[~(missing := np.isnan(values))]
            block[~missing, 0] = scaled(column, present)
            show = _day if column["kind"] == "date" else "{:.3g}".format
            moved.append((name, drift(column, present, show)))
        elif column["kind"] == "vector":
            missing = _encode_vector(rows, name, column["width"], block)
        if out is None:
            blocks += [block, *[missing[:, None].astype(np.float32)] * column["flag"]]
        elif column["flag"]:
            out[:, end] = missing
        if missing.any() and not column["flag"]:
            notes.append(
                f"{quoted(name)} is empty in {_count(missing)}, as it never was in training."
            )
        start = end + column["flag"]
    notes += drift_notes(moved)
    return hstack(blocks) if out is None else out


def _zeros(rows: Rows, width: int) -> NDArray[Any]:
    """A scratch file goes by columns, or each of them would write all of it again."""
    spills = 4 * len(rows) * width > pieces.MOST_HELD_BYTES
    x = pieces.zeros((width, len(rows)) if spills else (len(rows), width), np.float32)
    return x.T if spills else x


def _numbers(
    table: Table, name: str, column: Column, notes: list[str], config: DataConfig
) -> NDArray[Any]:
    """float64, with NaN where a cell is missing."""
    rows = table.rows
    if column["kind"] == "number":
        return table.numbers.read(rows, name, _LEAVE_OUT)
    if column["kind"] == "flag":
        if table.numbers.fraction(rows, name) == 1:
            return table.numbers.read(rows, name, _LEAVE_OUT)
        values = texts.flag_values(text := as_text(rows, name))
        _note_unseen(name, text, np.isnan(values), notes)
        return values
    day_first = column["day_first"] if config.day_first is None else config.day_first
    if (seconds := read_dates(rows, name, day_first)) is not None:
        return seconds
    if (row := first((text := as_text(rows, name)).is_valid())) is not None:
        raise DataError(
            f"{rows.where(row, name)}: {quoted(text[row].as_py())} is not a date, as this column's "
            "values were in training. Write it like 2024-03-31."
        )
    return np.full(len(rows), np.nan)


def _day(seconds: float) -> str:
    return str(np.datetime64(int(seconds), "s").astype("datetime64[D]"))


def _encode_category(rows: Rows, name: str, column: Column, notes: list[str]) -> _Encoded:
    values, folded = column["values"], column.get("folded")
    flags = {"true", "false"} >= set(values)
    text = as_categories(rows, name) if flags else normalised(as_text(rows, name))
    codes = texts.places(text, values) if folded else index_of(text, pa.array(values, text.type))
    missing = text.is_null().to_numpy(zero_copy_only=False)
    _note_unseen(name, text, codes < 0, notes)
    if folded and len(values) == 1:  # it was constant in training, so it must stay so
        codes = np.where(missing & column["flag"], -1, 0)
    known = np.flatnonzero(codes >= 0)
    return ones_at(known, codes[known], (len(rows), len(values))), missing


def _encode_parts(rows: Rows, name: str, column: Column, notes: list[str]) -> _Encoded:
    owners, parts = texts.parts_of(rows, name, column["separator"])
    codes = texts.places(parts, column["values"])
    _note_unseen(name, parts, codes < 0, notes, "parts")
    block = ones_at(owners[codes >= 0], codes[codes >= 0], (len(rows), len(column["values"])))
    return block, np.zeros(len(rows), bool)  # an empty cell is an empty list


def _encode_words(rows: Rows, name: str, column: Column, notes: list[str]) -> _Encoded:
    text = normalised(as_text(rows, name))
    weights = texts.weighted_words(text, column["values"], column["idf"])
    return compressed(weights.astype(np.float32)), text.is_null().to_numpy(zero_copy_only=False)


_TEXT_ENCODERS = {"category": _encode_category, "parts": _encode_parts, "words": _encode_words}


def _note_unseen(
    name: str, text: pa.Array, unknown: NDArray[Any], notes: list[str], unit: str = "rows"
) -> None:
    if (unseen := unknown & text.is_valid().to_numpy(zero_copy_only=False)).any():
        notes.append(
            f"In {_count(unseen, unit)}, {quoted(name)} has a value that training never saw, such "
            f"as {quoted(text[int(unseen.argmax())].as_py())}. It counts as none of the known ones."
        )


def _count(mask: NDArray[Any], unit: str = "rows") -> str:
    return f"{mask.sum():,} of {len(mask):,} {unit}"


def _encode_vector(rows: Rows, name: str, width: int, out: NDArray[Any]) -> NDArray[Any]:
    cells = rows.table[name] if is_list(rows.table[name].type) else as_text(rows, name)
    missing = cells.is_null().to_numpy(zero_copy_only=False)
    if missing.all():
        return missing
    if (column := texts.as_vectors(rows, name)) is None:
        raise DataError(
            f"{rows.where(0, name)} must hold lists of {width} numbers, as in training."
        )
    if (row := first(pc.not_equal(pc.list_value_length(column), width))) is not None:
        raise DataError(
            f"{rows.where(row, name)}: the list has {len(column[row])} numbers, not {width}. "
            f"Give all lists one length{_LEAVE_OUT}."
        )
    for chunk, end in zip(column.chunks, np.cumsum(list(map(len, column.chunks))), strict=True):
        values = chunk.flatten().cast(pa.float32(), safe=False).to_numpy(zero_copy_only=False)
        span, values = (
            slice(end - len(chunk), end),
            values.reshape(len(chunk) - chunk.null_count, width),
        )
        out[span][~missing[span], :width] = values
        if not np.isfinite(values).all():
            raise DataError(
                f"{rows.where(span.start + np.isfinite(out[span]).all(1).argmin(), name)}: the "
                "list holds an empty, NaN or infinite value. Replace it with a finite "
                f"number{_LEAVE_OUT}."
            )
    return missing
