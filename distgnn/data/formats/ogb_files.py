"""The files that OGB's node sets, link sets and collections have in common."""

from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from distgnn.data.checks import (
    RESTORE,
    Part,
    check_count,
    check_finite,
    damaged,
    encode_split,
)
from distgnn.data.formats.numeric_text import (
    read_floats,
    read_integers,
)
from distgnn.data.formats.torch_file import load
from distgnn.errors import DataError

PARTS = ("train", "valid", "test")
_STAND_IN = "Stand-in data: a score that rests on a generated part says nothing about the real set."


def table_of(folder: Path, stem: str) -> Path:
    """The gzipped table, or the plain one if only that exists."""
    zipped, plain = folder / f"{stem}.csv.gz", folder / f"{stem}.csv"
    return plain if plain.exists() and not zipped.exists() else zipped


def split_files(folders: list[Path]) -> list[Path]:
    """A table for each part, or else the one file that OGB's `DatasetSaver` writes."""
    files = []
    for folder in folders:
        tables, saved = [table_of(folder, part) for part in PARTS], folder / "split_dict.pt"
        files += [saved] if saved.exists() and not tables[0].exists() else tables
    return files


def stand_in_files(raw: Path) -> list[Path]:
    """The file that marks a folder as generated in part, if there is one."""
    marker = raw.parent / "STAND_IN.txt"
    return [marker] if marker.is_file() else []


def stand_in_notes(raw: Path) -> list[str]:
    notes = []
    for marker in stand_in_files(raw):
        try:
            text = " ".join(marker.read_text("utf-8-sig", errors="replace").split())
        except OSError as error:
            raise damaged(marker, error) from error
        notes.append(f"{_STAND_IN} {text}".strip())
    return notes


def read_count(path: Path) -> int:
    """The one number in num-node-list or num-edge-list."""
    counts = read_integers(path, width=1)
    if len(counts) > 1:
        raise DataError(
            f"{path} lists {len(counts):,} graphs, but a set with raw/node-label or a link split "
            "must be one graph. Label a collection's graphs in raw/graph-label."
        )
    if len(counts) == 0 or counts[0, 0] < 0:
        raise DataError(f"{path}, row 1: expected a count of 0 or more. Write the count there.")
    return int(counts[0, 0])


def read_features(path: Path, rows: int, counted_in: Path) -> NDArray[Any]:
    if not path.exists():
        return np.empty((rows, 0), np.float32)
    values = read_floats(path)
    check_count(path, len(values), rows, counted_in)
    check_finite(path, values)
    return values


def checked_labels(path: Path, values: NDArray[Any], rows: int, counted_in: Path) -> NDArray[Any]:
    """A blank line is a missing label, except at the end of the file."""
    values = values[:rows] if np.isnan(values[rows:]).all() else values
    check_count(path, len(values), rows, counted_in)
    return values


def read_splits(folders: list[Path], labels: NDArray[Any], unit: str) -> NDArray[Any]:
    splits = np.empty((len(folders), len(labels)), np.int8)
    for index, folder in enumerate(folders):
        if len(paths := split_files([folder])) == 1:
            parts = _saved_parts(paths[0], unit)
        else:
            parts = [Part(path, read_integers(path, width=1)[:, 0], unit=unit) for path in paths]
        splits[index] = encode_split(parts, labels)
    return splits


def _saved_parts(path: Path, unit: str) -> list[Part]:
    arrays = arrays_of(path)
    for key in PARTS:
        if key not in arrays or arrays[key].ndim != 1 or arrays[key].dtype.kind not in "iu":
            raise DataError(f"{path} needs {key!r}, as an array of {unit} numbers. {RESTORE}")
    return [Part(f"{path}, {key!r}", arrays[key], unit=unit) for key in PARTS]


def arrays_of(path: Path) -> dict[str, NDArray[Any]]:
    content = load(path)
    try:
        return {key: np.asarray(value) for key, value in content.items()}
    except (AttributeError, TypeError, ValueError, RuntimeError) as error:
        raise damaged(path, "it holds no dictionary of arrays") from error
