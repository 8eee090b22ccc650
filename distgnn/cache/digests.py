"""Cache keys, and the guard that holds a build to the bytes that its key was made of."""

import hashlib
import json
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from distgnn.data.formats.base import Checksums
from distgnn.errors import DataError
from distgnn.storage.checksum import file_checksum


def key_of(*parts: Any) -> str:
    """A short key for values that JSON can hold."""
    return hashlib.sha256(json.dumps(parts, sort_keys=True).encode()).hexdigest()[:16]


def file_sha256(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def checksums_of(files: Iterable[Path]) -> Checksums:
    with _reading():
        return tuple((file, file_checksum(file)) for file in files)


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
