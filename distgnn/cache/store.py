"""The cache folder: entries that are built once, listed and removed."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, suppress
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

from filelock import FileLock, Timeout

from distgnn.cache import usage
from distgnn.cache.copies import copy_folder
from distgnn.cache.digests import Checksum, file_sha256, key_of, remembered_checksum, unchanged
from distgnn.cache.download import EARLIER_LOCK, RECEIPT, in_doubt
from distgnn.cache.entry import MANIFEST, Entry, EntryWriter, entry_of, open_entry, write_entry
from distgnn.cache.ownership import label_of, own_files
from distgnn.cache.workspace import PIECES, EntryWorkspace
from distgnn.data.config import DataConfig
from distgnn.data.formats.base import Checksums
from distgnn.data.known import DOWNLOADS
from distgnn.errors import DataError, StorageError
from distgnn.progress import Progress
from distgnn.scratch import user_cache_folder
from distgnn.storage import atomic
from distgnn.storage.address import is_remote
from distgnn.storage.checksum import dump_checked, file_checksum, load_checked
from distgnn.storage.folder import Folder, explaining
from distgnn.storage.local import LocalFolder

_KEYS_VERSION = 1
_LISTED_AS = {"downloads": "download-", "copies": "copy-", "entries": ""}
COPIES = "copies"
"""Where a host keeps what it has fetched from object storage."""


def default_cache_dir() -> str:
    return str(user_cache_folder())


def hold_copy(cache: str, folder: str, data: str) -> usage.Hold:
    """Mark a folder of `copies` as in use, for as long as the result lives."""
    return usage.use(cache, _LISTED_AS[COPIES] + folder, data)


class InUse(StorageError):
    """An item cannot be removed, since a running job builds it or uses it."""


@dataclass(frozen=True)
class Listing:
    name: str
    label: str
    size: int
    kind: str
    folder: str
    """It lies in `kind/folder`."""
    in_doubt: bool
    """It may be the user's own, so it is removed only when they name it in full."""
    data: str
    """The data that it was last used for, if that is on record."""
    last_use: float
    """In seconds since 1970. With no use on record, it is when the item was written."""
    in_use: bool


class Cache:
    def __init__(self, root: Path, progress: Progress | None = None) -> None:
        self.root, self.progress = root, progress or Progress()
        self.address = str(root)
        self.folder: Folder = LocalFolder(root)
        self.downloads = root / "downloads"
        self.copies = root / COPIES
        self._entries = root / "entries"
        self.outcomes: dict[str, str] = {}
        """For each stage asked for: "built" if any of its entries was, else "hit"."""
        self._data = ""
        self._holds: list[usage.Hold] = []
        self.checksum: Checksum = file_checksum

    def verify_only_changes(self) -> None:
        """For work on a few rows, which reading every byte of its inputs would dwarf."""
        self.checksum = partial(remembered_checksum, LocalFolder(self.root / "digests"))

    def use_for(self, config: DataConfig) -> None:
        """Note what the next entries are for, and hold any download or copy of that data."""
        paths = config.paths()
        self._data = paths.get("edges") or paths.get("path") or config.name or ""
        if config.name in DOWNLOADS and not (config.path or config.edges):
            paths["name"] = str(self.downloads / config.name)
        for path in paths.values():
            here = str(copy_folder(path, self.copies)) if is_remote(path) else path
            for root, within in ((str(self.root), here), (self.address, path)):
                kind, _, rest = within.removeprefix(f"{root}/").partition("/")
                if kind in _LISTED_AS and rest:
                    name = _LISTED_AS[kind] + rest.partition("/")[0]
                    self._holds.append(usage.use(root, name, self._data))

    def content_key(self, checksums: Checksums) -> str:
        """A key that changes whenever the name or the content of any of the files does.

        Runs store it, so it rests on SHA-256. That is slow, and remembered by the fast checksums.
        """
        memos, names = LocalFolder(self.root / "digests"), [file.name for file, _ in checksums]
        memo = key_of(names, [checksum for _, checksum in checksums])
        with suppress(OSError, ValueError):
            return str(load_checked(memos.read(memo))["key"])
        with unchanged(checksums):
            key = key_of(names, [file_sha256(file) for file, _ in checksums])
        with suppress(OSError):  # a read-only cache still works, only slower
            memos.write(memo, dump_checked({"format": 2, "key": key}))
        return key

    def get(
        self,
        stage: str,
        key: Sequence[Any],
        label: str,
        build: Callable[[EntryWriter], None],
        inputs: Any = None,
    ) -> Entry:
        """Open the entry for `key`, building it if need be. The key must determine its content.

        The pieces that a killed build has left are used only if it had the same `inputs`.
        """
        name = _name_of(stage, key)
        held = usage.use(self.address, name, self._data)  # first, or it could be pruned once found
        entry = self._find_or_build(stage, name, label, build, inputs)
        entry.holds.update([held, *self._holds])
        return entry

    def find(self, stage: str, key: Sequence[Any]) -> Entry | None:
        """Open the entry for `key`, if it is there and undamaged."""
        with self.explaining():
            if not self._has(name := _name_of(stage, key)):
                return None
            held = usage.use(self.address, name, self._data)
            if entry := self._find(name):
                self.outcomes.setdefault(stage, "hit")
                entry.holds.update([held, *self._holds])
            return entry

    def discard(self, stage: str, key: Sequence[Any]) -> None:
        """Remove the entry for `key` and this host's copies of it, unless they are in use."""
        name, host = _name_of(stage, key), Cache(self.root)
        copies = [(host, COPIES, copy.name) for copy in self.copies.glob(f"{name}-*")]
        for cache, kind, folder in [(self, "entries", name), *copies]:
            with self.explaining(), suppress(InUse):
                if listing := cache.listing(kind, folder):
                    cache.remove(listing)

    def _find_or_build(
        self, stage: str, name: str, label: str, build: Callable[[EntryWriter], None], inputs: Any
    ) -> Entry:
        self.outcomes.setdefault(stage, "hit")
        with self.explaining():
            if entry := self._find(name):
                return entry
            with FileLock(self._lock_of(name)):
                if entry := self._find(name):  # another run built it while this one waited
                    return entry
                if self._has(name):
                    self.progress.note(f"The cache entry {name} is damaged; building it again.")
                with self.progress.stage(f"Building {label}"), self._working(name, label, inputs):
                    entry = self._build(name, label, build)
        self.outcomes[stage] = "built"
        return entry

    @contextmanager
    def _working(self, name: str, label: str, inputs: Any) -> Iterator[None]:
        """Give a build its workspace. The pieces stay if the same command could finish them."""
        pieces = self.folder / "entries" / f"{name}{PIECES}"
        try:
            with EntryWorkspace(pieces, self.root, label, inputs, self.progress).active():
                yield
        except DataError:
            self._delete("entries", f"{name}{PIECES}")
            raise
        self._delete("entries", f"{name}{PIECES}")

    def _find(self, name: str) -> Entry | None:
        return open_entry(self._entries / name, self.checksum)

    def _has(self, name: str) -> bool:
        return (self._entries / name).exists()

    def _build(self, name: str, label: str, build: Callable[[EntryWriter], None]) -> Entry:
        for leftover in self._entries.glob(f"{name}.*{atomic.PARTIAL}"):
            self._delete("entries", leftover.name)
            with suppress(OSError):  # a build that was killed early has left it empty
                leftover.rmdir()
        with atomic.atomically(self._entries / name) as draft:
            manifest = write_entry(draft, label, build)
        return entry_of(self._entries / name, manifest)

    def list(self) -> list[Listing]:
        """The downloaded sets, copies and entries that distgnn wrote."""
        with self.explaining():
            names = [(kind, name) for kind in _LISTED_AS for name in (self.folder / kind).names()]
            return [listing for place in names if (listing := self.listing(*place))]

    def listing(self, kind: str, folder: str) -> Listing | None:
        """Describe `kind/folder`, unless distgnn wrote nothing there."""
        if not (sizes := own_files(self.folder, kind, folder)):
            return None
        name, label = _LISTED_AS[kind] + folder, label_of(self.folder, kind, folder)
        if doubt := kind == "downloads" and in_doubt(Path(self.address, kind, folder)):
            label = f"{folder}, downloaded by release 0.1.0 or put there by you"
        written = ((self.folder / kind / folder).modified(file) or 0 for file in sizes)
        item = _finished(name)
        return Listing(
            name=name,
            label=label,
            size=sum(sizes.values()),
            kind=kind,
            folder=folder,
            in_doubt=doubt,
            data=usage.data_of(self.folder, item),
            last_use=usage.last_use(self.folder, item) or max(written),
            in_use=usage.in_use(self.folder, item),
        )

    def remove(self, listing: Listing) -> None:
        """Remove the files that distgnn wrote, and their folder unless it holds others.

        Object storage cannot tell for sure that a job is running, so there it never raises `InUse`.
        """
        kind, name = listing.kind, listing.folder
        with self.explaining():
            lock = self._lock_of(listing.name if kind == "downloads" else _finished(name))
            with usage.unless_held(self.root, _finished(listing.name)) as free, suppress(Timeout):
                if free:
                    with FileLock(lock, timeout=0):
                        self._remove(listing, lock)
                    return
        raise InUse(f"A running job uses {listing.name}. Try again once it has ended.")

    def _remove(self, listing: Listing, lock: Path) -> None:
        kind, name = listing.kind, listing.folder
        if not self._delete(kind, name):
            lock.unlink()  # or the user's files would pass for a damaged entry
        if kind == "downloads":
            self.folder.remove(f"{kind}/{EARLIER_LOCK.format(name)}")
        if is_remote(self.address):  # on a file system, a job may be waiting to lock the mark
            self.folder.remove(usage.mark_of(listing.name))

    def _delete(self, kind: str, name: str) -> bool:
        """Delete distgnn's files in a folder, and return whether the folder is gone."""
        folder, files = self.folder / kind / name, own_files(self.folder, kind, name)
        # The proof goes last, so that an interrupted removal can be repeated.
        for file in sorted(files, key=lambda file: file.endswith((MANIFEST, RECEIPT, "lock"))):
            folder.remove(file)
        if gone := bool(files) and not folder.sizes():
            self.folder.remove(f"{kind}/{name}")
        return gone

    def _lock_of(self, name: str) -> Path:
        (self.root / "locks").mkdir(parents=True, exist_ok=True)
        return self.root / "locks" / name

    def explaining(self) -> AbstractContextManager[None]:
        return explaining("cache_dir", self.address)


def _name_of(stage: str, key: Sequence[Any]) -> str:
    return f"{stage}-{key_of(_KEYS_VERSION, *key)}"


def _finished(name: str) -> str:
    """The name of the item that a draft will become."""
    return name.partition(".")[0]
