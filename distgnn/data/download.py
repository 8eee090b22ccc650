"""Downloads a known set once. Its folder appears whole and checked, or not at all."""

import os
import shutil
import zipfile
import zlib
from collections.abc import Callable
from contextlib import ExitStack
from pathlib import Path, PurePosixPath

from filelock import FileLock, Timeout

from distgnn.data.known import DOWNLOADS, Archive, PinnedFiles
from distgnn.errors import DataError
from distgnn.progress import Progress

MIRROR_VARIABLE = "DISTGNN_DATA_MIRROR"
TIMEOUT_SECONDS = 60.0
_CHUNK_BYTES = 1 << 18


def fetch(name: str, downloads: Path, progress: Progress) -> Path:
    """The folder of the known set `name`, downloaded now if it is not there yet."""
    folder, lock = downloads / name, FileLock(downloads / f".{name}.lock")
    try:
        if _is_filled(folder):
            return folder
        downloads.mkdir(parents=True, exist_ok=True)
        try:
            held = lock.acquire(timeout=0)
        except Timeout:
            progress.note(f"Waiting for another run that is downloading {name}.")
            held = lock.acquire()
        with held:
            if not _is_filled(folder):
                _download(name, folder, progress)
    except OSError as error:
        raise DataError(
            f"Cannot store {name} in {downloads} ({error}). Free some space, or set cache_dir to "
            "a folder that you can write to."
        ) from error
    return folder


def _is_filled(folder: Path) -> bool:
    return folder.is_dir() and any(folder.iterdir())


def _download(name: str, folder: Path, progress: Progress) -> None:
    # The name is fixed, so that the next attempt clears what a killed one left.
    scratch = folder.with_name(f".{name}.partial")
    shutil.rmtree(scratch, ignore_errors=True)
    scratch.mkdir()
    try:
        known = DOWNLOADS[name]
        if isinstance(known, Archive):
            _get_archive(name, known, scratch, progress).rename(folder)
        elif isinstance(known, tuple):
            whole = scratch / "parts"
            whole.mkdir()
            for part in known:
                _get_archive(name, part, scratch, progress).rename(whole / Path(part.url).stem)
            whole.rename(folder)
        else:
            _get_pinned(name, known, scratch, progress).rename(folder)
    finally:
        shutil.rmtree(scratch, ignore_errors=True)


def _get_pinned(name: str, known: PinnedFiles, scratch: Path, progress: Progress) -> Path:
    import pooch

    with progress.stage(f"Downloading {name}", known.total_bytes) as advance:
        for published, expected in known.sha256.items():
            url, path = _address(name, published), scratch / PurePosixPath(published).name
            _get(url, path)
            if pooch.file_hash(str(path), "sha256") != expected:
                raise _failure(url, "its SHA-256 is not that of the published file")
            advance(path.stat().st_size)
    return scratch


def _get_archive(name: str, known: Archive, scratch: Path, progress: Progress) -> Path:
    url, path, into = _address(name, known.url), scratch / "archive.zip", scratch / "unpacked"
    with _ProgressBar(f"Downloading {name}", progress) as bar:
        _get(url, path, bar)
    try:
        with zipfile.ZipFile(path) as archive:
            _unpack(name, url, archive, into, progress)
    except (zipfile.BadZipFile, zlib.error, EOFError, RuntimeError, ValueError) as error:
        raise _failure(url, f"the zip file is damaged: {error}") from error
    found = {path.parents[known.marker.count("/")] for path in into.glob(f"**/{known.marker}")}
    if len(found) != 1:
        raise _failure(url, f"the zip file does not hold one {known.format} set")
    return found.pop()


def _unpack(name: str, url: str, archive: zipfile.ZipFile, into: Path, progress: Progress) -> None:
    """Extract every member, which checks its CRC."""
    members = archive.infolist()
    for member in members:
        if not (into / member.filename).resolve().is_relative_to(into.resolve()):
            raise _failure(url, f"its member {member.filename!r} would land outside the folder")
    with progress.stage(f"Unpacking {name}", sum(m.file_size for m in members)) as advance:
        for member in members:
            archive.extract(member, into)
            advance(member.file_size)


def _address(name: str, published: str) -> str:
    mirror = os.environ.get(MIRROR_VARIABLE)
    return f"{mirror.rstrip('/')}/{name}/{PurePosixPath(published).name}" if mirror else published


class _ProgressBar(ExitStack):
    """The tqdm-like bar that pooch expects, shown as a stage once pooch has set `total`."""

    def __init__(self, title: str, progress: Progress) -> None:
        super().__init__()
        self._title, self._progress, self.total, self._done = title, progress, 0, 0
        self._advance: Callable[[int], None] | None = None

    def update(self, count: int) -> None:
        if not self._advance:
            self._advance = self.enter_context(
                self._progress.stage(self._title, self.total or None)
            )
        # pooch counts the last chunk as a full one, and then reports the total again.
        count = min(count, self.total - self._done) if self.total else count
        self._done += count
        self._advance(count)

    def reset(self) -> None:
        pass


def _get(url: str, path: Path, bar: _ProgressBar | None = None) -> None:
    import pooch
    import requests

    try:
        # pooch.retrieve would log to stderr, and leave a file that only its owner can read.
        pooch.HTTPDownloader(bar, _CHUNK_BYTES, timeout=TIMEOUT_SECONDS)(url, path, None)
    except (requests.RequestException, ValueError) as error:
        cause: BaseException = error
        while cause.__context__:  # requests wraps the reason in several long messages
            cause = cause.__context__
        if isinstance(got := getattr(cause, "partial", None), int):  # urllib3's IncompleteRead
            size = got + getattr(cause, "expected", 0)
            raise _failure(url, f"the connection ended after {got:,} of {size:,} bytes") from error
        raise _failure(url, cause) from error


def _failure(url: str, reason: object) -> DataError:
    return DataError(
        f"Could not download {url} ({reason}). Nothing was kept. Try again, set {MIRROR_VARIABLE} "
        "to a working mirror, or fetch the set yourself and set data.path to its folder."
    )
