"""An entry in object storage. A host copies the chunks that it reads, once.

Its copy of an array is a file of the full length, with holes. A chunk is there if its checksum is
right, so a copy that was interrupted or damaged mends itself.
"""

import os
import zlib
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from filelock import FileLock
from numpy.typing import NDArray

from distgnn.cache.entry import MANIFEST, Entry
from distgnn.cache.store import COPIES, default_cache_dir
from distgnn.errors import StorageError
from distgnn.storage.folder import explaining
from distgnn.storage.s3 import S3Folder

CHUNK_BYTES = 1 << 22
_TRANSFERS = 8


def layout_of(path: Path) -> dict[str, Any]:
    """What the manifest says of an array, so that any part of it can be fetched and checked."""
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


def copy_of(name: str, digest: str) -> Path:
    """This host's folder for an entry."""
    return Path(default_cache_dir()).expanduser() / COPIES / f"{name}-{digest}"


@dataclass(frozen=True)
class RemoteEntry(Entry):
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
        path = copy_of(self.name, self.digest) / f"{array}.npy"
        with explaining("cache_dir", self.cache):
            path.parent.mkdir(parents=True, exist_ok=True)
            # The workers of a host take turns, so that what several need is fetched once.
            with FileLock(path.with_suffix(".lock")):
                path.touch()
                with path.open("r+b") as copy:
                    copy.truncate(self.layouts[array]["size"])
                    self._complete(array, copy.fileno(), chunks)
            return np.asarray(np.load(path, mmap_mode="r"))

    def _complete(self, array: str, copy: int, chunks: list[int]) -> None:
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
            f"The cache entry {folder.address} is damaged, and has been dropped. Run the same "
            "command again: it builds the entry anew, and resumes."
        )
