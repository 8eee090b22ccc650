"""The interface to storage for the cache and run folders. Every failure is an OSError."""

import errno
import platform
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager
from pathlib import Path
from threading import Event
from typing import Protocol

from distgnn.errors import StorageError
from distgnn.progress import Progress
from distgnn.storage.address import is_remote
from distgnn.storage.local import LocalFolder
from distgnn.storage.s3 import S3Folder


class Folder(Protocol):
    """A folder, which need not exist yet. Names may have slashes, and writes are atomic."""

    @property
    def address(self) -> str: ...

    def __truediv__(self, name: str) -> "Folder": ...

    def names(self) -> list[str]:
        """The files and folders directly inside."""

    def sizes(self) -> dict[str, int]:
        """The bytes that each file takes, at any depth."""

    def has(self, name: str) -> bool: ...

    def modified(self, name: str) -> float | None:
        """When a file was last written, in seconds since 1970, or None if there is none."""

    def read(self, name: str) -> bytes | None:
        """A file's content, or None if there is no such file."""

    def write(self, name: str, content: bytes) -> None: ...

    def reading(self, name: str) -> AbstractContextManager[Path]:
        """The file on a local disk. If there is no such file, nothing is at that path."""

    def writing(self, name: str) -> AbstractContextManager[Path]:
        """Yield a temporary local path, whose content then becomes the file."""

    def remove(self, name: str) -> None:
        """Remove a file or a folder, if it is there."""

    def claimed(self, lost: Event, progress: Progress) -> AbstractContextManager[bool]:
        """Try to lock the folder, and yield whether that worked. `lost` is set if it is taken."""


def open_folder(address: str) -> Folder:
    return S3Folder(address) if is_remote(address) else LocalFolder(Path(address))


@contextmanager
def explaining(key: str, address: str) -> Iterator[None]:
    """Turn a failure of the storage that the job's `key` names into a message."""
    try:
        yield
    except OSError as error:
        full = error.errno in (errno.ENOSPC, errno.EDQUOT)
        if not is_remote(address):
            advice = f"{'Make room there' if full else 'Check the path'}, or set {key} to another."
        elif error.errno:  # the object store's own errors have no number
            advice = (
                f"Its files pass through the disk of {platform.node()}: make room there, or "
                "point XDG_CACHE_HOME and TMPDIR elsewhere."
            )
        else:
            advice = (
                "Check that the bucket exists and has room, and that each host has its AWS keys, "
                "region and endpoint."
            )
        reason = " ".join(str(error.strerror or error).split()).rstrip(".")
        raise StorageError(f"Cannot use {key} {address}: {reason}. {advice}") from error
