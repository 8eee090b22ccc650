"""The cache folder: entries that are built once, listed and removed."""

import json
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from filelock import FileLock, Timeout

from distgnn.cache.digests import key_of, remembered_digest
from distgnn.cache.entry import (
    FORMAT,
    MANIFEST,
    Entry,
    EntryWriter,
    entry_of,
    open_entry,
    write_entry,
)
from distgnn.data.known import NAMES
from distgnn.errors import DataError, StorageError
from distgnn.progress import Progress
from distgnn.scratch import user_cache_folder
from distgnn.storage import atomic
from distgnn.storage.folder import explaining

# The folder may hold the user's own things too, which are never listed or removed.
ENTRY_NAMES = "*-" + "[0-9a-f]" * 16 + "*"
COPIES = "copies"
"""Where a host keeps what it has fetched from object storage."""


def default_cache_dir() -> str:
    return str(user_cache_folder())


@dataclass(frozen=True)
class Listing:
    name: str
    label: str
    size: int
    address: str


class Cache:
    def __init__(self, root: Path, progress: Progress | None = None) -> None:
        self.root, self.progress = root, progress or Progress()
        self.address = str(root)
        self.downloads = root / "downloads"
        self.copies = root / COPIES
        self._entries = root / "entries"
        self.outcomes: dict[str, str] = {}
        """For each stage asked for: "built" if any of its entries was, else "hit"."""

    def content_key(self, files: Sequence[Path]) -> str:
        """A key that changes whenever the name or the content of any of the files does."""
        memos = self.root / "digests"
        with suppress(OSError):
            memos.mkdir(parents=True, exist_ok=True)
        try:
            digests = [
                remembered_digest(file, memos / key_of(str(file.resolve()))) for file in files
            ]
        except OSError as error:
            raise DataError(f"Cannot read {error.filename}: {error.strerror}.") from error
        return key_of([file.name for file in files], digests)

    def get(
        self, stage: str, key: Sequence[Any], label: str, build: Callable[[EntryWriter], None]
    ) -> Entry:
        """Open the entry for `key`, building it if need be. The key must determine its content."""
        name = f"{stage}-{key_of(FORMAT, *key)}"
        self.outcomes.setdefault(stage, "hit")
        with self.explaining():
            if entry := self._find(name):
                return entry
            with FileLock(self._lock_of(name)):
                if entry := self._find(name):  # another run built it while this one waited
                    return entry
                if self._has(name):
                    self.progress.note(f"The cache entry {name} is damaged; building it again.")
                with self.progress.stage(f"Building {label}"):
                    entry = self._build(name, label, build)
        self.outcomes[stage] = "built"
        return entry

    def _find(self, name: str) -> Entry | None:
        return open_entry(self._entries / name)

    def _has(self, name: str) -> bool:
        return (self._entries / name).exists()

    def _build(self, name: str, label: str, build: Callable[[EntryWriter], None]) -> Entry:
        for leftover in self._entries.glob(f"{name}*"):
            atomic.remove(leftover)
        with atomic.atomically(self._entries / name) as draft:
            manifest = write_entry(draft, label, build)
        return entry_of(self._entries / name, manifest)

    def list(self) -> list[Listing]:
        """Entries, copies and downloaded sets, in the order in which they were made."""
        found = [(path.name, _label(path), path) for path in self._entries.glob(ENTRY_NAMES)]
        copies = self.copies.glob(ENTRY_NAMES)
        found += [(f"copy-{path.name}", "a local copy of data", path) for path in copies]
        sets = (self.downloads / name for name in NAMES if (self.downloads / name).is_dir())
        found += [(f"download-{path.name}", f"{path.name}, as downloaded", path) for path in sets]
        listings = []
        for name, label, path in found:
            with suppress(FileNotFoundError):  # renamed or removed by a running job
                size = sum(_stored_bytes(file) for file in path.rglob("*") if file.is_file())
                listings.append((path.stat().st_mtime, Listing(name, label, size, str(path))))
        return [listing for _, listing in sorted(listings, key=lambda pair: pair[0])]

    def remove(self, listing: Listing) -> None:
        with self.explaining():
            try:
                with FileLock(self._lock_of(listing.name.split(".")[0]), timeout=0):
                    # Renamed first, so that an interrupted removal leaves nothing that looks whole.
                    renamed = f"{listing.address}.old{atomic.PARTIAL}"
                    atomic.remove(Path(listing.address).rename(renamed))
            except Timeout:
                raise StorageError(f"{listing.name} is being built. Try again later.") from None

    def _lock_of(self, name: str) -> Path:
        (self.root / "locks").mkdir(parents=True, exist_ok=True)
        return self.root / "locks" / name

    def explaining(self) -> AbstractContextManager[None]:
        return explaining("cache_dir", self.address)


def _stored_bytes(file: Path) -> int:
    """The size on disk. Copies of remote arrays are sparse files."""
    status = file.stat()
    return min(status.st_size, 512 * status.st_blocks)


def _label(folder: Path) -> str:
    try:
        return str(json.loads((folder / MANIFEST).read_bytes())["label"])
    except (OSError, ValueError, KeyError, TypeError):
        return "unfinished or damaged"
