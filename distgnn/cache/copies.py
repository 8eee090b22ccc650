"""Local copies of data that lies in object storage, for the readers to parse."""

import json
from contextlib import suppress
from pathlib import Path

from filelock import FileLock

from distgnn.cache.digests import key_of
from distgnn.errors import DataError
from distgnn.progress import Progress
from distgnn.storage import atomic
from distgnn.storage.address import S3
from distgnn.storage.folder import explaining
from distgnn.storage.s3 import S3Folder, Stamp


def listing(key: str, address: str) -> dict[str, Stamp]:
    """The files under an address, by name. If it is a file itself, that has the empty name."""
    with explaining(key, address):
        stamp = S3Folder(address).stamp("")
        files = {"": stamp} if stamp else S3Folder(address).files()
    if not files:
        raise DataError(f"{key}: there is nothing at {address}. Check the bucket and the name.")
    # An object's name may be any text, and must not lead out of the copy.
    return {name: files[name] for name in sorted(files) if _is_safe(name)}


def _is_safe(name: str) -> bool:
    return not name or not {"", ".", ".."} & set(name.split("/"))


def local_copy(key: str, address: str, copies: Path, progress: Progress) -> Path:
    """Fetch the files that are new or have changed, and drop those that are gone."""
    files, home = listing(key, address), copies / f"data-{key_of(address)}"
    copy, memo = home / "files" / address.removeprefix(S3).rpartition("/")[2], home / "stamps.json"
    with explaining(key, address):
        home.mkdir(parents=True, exist_ok=True)
        with FileLock(home / "lock"):
            known = {}
            with suppress(OSError, ValueError):
                known = json.loads(memo.read_bytes())
            current = {copy / name for name in files if known.get(name) == list(files[name])}
            for path in list((home / "files").rglob("*")):
                if path.is_file() and path not in current:
                    path.unlink()
            if due := [name for name in files if not (copy / name).is_file()]:
                total = sum(files[name].size for name in due)
                with progress.stage(f"Copying {address}", total) as advance:
                    for name in due:
                        (copy / name).parent.mkdir(parents=True, exist_ok=True)
                        with atomic.atomically(copy / name) as draft:
                            S3Folder(address).download(name, draft)
                        advance(files[name].size)
                atomic.write_json(memo, files)
    return copy
