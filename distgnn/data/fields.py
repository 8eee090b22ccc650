"""Encodes the raw node and edge arrays of a collection as features.

The encodings are those of `data.features`, with the `field` that each was made from, and a
category's `codes` beside its readable `values`.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray

from distgnn.data.checks import MAX_CATEGORIES, check_matrix
from distgnn.data.config import DataConfig
from distgnn.data.features import Column, feature_names
from distgnn.data.scales import drift, drift_notes, fit_scale, scaled
from distgnn.errors import DataError


@dataclass(frozen=True)
class Field:
    key: str
    """Its name in the file format, which is the same for every set in that format."""
    name: str
    kind: Literal["category", "number", "vector"]
    """A number is scaled as in a table. A vector is a ready matrix."""
    values: NDArray[Any]
    """[rows], or [rows, width] for a vector."""
    known: Mapping[int, str] | None = None
    """The categories that the published set has, by code, whether or not they occur."""


def each_column(
    key: str, name: str, kind: Literal["category", "number"], values: NDArray[Any]
) -> list[Field]:
    if values.shape[1] == 1:
        return [Field(key, name, kind, values[:, 0])]
    return [Field(f"{key}[{i}]", f"{name}[{i}]", kind, row) for i, row in enumerate(values.T)]


def fit(where: object, field: Field, config: DataConfig) -> Column:
    """Compute a field's encoding from the training data."""
    column = {"name": field.name, "field": field.key, "kind": field.kind, "flag": False}
    if field.kind == "vector":
        return column | {"width": field.values.shape[1]}
    if field.kind == "number":
        return column | fit_scale(field.values if len(field.values) else np.zeros(1), config)
    known = field.known or {}
    codes = sorted({*known, *np.unique(field.values).tolist()})
    if len(codes) > MAX_CATEGORIES:
        raise DataError(
            f"{where}: {field.key} has {len(codes):,} categories; the limit is "
            f"{MAX_CATEGORIES:,}. If they are quantities, give them as attributes."
        )
    return column | {"codes": codes, "values": [known.get(code, str(code)) for code in codes]}


def encode(
    where: object, fields: Sequence[Field], columns: Sequence[Column], rows: int, notes: list[str]
) -> NDArray[Any]:
    """float32 [rows, features]. A category that `columns` lacks counts as none of its values."""
    widths = [len(feature_names(column)) for column in columns]
    check_matrix(where, rows, sum(widths), "Set data.max_graphs to fewer graphs.")
    out, moved = np.zeros((rows, sum(widths)), np.float32), []
    for column, end, width in zip(columns, np.cumsum(widths), widths, strict=True):
        field, block = _field_for(where, fields, column), out[:, end - width : end]
        values = field.values
        if column["kind"] == "vector":
            block[:] = values
        elif column["kind"] == "number":
            block[:, 0] = scaled(column, values)
            moved.append((column["name"], drift(column, values)))
        else:
            places = _category_indices(field, column)
            seen = places >= 0
            block[seen, places[seen]] = 1
            if not seen.all():
                code = int(values[seen.argmin()])
                notes.append(
                    f"{(~seen).sum():,} rows of {column['field']} have a value that training never "
                    f"saw, such as {(field.known or {}).get(code, code)}. They count as none of "
                    "its values."
                )
    notes += drift_notes(moved)
    return out


def _category_indices(field: Field, column: Column) -> NDArray[Any]:
    """Each row's index among the column's categories, or −1.

    Published sets give one atom different codes, so named categories are matched by name.
    """
    codes = np.unique(field.values)
    keys, among = codes.tolist(), column["codes"]
    if field.known and field.name == column["name"]:
        keys, among = [field.known.get(code, str(code)) for code in keys], column["values"]
    place = {key: index for index, key in enumerate(among)}
    places = np.array([place.get(key, -1) for key in keys], np.int32)
    return places[np.searchsorted(codes, field.values)]


def _field_for(where: object, fields: Sequence[Field], column: Column) -> Field:
    shape = (column["width"],) if column["kind"] == "vector" else ()
    for field in fields:
        found = (field.key, field.kind, field.values.shape[1:])
        if found == (column.get("field"), column["kind"], shape):
            return field
    raise DataError(
        f"The model was trained on the {column['kind']} {column.get('field', column['name'])!r}, "
        f"which {where} lacks or has in another shape. Give graphs in the format that it was "
        "trained on, with the same features."
    )
