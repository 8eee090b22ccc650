"""A cache in object storage. Entries are built on a local disk, and then uploaded.

`entries/<name>/<digest>/` holds the arrays, and `entries/<name>/entry.json`, written last, names
the digest. So two hosts that build an entry at once cannot mix their files, and need no lock.
"""

import json
from collections.abc import Callable
from contextlib import suppress
from fnmatch import fnmatch
from pathlib import Path
from typing import Any

from distgnn.cache.digests import key_of
from distgnn.cache.entry import FORMAT, MANIFEST, Entry, EntryWriter
from distgnn.cache.remote_entry import RemoteEntry, copy_of, layout_of
from distgnn.cache.store import ENTRY_NAMES, Cache, Listing, default_cache_dir
from distgnn.progress import Progress
from distgnn.storage import atomic
from distgnn.storage.address import is_remote
from distgnn.storage.s3 import S3Folder


def open_cache(address: str, progress: Progress | None = None) -> Cache:
    return RemoteCache(address, progress) if is_remote(address) else Cache(Path(address), progress)


class RemoteCache(Cache):
    def __init__(self, address: str, progress: Progress | None = None) -> None:
        super().__init__(Path(default_cache_dir()).expanduser(), progress)
        self.address, self.folder = address, S3Folder(address)

    def _find(self, name: str) -> Entry | None:
        folder = self.folder / "entries" / name
        with suppress(ValueError, KeyError, TypeError):
            manifest = json.loads(folder.read(MANIFEST) or b"")
            entry = self._entry(name, manifest)
            sizes = {file: stamp.size for file, stamp in (folder / entry.digest).files().items()}
            expected = {f"{array}.npy": layout["size"] for array, layout in entry.layouts.items()}
            if manifest["format"] == FORMAT and sizes == expected:
                return entry
        return None

    def _has(self, name: str) -> bool:
        return self.folder.has(f"entries/{name}/{MANIFEST}")

    def _build(self, name: str, label: str, build: Callable[[EntryWriter], None]) -> Entry:
        folder, draft = self.folder / "entries" / name, self.copies / f"{name}{atomic.PARTIAL}"
        atomic.remove(draft)
        try:
            draft.mkdir(parents=True)
            writer = EntryWriter(draft)
            build(writer)
            manifest, arrays = writer.finish(label), sorted(draft.glob("*.npy"))
            manifest["layouts"] = {path.stem: layout_of(path) for path in arrays}
            entry = self._entry(name, manifest)
            for path in arrays:
                folder.upload(f"{entry.digest}/{path.name}", path)
            folder.write(MANIFEST, json.dumps(manifest).encode())
            with suppress(OSError):  # if this host has a copy already, that one stays
                draft.rename(copy_of(name, entry.digest))
        finally:
            atomic.remove(draft)
        return entry

    def _entry(self, name: str, manifest: dict[str, Any]) -> RemoteEntry:
        digest = key_of(manifest["sha256"])
        return RemoteEntry(name, digest, manifest["info"], self.address, manifest["layouts"])

    def list(self) -> list[Listing]:
        entries, listings = self.folder / "entries", []
        with self.explaining():
            for name in entries.names():
                stamps, label = (entries / name).files().values(), "unfinished or damaged"
                with suppress(ValueError, KeyError, TypeError):
                    label = json.loads((entries / name).read(MANIFEST) or b"")["label"]
                if fnmatch(name, ENTRY_NAMES) and stamps:
                    size = sum(stamp.size for stamp in stamps)
                    listings.append(Listing(name, label, size, (entries / name).address))
        return listings

    def remove(self, listing: Listing) -> None:
        with self.explaining():
            self.folder.remove(f"entries/{listing.name}/{MANIFEST}")
            self.folder.remove(f"entries/{listing.name}")
