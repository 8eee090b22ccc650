"""A lock in object storage, which has none of its own.

Each contender writes a claim and then lists the claims. Of two, at least one sees the other, and
withdraws. The holder keeps rewriting its claim; one that stays unchanged for long belongs to
a dead process. No two clocks are compared.
"""

import random
import time
import uuid
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from threading import Event, Thread
from typing import TYPE_CHECKING

from distgnn.errors import StorageError
from distgnn.progress import Progress

if TYPE_CHECKING:
    from distgnn.storage.s3 import S3Folder

RENEW_SECONDS = 3.0
EXPIRY_SECONDS = 30.0


@contextmanager
def leased(claims: "S3Folder", lost: Event, progress: Progress) -> Iterator[bool]:
    """Hold the lease meanwhile, or yield False if another process has it."""
    mine, folder = uuid.uuid4().hex, claims.address.rpartition("/")[0]
    if claims.sizes():
        progress.note(
            f"Another process holds {folder}, or was killed while it did. Waiting up to "
            f"{EXPIRY_SECONDS:.0f} s to see which."
        )
    if not _acquire(claims, mine):
        yield False
        return
    done, taken = Event(), Event()

    def renew() -> None:
        while not done.wait(RENEW_SECONDS):
            with suppress(OSError):  # an outage is for the run's own writes to report
                if not claims.has(mine):
                    taken.set()
                    lost.set()
                    return
                claims.write(mine, uuid.uuid4().bytes)

    renewer = Thread(target=renew, daemon=True)
    renewer.start()
    try:
        yield True
    finally:
        done.set()
        renewer.join()
        with suppress(OSError):
            claims.remove(mine)
        if taken.is_set():
            raise StorageError(
                f"Another process took over {folder} while this one was out of touch. Let that "
                "one finish."
            )


def _acquire(claims: "S3Folder", mine: str) -> bool:
    while True:
        if not all(_lapses(claims, other) for other in claims.sizes()):
            return False
        claims.write(mine, uuid.uuid4().bytes)
        if claims.sizes().keys() == {mine}:
            return True
        claims.remove(mine)
        time.sleep(random.uniform(0, RENEW_SECONDS))


def _lapses(claims: "S3Folder", name: str) -> bool:
    """Watch a claim, and return whether it was withdrawn or expired before any renewal."""
    first, deadline = claims.read(name), time.monotonic() + EXPIRY_SECONDS
    while (now := claims.read(name)) is not None:
        if now != first:
            return False
        if time.monotonic() > deadline:
            claims.remove(name)
        time.sleep(RENEW_SECONDS / 6)
    return True
