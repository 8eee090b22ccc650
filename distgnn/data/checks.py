"""The checks and size limits that all readers share.

Messages count rows from 1 and nodes from 0. Sizes are checked before anything is allocated.
"""

import os
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from distgnn.data.dataset import SPLIT_NAMES, TEST, TRAIN, UNLABELLED, UNUSED, VALID
from distgnn.data.sparsity import Matrix, dense, is_sparse_enough
from distgnn.errors import DataError

RESTORE = "Export or copy the file again or, for a downloaded set, delete the set's folder."
_CHUNK_VALUES = 1 << 22
MAX_NODES = 2**31 - 1
MAX_ISOLATED_NODES = 10**7
"""Of those that a file only counts, or skips in its numbering."""
MAX_FEATURES = 100_000
MAX_CATEGORIES = 10_000
"""The limit for one feature column, and for the label."""


def damaged(path: Path, reason: object) -> DataError:
    """The error for a file that cannot be decoded at all."""
    if isinstance(reason, PermissionError):
        return DataError(f"{path} cannot be read: permission denied. Give yourself read access.")
    reason = " ".join(str(reason).split())  # Arrow's may have several lines
    return DataError(f"{path} is truncated or damaged ({reason}). {RESTORE}")


def require_files(paths: Iterable[Path], may_be_empty: Path | None = None) -> None:
    for path in paths:
        if not path.is_file():
            raise DataError(f"{path} is missing. {RESTORE}")
        if path.stat().st_size == 0 and path != may_be_empty:
            raise DataError(f"{path} is empty. {RESTORE}")


def check_count(path: Path, found: int, expected: int, counted_in: Path) -> None:
    """Check that `path` has as many rows as the file `counted_in` declares."""
    if found != expected:
        cause = "is truncated" if found < expected else "has extra rows, such as a header,"
        raise DataError(
            f"{path} has {found:,} rows, but {counted_in.name} calls for {expected:,}: it {cause} "
            f"or the two files do not belong together. {RESTORE}"
        )


def check_node_ids(
    where: Path | str, ids: NDArray[Any], nodes: int, first_row: int = 1, unit: str = "node"
) -> None:
    """Check that each entry of `ids`, [rows] or [rows, 2], is an existing node."""
    if ids.size == 0 or (ids.min() >= 0 and ids.max() < nodes):
        return
    place = np.unravel_index(np.argmax((ids < 0) | (ids >= nodes)), ids.shape)
    raise DataError(
        f"{where}, row {place[0] + first_row}: {unit} {ids[place]} does not exist. There are "
        f"{nodes:,} {unit}s, numbered from 0 to {nodes - 1}. Correct or remove the row."
    )


def check_finite(where: Path | str, values: Matrix, first_row: int = 1) -> None:
    """Check that `values`, [rows, width], holds no NaN or infinity."""
    if not isinstance(values, np.ndarray):
        bad = np.flatnonzero(~np.isfinite(values.data))[:1]
        rows = np.searchsorted(values.indptr, bad, "right") - 1
        values, first_row = dense(values[rows]), first_row + int(rows.sum())
    step = max(1, _CHUNK_VALUES // max(1, values.shape[1]))
    for start in range(0, len(values), step):
        finite = np.isfinite(values[start : start + step])
        if not finite.all():
            row, column = np.unravel_index(np.argmin(finite), finite.shape)
            nan = np.isnan(values[start + row, column])
            what = "NaN or empty" if nan else "infinite or too large for float32"
            raise DataError(
                f"{where}, row {start + row + first_row}: value {column + 1} is {what}. "
                "Replace it with a finite number."
            )


def encode_labels(values: NDArray[Any]) -> tuple[NDArray[Any], list[int]]:
    """Convert whole numbers (NaN for no label) to `Dataset.labels` and `Dataset.classes`."""
    known = ~np.isnan(values)
    classes = np.unique(values[known])
    labels = np.full(len(values), UNLABELLED, np.int32)
    labels[known] = np.searchsorted(classes, values[known])
    return labels, [int(value) for value in classes]


class Part(NamedTuple):
    """The nodes of a split's train, valid or test part, and the file that lists them."""

    where: Path | str
    ids: NDArray[Any]
    listed: bool = True
    """False if the file gives a mask or a range, so that positions in `ids` are not its rows."""
    unit: str = "node"

    def place(self, position: int) -> str:
        row = f", row {position + 1}" if self.listed else ""
        return f"{self.where}{row}: {self.unit} {self.ids[position]}"


def encode_split(parts: Sequence[Part], labels: NDArray[Any]) -> NDArray[Any]:
    """Split codes from the train, valid and test parts, which must be disjoint and labelled."""
    codes = np.full(len(labels), UNUSED, np.int8)
    for code, part in zip((TRAIN, VALID, TEST), parts, strict=True):
        name, ids = SPLIT_NAMES[code], part.ids
        if len(ids) == 0:
            raise DataError(
                f"{part.where}: the {name} part is empty. Give it a {part.unit} or more."
            )
        check_node_ids(part.where, ids, len(labels), unit=part.unit)
        repeated = np.ones(len(ids), bool)
        repeated[np.unique(ids, return_index=True)[1]] = False
        if repeated.any():
            raise DataError(f"{part.place(int(repeated.argmax()))} is listed twice. Remove one.")
        if (taken := codes[ids] != UNUSED).any():
            position = int(taken.argmax())
            raise DataError(
                f"{part.place(position)} is in both the {SPLIT_NAMES[codes[ids[position]]]} and "
                f"the {name} part. Keep it in only one."
            )
        if (unlabelled := labels[ids] == UNLABELLED).any():
            raise DataError(
                f"{part.place(int(unlabelled.argmax()))} is in the {name} part but has no label. "
                "Label it, or take it out of the split."
            )
        codes[ids] = code
    return codes


def check_nodes(where: object, nodes: int) -> None:
    if not 0 < nodes <= MAX_NODES:
        raise DataError(
            f"{where} has {nodes:,} nodes, but a graph must have from 1 to {MAX_NODES:,}."
        )


def check_width(where: object, width: int, fix: str) -> None:
    """All that limits a matrix which spills to disk."""
    if width > MAX_FEATURES:
        raise DataError(f"{where} makes {width:,} columns; the limit is {MAX_FEATURES:,}. {fix}")


def check_matrix(
    where: object, nodes: int, width: int, fix: str, nonzeros: int | None = None
) -> None:
    """Check that a float32 matrix [nodes, width] is within the limit and fits in memory.

    It need not fit if it has so few `nonzeros` that it stays sparse.
    """
    check_width(where, width, fix)
    if nonzeros is not None and is_sparse_enough((nodes, width), nonzeros):
        return
    memory = os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES")
    if 4 * nodes * width > memory:
        raise DataError(
            f"{where} makes {width:,} columns for {nodes:,} nodes, or {4e-9 * nodes * width:,.0f} "
            f"GB, and this machine has {memory / 1e9:,.0f} GB of memory. {fix}"
        )
