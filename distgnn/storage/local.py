"""A folder on a file system, which hosts may share."""

import stat
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from threading import Event

from filelock import FileLock, Timeout

from distgnn.progress import Progress
from distgnn.storage import atomic


@dataclass(frozen=True)
class LocalFolder:
    path: Path

    @property
    def address(self) -> str:
        return str(self.path)

    def __truediv__(self, name: str) -> "LocalFolder":
        return LocalFolder(self.path / name)

    def names(self) -> list[str]:
        return sorted(path.name for path in self.path.glob("*"))

    def sizes(self) -> dict[str, int]:
        found = {}
        for path in self.path.rglob("*"):
            with suppress(FileNotFoundError):  # renamed or removed by a running job
                if not stat.S_ISDIR((status := path.lstat()).st_mode):
                    # Copies of remote arrays are sparse files.
                    size = min(status.st_size, 512 * status.st_blocks)
                    found[str(path.relative_to(self.path))] = size
        return found

    def has(self, name: str) -> bool:
        return (self.path / name).exists()

    def modified(self, name: str) -> float | None:
        try:
            return (self.path / name).lstat().st_mtime
        except FileNotFoundError:
            return None

    def read(self, name: str) -> bytes | None:
        try:
            return (self.path / name).read_bytes()
        except FileNotFoundError:
            return None

    def write(self, name: str, content: bytes) -> None:
        with self.writing(name) as draft:
            draft.write_bytes(content)

    @contextmanager
    def reading(self, name: str) -> Iterator[Path]:
        yield self.path / name

    @contextmanager
    def writing(self, name: str) -> Iterator[Path]:
        (self.path / name).parent.mkdir(parents=True, exist_ok=True)
        with atomic.atomically(self.path / name) as draft:
            yield draft

    def remove(self, name: str) -> None:
        atomic.remove(self.path / name)

    @contextmanager
    def claimed(self, lost: Event, progress: Progress) -> Iterator[bool]:
        self.path.mkdir(parents=True, exist_ok=True)
        lock = FileLock(self.path / ".lock", timeout=0)
        try:
            lock.acquire()
        except Timeout:
            yield False
            return
        try:
            yield True
        finally:
            lock.release()
