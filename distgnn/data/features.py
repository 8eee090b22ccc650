"""Encodes a table's columns as features.

A column's encoding is a dictionary that JSON can hold, so that it can be kept with a model and
applied to another table: `name`, `flag` (whether a feature marks missing cells), and by `kind`
the `mean` and `scale` of a number, the `values` of a category or the `width` of a vector.
"""

import re
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from distgnn.data.checks import MAX_CATEGORIES, check_matrix
from distgnn.data.config import DataConfig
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
from distgnn.data.tables.rows import Rows, first, index_of, listed, match_column, name_key, quoted
from distgnn.data.tables.split_column import is_split
from distgnn.data.tables.table import Table
from distgnn.errors import DataError

Column = dict[str, Any]

_LEAVE_OUT = ", or name the other columns in data.features"
# Unless data.features names it, a column with more distinct values is taken for ids or prose.
_USUAL_CATEGORIES, _PROSE_LENGTH = 1000, 80
_FEW_ROWS = 20
_ID_NAME = re.compile(r"(?i:(^|[\W_])(id|uuid|key)$)|[a-z]I[dD]$")
_DATE = r"^(\d{4}[-/]\d\d?[-/]\d\d?|\d\d?[-/.]\d\d?[-/.]\d{4})([ T]\d.*)?$"
_KINDS = {"number": "numbers", "category": "categories", "vector": "vectors"}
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
        fitted = _fit(table, name, chosen is not None, notes)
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


def _fit(table: Table, name: str, chosen: bool, notes: list[str]) -> Column | str:
    """Return the column's encoding, or the reason why it has none."""
    rows, numbers, column = table.rows, table.numbers, table.rows.table[name]
    if column.null_count == len(rows):
        return "empty"
    if is_list(column.type) and is_numeric(column.type.value_type):
        width = len(column.drop_null()[0])
        return {"kind": "vector", "width": width, "flag": column.null_count > 0}
    if not (is_text(column.type) or is_numeric(column.type) or pa.types.is_boolean(column.type)):
        return f"of the type {column.type}"
    fraction, id_name = numbers.fraction(rows, name), not chosen and bool(_ID_NAME.search(name))
    if fraction == 1 and not id_name and not (is_text(column.type) and is_code(column)):
        return _fit_number(name, numbers.read(rows, name, _LEAVE_OUT), chosen)
    text = as_categories(rows, name)
    values, present = text.unique().drop_null(), len(text) - text.null_count
    if not present:
        return "empty"
    if not id_name and is_dirty_numeric(text, fraction):
        numbers.read(rows, name, _LEAVE_OUT)  # raises, naming the first bad cell
    if not id_name and fraction > 0.5 and (row := first_non_number(text)) is not None:
        notes.append(
            f"{rows.where(row, name)} holds {quoted(text[row].as_py())}, so the column is taken "
            "as text, not as numbers."
        )
    if not chosen:
        if pc.all(pc.match_substring_regex(values, _DATE)).as_py():
            return "dates"
        if is_split(values):
            return "a split, which data.split_column can use"
        prose = pc.mean(pc.utf8_length(values)).as_py() > _PROSE_LENGTH
        if prose or len(values) > min(_USUAL_CATEGORIES, max(2, present / 2)):
            return "free text or ids"
    if len(values) > MAX_CATEGORIES:
        return f"over the limit of {MAX_CATEGORIES:,} categories, with {len(values):,}"
    return {"kind": "category", "values": sorted(values.to_pylist()), "flag": present < len(text)}


def _fit_number(name: str, values: NDArray[Any], chosen: bool) -> Column | str:
    present = values[~np.isnan(values)]
    if not len(present):
        return "empty"
    if not chosen and _are_ids(name, present):
        return "free text or ids"
    # A constant's deviation may come out as rounding error, not as 0.
    scale = float(present.std()) if np.ptp(present) else 1.0
    flag = len(present) < len(values)
    return {"kind": "number", "mean": float(present.mean()), "scale": scale or 1.0, "flag": flag}


def _are_ids(name: str, values: NDArray[Any]) -> bool:
    """Whether these are distinct integers that count the rows, or are too long for a quantity."""
    if (values % 1).any() or len(np.unique(values)) < len(values):
        return False
    counting = np.ptp(values) == len(values) - 1 or np.median(values) >= 1e9
    return bool(_INDEX_NAME.fullmatch(name) or (len(values) > _FEW_ROWS and counting))


def feature_names(column: Column) -> list[str]:
    name = column["name"]
    if column["kind"] == "category":
        names = [f"{name}={value}" for value in column["values"]]
    elif column["kind"] == "vector":
        names = [f"{name}[{index}]" for index in range(column["width"])]
    else:
        names = [name]
    return names + [f"{name} missing"] * column["flag"]


def all_feature_names(columns: Sequence[Column]) -> list[str]:
    return [name for column in columns for name in feature_names(column)]


def encode_columns(
    table: Table, columns: Sequence[Column], notes: list[str], config: DataConfig
) -> NDArray[Any]:
    """float32 [rows, features]. A missing number takes the mean; an unseen category is all 0."""
    rows, width = table.rows, len(all_feature_names(columns))
    check_matrix(table.where, len(rows), width, "Name fewer in data.features.")
    names = [match_column(table.names, column["name"]) for column in columns]
    if absent := [column["name"] for column, name in zip(columns, names, strict=True) if not name]:
        raise DataError(
            f"{table.where} lacks {listed(absent)}, which the model was trained on; it has "
            f"{listed(table.names)}. Add what is missing, even if empty, or set "
            "data.nodes to another table."
        )
    out, start = np.zeros((len(rows), width), np.float32), 0
    for column, name in zip(columns, filter(None, names), strict=True):
        block = out[:, start : (start := start + len(feature_names(column)))]
        if column["kind"] == "number":
            values = table.numbers.read(rows, name, _LEAVE_OUT)
            missing = np.isnan(values)
            block[:, 0] = np.where(missing, 0, (values - column["mean"]) / column["scale"])
        elif column["kind"] == "category":
            missing = _encode_category(rows, name, column["values"], block, notes)
        else:
            missing = _encode_vector(rows, name, column["width"], block)
        if column["flag"]:
            block[:, -1] = missing
        elif missing.any():
            notes.append(
                f"{quoted(name)} is empty in {_count(missing)}, as it never was in training."
            )
    return out


def _encode_category(
    rows: Rows, name: str, values: list[str], out: NDArray[Any], notes: list[str]
) -> NDArray[Any]:
    flags = {"true", "false"} >= set(values)
    text = as_categories(rows, name) if flags else normalised(as_text(rows, name))
    codes = index_of(text, pa.array(values, text.type))
    out[codes >= 0, codes[codes >= 0]] = 1
    missing = text.is_null().to_numpy(zero_copy_only=False)
    if (unseen := (codes < 0) & ~missing).any():
        notes.append(
            f"In {_count(unseen)}, {quoted(name)} has a value that training never saw, such as "
            f"{quoted(text[int(unseen.argmax())].as_py())}. It counts as none of the known ones."
        )
    return missing


def _count(mask: NDArray[Any]) -> str:
    return f"{mask.sum():,} of {len(mask):,} rows"


def _encode_vector(rows: Rows, name: str, width: int, out: NDArray[Any]) -> NDArray[Any]:
    column = rows.table[name].combine_chunks()
    missing = column.is_null().to_numpy(zero_copy_only=False)
    if missing.all():
        return missing
    if not (is_list(column.type) and is_numeric(column.type.value_type)):
        raise DataError(
            f"{rows.where(0, name)} must hold lists of {width} numbers, as in training."
        )
    if (row := first(pc.not_equal(pc.list_value_length(column), width))) is not None:
        raise DataError(
            f"{rows.where(row, name)}: the list has {len(column[row])} numbers, not {width}. "
            f"Give all lists one length{_LEAVE_OUT}."
        )
    values = column.flatten().cast(pa.float32(), safe=False).to_numpy(zero_copy_only=False)
    out[~missing, :width] = values.reshape((~missing).sum(), width)
    if (row := first(~np.isfinite(out).all(1))) is not None:
        raise DataError(
            f"{rows.where(row, name)}: the list holds an empty, NaN or infinite value. Replace it "
            f"with a finite number{_LEAVE_OUT}."
        )
    return missing
