"""What OGB's sets have in common: `raw/` tables, `split/` folders, the counts."""

from pathlib import Path
from typing import Any

from numpy.typing import NDArray

from distgnn.data.checks import check_count, check_finite, damaged, require_files
from distgnn.data.formats.numeric_text import read_floats, read_integers
from distgnn.errors import DataError

PARTS = ("train", "valid", "test")
_SIGNS = ("edge", "num-node-list", "num-edge-list", "node-feat", "node-label")
_STAND_IN = "Stand-in data: a score that rests on a generated part says nothing about the real set."


def table(folder: Path, stem: str) -> Path:
    """The gzipped table, or the plain one if only that exists."""
    zipped, plain = folder / f"{stem}.csv.gz", folder / f"{stem}.csv"
    return plain if plain.exists() and not zipped.exists() else zipped


def holds_tables(raw: Path) -> bool:
    return any(table(raw, stem).exists() for stem in _SIGNS)


def split_folders(raw: Path) -> list[Path]:
    found = (raw.parent / "split").glob("[!.]*")
    return sorted(folder for folder in found if folder.is_dir())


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
    require_files([path])
    counts = read_integers(path, width=1)
    if len(counts) > 1:
        raise DataError(
            f"{path} lists {len(counts):,} graphs, but a set with raw/node-label or a link split "
            "must be one graph. Label a collection's graphs in raw/graph-label."
        )
    if len(counts) == 0 or counts[0, 0] < 0:
        raise DataError(f"{path}, row 1: expected a count of 0 or more. Write the count there.")
    return int(counts[0, 0])


def read_features(raw: Path, nodes: int) -> NDArray[Any]:
    path = table(raw, "node-feat")
    features = read_floats(path, nodes)
    check_count(path, len(features), nodes, table(raw, "num-node-list"))
    check_finite(path, features)
    return features
