"""A cache in object storage. Entries are built on a local disk, and then uploaded.

`entries/<name>/<digest>/` holds the arrays, and `entries/<name>/entry.json`, written last, names
the digest. So two hosts that build an entry at once cannot mix their files, and need no lock.
"""

import os
import zlib
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from filelock import FileLock
from numpy.typing import NDArray

from distgnn.cache.entry import (
    FORMAT,
    MANIFEST,
    Entry,
    EntryWriter,
    read_manifest,
    write_entry,
    write_manifest,
)
from distgnn.cache.store import COPIES, Cache, hold_copy
from distgnn.errors import StorageError
from distgnn.progress import Progress
from distgnn.scratch import user_cache_folder
from distgnn.storage import atomic
from distgnn.storage.address import is_remote
from distgnn.storage.folder import explaining
from distgnn.storage.s3 import S3Folder

CHUNK_BYTES = 1 << 22
_TRANSFERS = 8


def _layout_of(path: Path) -> dict[str, Any]:
    """An array's record in the manifest, by which any part of it is fetched and checked."""
    with path.open("rb") as file:
        checksums = [zlib.crc32(chunk) for chunk in iter(lambda: file.read(CHUNK_BYTES), b"")]
    array, size = np.load(path, mmap_mode="r"), path.stat().st_size
    return {
        "size": size,
        "header": size - array.nbytes,
        "row": array[:1].nbytes,
        "chunk": CHUNK_BYTES,
        "crc32": checksums,
    }


def _copy_of(name: str, digest: str) -> Path:
    """This host's folder for an entry."""
    return user_cache_folder() / COPIES / f"{name}-{digest}"


@dataclass(frozen=True)
class RemoteEntry(Entry):
    """An entry in object storage. A host fetches only the chunks that it reads, and only once.

    Its copy of an array is a sparse file. A chunk counts as present if its checksum is right, so
    an interrupted or damaged copy repairs itself.
    """

    cache: str
    layouts: dict[str, dict[str, Any]]

    def __getitem__(self, array: str) -> NDArray[Any]:
        return self._mapped(array, list(range(len(self.layouts[array]["crc32"]))))

    def part(self, array: str, rows: range | NDArray[Any]) -> NDArray[Any]:
        header, row, chunk = (self.layouts[array][key] for key in ("header", "row", "chunk"))
        if isinstance(rows, range):
            starts, length = np.array([rows.start]), len(rows) * row
        else:
            starts, length = rows.astype(np.int64), row
        starts = header + starts * row
        spans = np.unique(np.stack([starts, starts + length - 1]) // chunk, axis=1)
        wanted = {index for first, last in spans.T.tolist() for index in range(first, last + 1)}
        return self._mapped(array, sorted(wanted | set(range((header - 1) // chunk + 1))))

    def _mapped(self, array: str, chunks: list[int]) -> NDArray[Any]:
        path = _copy_of(self.name, self.digest) / f"{array}.npy"
        with explaining("cache_dir", self.cache):
            self.holds.add(hold_copy(str(user_cache_folder()), path.parent.name, self.cache))
            path.parent.mkdir(parents=True, exist_ok=True)
            # The workers of a host take turns, so that what several need is fetched once.
            with FileLock(path.with_suffix(".lock")):
                path.touch()
                with path.open("r+b") as copy:
                    copy.truncate(self.layouts[array]["size"])
                    self._fetch_missing(array, copy.fileno(), chunks)
            return np.asarray(np.load(path, mmap_mode="r"))

    def _fetch_missing(self, array: str, copy: int, chunks: list[int]) -> None:
        size, checksums = self.layouts[array]["chunk"], self.layouts[array]["crc32"]
        missing = [i for i in chunks if zlib.crc32(os.pread(copy, size, i * size)) != checksums[i]]
        if not missing:
            return
        folder = S3Folder(self.cache) / "entries" / self.name

        def fetch(index: int) -> bool:
            content, place = memoryview(source.read_at(size, index * size)), index * size
            if zlib.crc32(content) != checksums[index]:
                return False
            while content:
                written = os.pwrite(copy, content, place)
                content, place = content[written:], place + written
            return True

        try:
            with (
                folder.open(f"{self.digest}/{array}.npy") as source,
                ThreadPoolExecutor(_TRANSFERS) as pool,
            ):
                whole = source.size() == self.layouts[array]["size"]
                if whole and all(pool.map(fetch, missing)):
                    return
        except FileNotFoundError:
            pass
        folder.remove(MANIFEST)
        raise StorageError(
            f"{folder.address}/{self.digest}/{array}.npy is damaged, and has been dropped. Run "
            "the same command again: it builds the entry anew, and resumes."
        )


class RemoteCache(Cache):
    folder: S3Folder

    def __init__(self, address: str, progress: Progress | None = None) -> None:
        super().__init__(user_cache_folder(), progress)
        self.address, self.folder = address, S3Folder(address)

    def _find(self, name: str) -> Entry | None:
        folder = self.folder / "entries" / name
        with suppress(ValueError, KeyError, TypeError):
            entry = self._entry(name, manifest := read_manifest(folder))
            expected = {f"{array}.npy": layout["size"] for array, layout in entry.layouts.items()}
            if (folder / entry.digest).sizes().items() >= expected.items():
                if manifest["format"] != FORMAT:
                    with suppress(OSError):  # a read-only cache still works
                        write_manifest(folder, manifest)
                return entry
        return None

    def _has(self, name: str) -> bool:
        return self.folder.has(f"entries/{name}/{MANIFEST}")

    def _build(self, name: str, label: str, build: Callable[[EntryWriter], None]) -> Entry:
        folder, draft = self.folder / "entries" / name, self.copies / f"{name}{atomic.PARTIAL}"
        atomic.remove(draft)
        try:
            manifest, arrays = write_entry(draft, label, build), sorted(draft.glob("*.npy"))
            manifest["layouts"] = {path.stem: _layout_of(path) for path in arrays}
            entry = self._entry(name, manifest)
            for path in arrays:
                folder.upload(f"{entry.digest}/{path.name}", path)
            write_manifest(folder, manifest)
            with suppress(OSError):  # if this host has a copy already, that one stays
                draft.rename(_copy_of(name, entry.digest))
        finally:
            atomic.remove(draft)
        return entry

    def _entry(self, name: str, manifest: dict[str, Any]) -> RemoteEntry:
        digest, info, layouts = (manifest[key] for key in ("digest", "info", "layouts"))
        return RemoteEntry(name, digest, info, self.address, layouts)


def open_cache(address: str, progress: Progress | None = None) -> Cache:
    return RemoteCache(address, progress) if is_remote(address) else Cache(Path(address), progress)
