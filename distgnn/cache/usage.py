"""When each item of a cache was last used, for which data, and whether a job is using it now.

`locks/<name>.used` names the data, and its time is that of the last use. On a file system, every
process of a running job has a shared lock on it, which ends with the process. Object storage has
no locks, so there the job keeps rewriting it.
"""

import fcntl
import os
import time
import weakref
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from threading import Event, Thread
from typing import Any, BinaryIO

from distgnn.storage.address import is_remote
from distgnn.storage.folder import Folder, open_folder

RENEW_SECONDS = 60.0
EXPIRY_SECONDS = 600.0
_HEADER = b"format 1\n"
_held: "weakref.WeakValueDictionary[tuple[str, str], Hold]" = weakref.WeakValueDictionary()


class Hold:
    """Marks an item as in use while this object lives, in each process that it is sent to."""

    def __init__(self, cache: str, name: str) -> None:
        self._key, release = (cache, name), ExitStack()
        weakref.finalize(self, release.close)
        if is_remote(cache):
            release.callback((done := Event()).set)
            Thread(target=_renew, args=(open_folder(cache), name, done), daemon=True).start()
            return
        with suppress(OSError):  # a read-only cache still works, and so does a host without it
            descriptor = os.open(Path(cache, mark_of(name)), os.O_RDONLY | os.O_CREAT, 0o666)
            release.callback(os.close, descriptor)
            release.callback(_touch, descriptor)
            fcntl.flock(descriptor, fcntl.LOCK_SH)

    def __reduce__(self) -> tuple[Any, ...]:
        return _hold, self._key


def use(cache: str, name: str, data: str) -> Hold:
    """Hold an item of the cache at this address, and record that it was used for `data`."""
    if not is_remote(cache):
        with suppress(OSError):
            Path(cache, "locks").mkdir(parents=True, exist_ok=True)
    held = _hold(cache, name)
    _record(open_folder(cache), name, data)
    return held


def _hold(cache: str, name: str) -> Hold:
    """This process's one hold on an item."""
    return _held.get((cache, name)) or _held.setdefault((cache, name), Hold(cache, name))


def mark_of(name: str) -> str:
    return f"locks/{name}.used"


def _record(cache: Folder, name: str, data: str) -> None:
    """Note that an item is being used for `data` or, if that is empty, for the same as before."""
    with suppress(OSError):
        content = _HEADER + os.fsencode(data or data_of(cache, name))
        if is_remote(cache.address):
            cache.write(mark_of(name), content)
        else:  # in place, since the locks are on this very file
            Path(cache.address, mark_of(name)).write_bytes(content)


def data_of(cache: Folder, name: str) -> str:
    content = (cache.read(mark_of(name)) or b"").decode(errors="replace")
    return content.partition("\n")[2]


def last_use(cache: Folder, name: str) -> float | None:
    """In seconds since 1970, or None if no use is on record."""
    return cache.modified(mark_of(name)) if cache.read(mark_of(name)) else None


def in_use(cache: Folder, name: str) -> bool:
    if is_remote(cache.address):
        return time.time() - (last_use(cache, name) or 0) < EXPIRY_SECONDS
    try:
        with Path(cache.address, mark_of(name)).open("r+b") as mark:
            return not _lock(mark)
    except OSError:  # never used, or not this user's to remove
        return False


@contextmanager
def unless_held(root: Path, name: str) -> Iterator[bool]:
    """Yield whether no process holds an item on a file system. If so, none can meanwhile."""
    with (root / mark_of(name)).open("ab") as mark:
        yield _lock(mark)


def _lock(mark: BinaryIO) -> bool:
    try:
        fcntl.flock(mark, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except BlockingIOError:
        return False
    return True


def _renew(cache: Folder, name: str, done: Event) -> None:
    while not done.wait(RENEW_SECONDS):
        _record(cache, name, "")


def _touch(descriptor: int) -> None:
    with suppress(OSError):  # it may be another user's
        os.utime(descriptor)
