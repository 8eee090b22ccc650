"""Cache keys, and the guard that holds a build to the bytes that its key was made of."""

import hashlib
import json
import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from distgnn.data.formats.base import Checksums
from distgnn.errors import DataError
from distgnn.storage.checksum import dump_checked, file_checksum, load_checked
from distgnn.storage.folder import Folder

Checksum = Callable[[Path], str]
# A file system's clock may be this coarse, so a newer file could change again and not show it.
_SETTLED_SECONDS = 3
_WORTH_REMEMBERING = 1 << 24


def key_of(*parts: Any) -> str:
    """A short key for values that JSON can hold."""
    return hashlib.sha256(json.dumps(parts, sort_keys=True).encode()).hexdigest()[:16]


def file_sha256(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def checksums_of(files: Iterable[Path], checksum: Checksum = file_checksum) -> Checksums:
    with _reading():
        return tuple((file, checksum(file)) for file in files)


def remembered_checksum(memos: Folder, file: Path) -> str:
    """A file's checksum, which is not computed again until the file has been written to."""
    status = file.stat()
    if status.st_size < _WORTH_REMEMBERING or time.time() - status.st_ctime < _SETTLED_SECONDS:
        return file_checksum(file)
    memo, stamp = key_of(str(file)), [status.st_ino, status.st_ctime_ns, status.st_size]
    with suppress(OSError, ValueError):
        if (known := load_checked(memos.read(memo)))["stamp"] == stamp:
            return str(known["found"])
    found = file_checksum(file)
    with suppress(OSError):  # a read-only cache still works, only slower
        memos.write(memo, dump_checked({"format": 1, "stamp": stamp, "found": found}))
    return found


@contextmanager
def unchanged(checksums: Checksums) -> Iterator[None]:
    """Fail unless the files have these checksums for as long as the block reads them."""
    before = [stamp_of(file) for file, _ in checksums]

    def check() -> None:
        for (file, expected), stamp in zip(checksums, before, strict=True):
            if checksums_of([file])[0][1] != expected or stamp_of(file) != stamp:
                raise DataError(
                    f"{file} changed while it was being read. Run the command again once nothing "
                    "is writing to it."
                )

    try:
        yield
    except DataError:  # a half-written file looks malformed, and that message would mislead
        check()
        raise
    check()


def stamp_of(file: Path) -> list[tuple[int, int]]:
    """What shows that a file, or a link on its path, was changed and then put back."""
    with _reading():
        links = [path.lstat() for path in (file, *file.parents) if path.is_symlink()]
        # Unlike the modification time, the change time cannot be set back.
        return [(status.st_ino, status.st_ctime_ns) for status in (file.stat(), *links)]


@contextmanager
def _reading() -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise DataError(f"Cannot read {error.filename}: {error.strerror}.") from error
