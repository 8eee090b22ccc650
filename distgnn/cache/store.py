"""The cache folder: entries that are built once, and their upkeep."""

import json
import os
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from filelock import FileLock, Timeout

from distgnn.cache import atomic
from distgnn.cache.digests import key_of, remembered_digest
from distgnn.cache.entry import FORMAT, MANIFEST, Entry, EntryWriter, open_entry
from distgnn.data.known import NAMES
from distgnn.errors import DataError, StorageError
from distgnn.progress import Progress

# The folder may hold the user's own things too, which are never listed or removed.
_ENTRY_NAMES = "*-" + "[0-9a-f]" * 16 + "*"


def default_cache_dir() -> str:
    return str(Path(os.environ.get("XDG_CACHE_HOME") or "~/.cache") / "distgnn")


@dataclass(frozen=True)
class Listing:
    name: str
    label: str
    size: int
    path: Path


class Cache:
    def __init__(self, root: Path, progress: Progress | None = None) -> None:
        self.root, self.progress = root, progress or Progress()
        self.downloads = root / "downloads"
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
        """The entry for `key`, which holds all that its content depends on; built if need be."""
        folder = self._entries / f"{stage}-{key_of(FORMAT, *key)}"
        self.outcomes.setdefault(stage, "hit")
        if entry := open_entry(folder):
            return entry
        with self._writing(), FileLock(self._lock_of(folder.name)):
            if entry := open_entry(folder):  # another run built it while this one waited
                return entry
            if folder.exists():
                self.progress.note(f"The cache entry {folder.name} is damaged; building it again.")
            for leftover in self._entries.glob(f"{folder.name}*"):
                atomic.remove(leftover)
            with self.progress.stage(f"Building {label}"), atomic.atomically(folder) as draft:
                draft.mkdir(parents=True)
                writer = EntryWriter(draft)
                build(writer)
                writer.finish(label)
            self.outcomes[stage] = "built"
            return Entry(folder, writer.info)

    def list(self) -> list[Listing]:
        """Entries and downloaded sets, in the order in which they were made."""
        found = [(path.name, _label(path), path) for path in self._entries.glob(_ENTRY_NAMES)]
        sets = (self.downloads / name for name in NAMES if (self.downloads / name).is_dir())
        found += [(f"download-{path.name}", f"{path.name}, as downloaded", path) for path in sets]
        listings = []
        for name, label, path in found:
            with suppress(FileNotFoundError):  # renamed or removed by a running job
                size = sum(file.stat().st_size for file in path.rglob("*") if file.is_file())
                listings.append((path.stat().st_mtime, Listing(name, label, size, path)))
        return [listing for _, listing in sorted(listings, key=lambda pair: pair[0])]

    def remove(self, listing: Listing) -> None:
        with self._writing():
            try:
                with FileLock(self._lock_of(listing.name.split(".")[0]), timeout=0):
                    # Renamed first, so that an interrupted removal leaves nothing that looks whole.
                    doomed = listing.path.with_name(f"{listing.path.name}.old{atomic.PARTIAL}")
                    atomic.remove(listing.path.rename(doomed))
            except Timeout:
                raise StorageError(f"{listing.name} is being built. Try again later.") from None

    def _lock_of(self, name: str) -> Path:
        (self.root / "locks").mkdir(parents=True, exist_ok=True)
        return self.root / "locks" / name

    @contextmanager
    def _writing(self) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            raise StorageError(
                f"Cannot write to the cache at {self.root}: {error.strerror or error}. "
                "Make room there, or set cache_dir to another folder."
            ) from error


def _label(folder: Path) -> str:
    try:
        return str(json.loads((folder / MANIFEST).read_bytes())["label"])
    except (OSError, ValueError, KeyError, TypeError):
        return "unfinished or damaged"
