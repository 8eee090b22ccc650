"""A folder in S3, or in a store that speaks its protocol, through pyarrow."""

import os
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, suppress
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from threading import Event
from typing import Any

from distgnn.progress import Progress
from distgnn.storage.address import S3
from distgnn.storage.lease import leased

_COPY_BYTES = 1 << 23
_QUEUED_BYTES = 8 * _COPY_BYTES


@dataclass(frozen=True)
class S3Folder:
    address: str

    def __truediv__(self, name: str) -> "S3Folder":
        return S3Folder(f"{self.address}/{name}")

    @property
    def _store(self) -> Any:
        variables = (
            ("AWS_ENDPOINT_URL_S3", "AWS_ENDPOINT_URL"),
            ("AWS_REGION", "AWS_DEFAULT_REGION"),
        )
        endpoint, region = (os.environ.get(a) or os.environ.get(b) for a, b in variables)
        return _connect(self._key("").partition("/")[0], endpoint, region)

    def _key(self, name: str) -> str:
        return f"{self.address.removeprefix(S3)}/{name}".rstrip("/")

    def _inside(self, recursive: bool) -> list[Any]:
        from pyarrow.fs import FileSelector

        selector = FileSelector(self._key(""), allow_not_found=True, recursive=recursive)
        return list(self._store.get_file_info(selector))

    def names(self) -> list[str]:
        return sorted(info.base_name for info in self._inside(recursive=False))

    def sizes(self) -> dict[str, int]:
        found, start = self._inside(recursive=True), len(self._key("")) + 1
        return {info.path[start:]: info.size for info in found if info.is_file}

    def size(self, name: str) -> int | None:
        """A file's size, or None if it is not a file."""
        info = self._store.get_file_info(self._key(name))
        return info.size if info.is_file else None

    def stamp(self, name: str) -> str:
        """What tells one version of a file from another. Its time alone has whole seconds."""
        with self.open(name) as file:
            headers = file.metadata()
            return repr([file.size(), headers.get("Last-Modified"), headers.get("ETag")])

    def has(self, name: str) -> bool:
        return bool(self._store.get_file_info(self._key(name)).type.name != "NotFound")

    def modified(self, name: str) -> float | None:
        written = self._store.get_file_info(self._key(name)).mtime
        return written.timestamp() if written else None

    def open(self, name: str) -> Any:
        """Open a file for reading. Several threads may call its `read_at` at once."""
        return self._store.open_input_file(self._key(name))

    def read(self, name: str) -> bytes | None:
        # The size is asked for first, so a file that is replaced meanwhile would come out cut.
        for _ in range(5):
            try:
                with self.open(name) as file:
                    content = bytes(file.read())
            except FileNotFoundError:
                return None
            if self.size(name) in (None, len(content)):
                break
        return content

    def write(self, name: str, content: bytes) -> None:
        with self._store.open_output_stream(self._key(name), compression=None) as stream:
            stream.write(content)

    def download(self, name: str, path: Path) -> None:
        with self.open(name) as source, path.open("wb") as target:
            shutil.copyfileobj(source, target, _COPY_BYTES)

    def upload(self, name: str, path: Path) -> None:
        with path.open("rb") as source:
            stream = self._store.open_output_stream(self._key(name), compression=None)
            try:
                while stream.write(source.read(_COPY_BYTES)):
                    # pyarrow queues parts in memory without limit, and `flush` waits for them.
                    if stream.tell() % _QUEUED_BYTES == 0:
                        stream.flush()
            except BaseException:
                with suppress(OSError):  # pyarrow cannot abandon an upload: it commits the part
                    stream.close()
                    self.remove(name)
                raise
            stream.close()

    @contextmanager
    def reading(self, name: str) -> Iterator[Path]:
        with _scratch_file() as path:
            with suppress(FileNotFoundError):
                self.download(name, path)
            yield path

    @contextmanager
    def writing(self, name: str) -> Iterator[Path]:
        with _scratch_file() as path:
            yield path
            self.upload(name, path)

    def remove(self, name: str) -> None:
        with suppress(FileNotFoundError):
            if self.size(name) is not None:
                self._store.delete_file(self._key(name))
            elif self.has(name):
                self._store.delete_dir(self._key(name))

    def claimed(self, lost: Event, progress: Progress) -> AbstractContextManager[bool]:
        return leased(self / ".lock", lost, progress)


@cache
def _connect(bucket: str, endpoint: str | None, region: str | None) -> Any:
    """Keys come from wherever the AWS SDK looks: the environment, a profile or the host's role."""
    from pyarrow import fs  # slow to import, and most runs never get here

    if not endpoint:  # the environment names the user's usual region, which may not be the bucket's
        try:
            region = fs.resolve_s3_region(bucket)
        except OSError:  # as in China, GovCloud, or a network that reaches one region only
            if not region:
                raise
    return fs.S3FileSystem(
        region=region or "us-east-1",
        endpoint_override=endpoint,
        connect_timeout=10,
        request_timeout=60,
        retry_strategy=fs.AwsStandardS3RetryStrategy(max_attempts=5),
    )


@contextmanager
def _scratch_file() -> Iterator[Path]:
    with tempfile.TemporaryDirectory(prefix="distgnn-") as folder:
        yield Path(folder) / "file"
