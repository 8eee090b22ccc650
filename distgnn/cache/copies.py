"""Copies of data for the readers to parse: from object storage, and from memory."""

import shutil
import tempfile
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path

from filelock import FileLock

from distgnn.cache.digests import key_of
from distgnn.errors import DataError
from distgnn.progress import Progress
from distgnn.storage import atomic
from distgnn.storage.address import S3
from distgnn.storage.checksum import dump_checked, file_checksum, load_checked
from distgnn.storage.folder import Folder, explaining
from distgnn.storage.local import LocalFolder
from distgnn.storage.s3 import S3Folder

_STAMPS = "stamps.json"


def listing(key: str, address: str) -> dict[str, tuple[int, str]]:
    """The size and stamp of each file under an address. A lone file has the empty name."""
    folder = S3Folder(address)
    with explaining(key, address), ThreadPoolExecutor(8) as pool:
        sizes = folder.sizes() if (size := folder.size("")) is None else {"": size}
        if not sizes:
            raise DataError(f"{key}: there is nothing at {address}. Check the bucket and the name.")
        # An object's name may be any text, and must not lead out of the copy.
        names = sorted(filter(_is_safe, sizes))
        stamps = pool.map(folder.stamp, names)
        return {name: (sizes[name], stamp) for name, stamp in zip(names, stamps, strict=True)}


def _is_safe(name: str) -> bool:
    return not name or not {"", ".", ".."} & set(name.split("/"))


def copy_folder(address: str, copies: Path) -> Path:
    return copies / f"data-{key_of(address)}"


def local_copy(key: str, address: str, copies: Path, progress: Progress) -> Path:
    """Fetch the files that are new, changed or damaged here, and drop those that are gone."""
    files, home = listing(key, address), LocalFolder(copy_folder(address, copies))
    copy = home.path / "files" / address.removeprefix(S3).rpartition("/")[2]

    def record(name: str) -> list[str]:
        return [files[name][1], file_checksum(copy / name)]

    with explaining(key, address):
        home.path.mkdir(parents=True, exist_ok=True)
        with FileLock(home.path / "lock"):
            known = {}
            with suppress(OSError, ValueError):
                known = load_checked(home.read(_STAMPS))["files"]
            here = (name for name in files if name in known and (copy / name).is_file())
            current = {copy / name for name in here if known[name] == record(name)}
            for path in list((home.path / "files").rglob("*")):
                if path.is_file() and path not in current:
                    path.unlink()
            if due := [name for name in files if copy / name not in current]:
                total = sum(files[name][0] for name in due)
                with progress.stage(f"Copying {address}", total) as advance:
                    for name in due:
                        (copy / name).parent.mkdir(parents=True, exist_ok=True)
                        with atomic.atomically(copy / name) as draft:
                            S3Folder(address).download(name, draft)
                        known[name] = record(name)
                        advance(files[name][0])
                home.write(_STAMPS, dump_checked({"format": 2, "files": known}))
    return copy


def keep_copy(cache: Folder, name: str, write: Callable[[Path], object]) -> None:
    """Have the cache hold the file that `write` makes. A sound copy stays, as runs may read it."""
    if not cache.has(name):
        with cache.writing(name) as draft:
            write(draft)
        return
    with tempfile.NamedTemporaryFile(prefix="distgnn-") as fresh, cache.reading(name) as stored:
        write(Path(fresh.name))
        if file_checksum(stored) != file_checksum(Path(fresh.name)):
            with cache.writing(name) as draft:
                shutil.copyfile(fresh.name, draft)
