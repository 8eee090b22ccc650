"""One cache entry: a folder of .npy arrays and a manifest."""

import json
import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray

from distgnn.cache.digests import Checksum, file_sha256, key_of
from distgnn.cache.usage import Hold
from distgnn.errors import StorageError
from distgnn.pieces import row_blocks, workspace
from distgnn.storage.checksum import dump_checked, file_checksum, load_checked
from distgnn.storage.folder import Folder
from distgnn.storage.local import LocalFolder

FORMAT = 2
MANIFEST = "entry.json"


@dataclass(frozen=True)
class Entry(ABC):
    """A handle to an entry. It is cheap to pickle, and valid on any host that shares the cache."""

    name: str
    digest: str
    """A hash of its content. Two builds of one entry may differ, as two partitions do."""
    info: dict[str, Any]
    """The metadata that the stage stored beside its arrays."""
    holds: set[Hold] = field(default_factory=set, repr=False, compare=False, kw_only=True)
    """They keep it from being pruned while this handle lives."""

    @abstractmethod
    def __getitem__(self, array: str) -> NDArray[Any]:
        """An array, mapped read-only."""

    def part(self, array: str, rows: range | NDArray[Any]) -> NDArray[Any]:
        """An array of full shape, in which only `rows` are sure to be valid."""
        return self[array]


@dataclass(frozen=True)
class ArrayEntry(Entry):
    """An entry that exists only in memory."""

    arrays: dict[str, NDArray[Any]]

    def __getitem__(self, array: str) -> NDArray[Any]:
        return self.arrays[array]


@dataclass(frozen=True)
class LocalEntry(Entry):
    folder: Path

    def __getitem__(self, array: str) -> NDArray[Any]:
        path = self.folder / f"{array}.npy"
        try:
            return np.asarray(np.load(path, mmap_mode="r"))
        except FileNotFoundError:
            raise StorageError(f"{path} was removed while in use. Run the command again.") from None


def read_manifest(folder: Folder) -> dict[str, Any]:
    """An entry's manifest. Raise ValueError if it is missing, damaged or of an unknown format."""
    content = folder.read(MANIFEST)
    match json.loads(content or b""):
        case {"format": 1, "label": _, "info": _, "sha256": dict(digests)} as manifest:
            del manifest["sha256"]  # format 1 has the arrays' SHA-256, and no checksum of its own
            return manifest | {"digest": key_of(digests), "checksums": digests}
        case {"format": int(format)} if format == FORMAT:
            return load_checked(content)
    raise ValueError(f"{folder.address} is no cache entry")


def write_manifest(folder: Folder, manifest: dict[str, Any]) -> None:
    folder.write(MANIFEST, dump_checked(manifest | {"format": FORMAT}))


def open_entry(folder: Path, checksum: Checksum = file_checksum) -> LocalEntry | None:
    """The entry, if it is there and every byte is as it was written. Format 1 is migrated."""
    with suppress(OSError, ValueError):
        manifest = read_manifest(LocalFolder(folder))
        expected, current = manifest["checksums"], manifest["format"] == FORMAT
        found = {file: checksum(folder / file) for file in expected}
        if expected == (found if current else {file: file_sha256(folder / file) for file in found}):
            if not current:
                with suppress(OSError):  # a read-only cache still works, only slower
                    write_manifest(LocalFolder(folder), manifest | {"checksums": found})
            return entry_of(folder, manifest)
    return None


def entry_of(folder: Path, manifest: dict[str, Any]) -> LocalEntry:
    return LocalEntry(folder.name, manifest["digest"], manifest["info"], folder)


class EntryWriter:
    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self.info: dict[str, Any] = {}

    def add(self, name: str, array: NDArray[Any]) -> None:
        self.add_blocks(
            name, array.shape, array.dtype, row_blocks(array) if array.ndim else [array]
        )

    def add_blocks(
        self, name: str, shape: tuple[int, ...], dtype: DTypeLike, blocks: Iterable[NDArray[Any]]
    ) -> None:
        """Write an array as consecutive runs of rows, so that it need not fit in memory."""
        header = {"descr": np.dtype(dtype).str, "fortran_order": False, "shape": shape}
        workspace().require_room(math.prod(shape) * np.dtype(dtype).itemsize)
        # Plain writes report a full disk as an error; writing through a map would crash.
        with (self._folder / f"{name}.npy").open("wb") as file:
            np.lib.format.write_array_header_1_0(file, header)
            for block in blocks:
                file.write(np.ascontiguousarray(block, dtype).reshape(-1).data)


def write_entry(folder: Path, label: str, build: Callable[[EntryWriter], None]) -> dict[str, Any]:
    """Build an entry in a new folder, and return its manifest."""
    folder.mkdir(parents=True)
    build(writer := EntryWriter(folder))
    checksums = {path.name: file_checksum(path) for path in sorted(folder.glob("*.npy"))}
    manifest = {"label": label, "info": writer.info, "digest": key_of(checksums)}
    write_manifest(LocalFolder(folder), manifest | {"checksums": checksums})
    return read_manifest(LocalFolder(folder))
