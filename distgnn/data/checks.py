"""The checks that every reader applies. Messages count rows from 1 and nodes from 0."""

from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from distgnn.data.dataset import SPLIT_NAMES, TEST, TRAIN, UNLABELLED, UNUSED, VALID
from distgnn.errors import DataError

RESTORE = "Copy the file from its source again or, for a downloaded set, delete the set's folder."
_CHUNK_VALUES = 1 << 22


def damaged(path: Path, reason: object) -> DataError:
    """The error for a file that cannot be decoded at all."""
    if isinstance(reason, PermissionError):
        return DataError(f"{path} cannot be read: permission denied. Give yourself read access.")
    return DataError(f"{path} is truncated or damaged ({reason}). {RESTORE}")


def require_files(paths: Iterable[Path]) -> None:
    for path in paths:
        if not path.is_file():
            raise DataError(f"{path} is missing. {RESTORE}")
        if path.stat().st_size == 0:
            raise DataError(f"{path} is empty. {RESTORE}")


def check_count(path: Path, found: int, expected: int, witness: Path) -> None:
    """`path` must have as many rows as the file `witness` implies."""
    if found != expected:
        cause = "is truncated" if found < expected else "has extra rows, such as a header,"
        raise DataError(
            f"{path} has {found:,} rows, but {witness.name} calls for {expected:,}: it {cause} "
            f"or the two files do not belong together. {RESTORE}"
        )


def check_node_ids(
    where: Path | str, ids: NDArray[Any], nodes: int, first_row: int = 1, unit: str = "node"
) -> None:
    """Each entry of `ids`, [rows] or [rows, 2], must be a node."""
    if ids.size == 0 or (ids.min() >= 0 and ids.max() < nodes):
        return
    place = np.unravel_index(np.argmax((ids < 0) | (ids >= nodes)), ids.shape)
    raise DataError(
        f"{where}, row {place[0] + first_row}: {unit} {ids[place]} does not exist. There are "
        f"{nodes:,} {unit}s, numbered from 0 to {nodes - 1}. Correct or remove the row."
    )


def check_finite(where: Path | str, values: NDArray[Any], first_row: int = 1) -> None:
    """`values`, [rows, width], must hold no NaN or infinity."""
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
    """Whole numbers, with NaN for no label, as `Dataset.labels` and `Dataset.classes`."""
    known = ~np.isnan(values)
    classes = np.unique(values[known])
    labels = np.full(len(values), UNLABELLED, np.int32)
    labels[known] = np.searchsorted(classes, values[known])
    return labels, [int(value) for value in classes]


class Part(NamedTuple):
    """The nodes of one third of a split, and where they were listed."""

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
        if (bare := labels[ids] == UNLABELLED).any():
            raise DataError(
                f"{part.place(int(bare.argmax()))} is in the {name} part but has no label. "
                "Label it, or take it out of the split."
            )
        codes[ids] = code
    return codes
