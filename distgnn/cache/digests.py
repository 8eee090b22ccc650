"""Hashes of file contents, remembered for as long as the file is untouched."""

import hashlib
import json
import time
from contextlib import suppress
from pathlib import Path
from typing import Any

from distgnn.storage.atomic import write_json

_SECOND = 10**9
_WORTH_WAITING_BYTES = 1 << 26


def key_of(*parts: Any) -> str:
    """A short key for values that JSON can hold."""
    return hashlib.sha256(json.dumps(parts, sort_keys=True).encode()).hexdigest()[:16]


def file_digest(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def remembered_digest(path: Path, memo: Path) -> str:
    """`file_digest`, cached in a memo file that may be missing, stale or damaged."""
    status = path.stat()
    # Unlike the modification time, the change time cannot be set back.
    stamp = [status.st_size, status.st_mtime_ns, status.st_ctime_ns, status.st_ino]
    with suppress(OSError, ValueError, TypeError):
        known_stamp, digest = json.loads(memo.read_bytes())
        if known_stamp == stamp:
            return str(digest)
    # A write within the same tick of the file system's clock would leave the stamp as it is.
    tick = 2 * _SECOND if status.st_ctime_ns % _SECOND == 0 else _SECOND // 20
    wait = status.st_ctime_ns + tick - time.time_ns()
    if 0 < wait <= tick and status.st_size >= _WORTH_WAITING_BYTES:
        time.sleep(wait / _SECOND)
        wait = 0
    digest = file_digest(path)
    if wait <= 0:
        with suppress(OSError):  # a read-only cache still works, only slower
            write_json(memo, [stamp, digest])
    return digest
