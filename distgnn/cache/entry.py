"""One cache entry: a folder of .npy arrays and a manifest."""

import json
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray

from distgnn.cache.digests import key_of, remembered_digest
from distgnn.errors import StorageError

FORMAT = 1
MANIFEST = "entry.json"


@dataclass(frozen=True)
class Entry(ABC):
    """A handle to an entry. It is cheap to pickle, and valid on any host that shares the cache."""

    name: str
    digest: str
    """A hash of its content. Two builds of one entry may differ, as two partitions do."""
    info: dict[str, Any]
    """The metadata that the stage stored beside its arrays."""

    @abstractmethod
    def __getitem__(self, array: str) -> NDArray[Any]:
        """An array, mapped read-only."""

    def part(self, array: str, rows: range | NDArray[Any]) -> NDArray[Any]:
        """An array of full shape, in which only `rows` are sure to be valid."""
        return self[array]


@dataclass(frozen=True)
class LocalEntry(Entry):
    folder: Path

    def __getitem__(self, array: str) -> NDArray[Any]:
        path = self.folder / f"{array}.npy"
        try:
            return np.asarray(np.load(path, mmap_mode="r"))
        except FileNotFoundError:
            raise StorageError(f"{path} was removed while in use. Run the command again.") from None


def open_entry(folder: Path) -> LocalEntry | None:
    """The entry, if it is there and every file is as it was written."""
    try:
        manifest = json.loads((folder / MANIFEST).read_bytes())
        intact = manifest["format"] == FORMAT and manifest["sha256"] == _digests(folder)
        return entry_of(folder, manifest) if intact else None
    except (OSError, ValueError, KeyError, TypeError):
        return None


def entry_of(folder: Path, manifest: dict[str, Any]) -> LocalEntry:
    return LocalEntry(folder.name, key_of(manifest["sha256"]), manifest["info"], folder)


def _digests(folder: Path) -> dict[str, str]:
    return {
        path.name: remembered_digest(path, path.with_suffix(".memo"))
        for path in sorted(folder.glob("*.npy"))
    }


class EntryWriter:
    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self.info: dict[str, Any] = {}

    def add(self, name: str, array: NDArray[Any]) -> None:
        self.add_blocks(name, array.shape, array.dtype, [array])

    def add_blocks(
        self, name: str, shape: tuple[int, ...], dtype: DTypeLike, blocks: Iterable[NDArray[Any]]
    ) -> None:
        """Write an array as consecutive runs of rows, so that it need not fit in memory."""
        header = {"descr": np.dtype(dtype).str, "fortran_order": False, "shape": shape}
        # Plain writes report a full disk as an error; writing through a map would crash.
        with (self._folder / f"{name}.npy").open("wb") as file:
            np.lib.format.write_array_header_1_0(file, header)
            for block in blocks:
                file.write(np.ascontiguousarray(block, dtype).reshape(-1).data)


def write_entry(folder: Path, label: str, build: Callable[[EntryWriter], None]) -> dict[str, Any]:
    """Build an entry in a new folder, and return its manifest."""
    folder.mkdir(parents=True)
    build(writer := EntryWriter(folder))
    manifest = {"format": FORMAT, "label": label, "info": writer.info, "sha256": _digests(folder)}
    (folder / MANIFEST).write_text(json.dumps(manifest, indent=2), encoding="utf-8")
    return manifest
