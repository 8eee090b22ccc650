"""Fetch a known set once. Its folder appears whole and checked, or not at all."""

import hashlib
import http.client
import os
import shutil
import urllib.request
import zipfile
import zlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager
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
    folder = downloads / name
    try:
        if not _is_filled(folder):
            downloads.mkdir(parents=True, exist_ok=True)
            with _only_downloader(name, downloads, progress):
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


@contextmanager
def _only_downloader(name: str, downloads: Path, progress: Progress) -> Iterator[None]:
    lock = FileLock(downloads / f".{name}.lock")
    try:
        lock.acquire(timeout=0)
    except Timeout:
        progress.note(f"Waiting for another run that is downloading {name}.")
        lock.acquire()
    try:
        yield
    finally:
        lock.release()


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
                found = _get_archive(name, part, scratch, progress)
                found.rename(whole / PurePosixPath(part.url).stem)
            whole.rename(folder)
        else:
            _get_pinned(name, known, scratch, progress).rename(folder)
    finally:
        shutil.rmtree(scratch, ignore_errors=True)


def _get_pinned(name: str, known: PinnedFiles, scratch: Path, progress: Progress) -> Path:
    with progress.stage(f"Downloading {name}", known.total_bytes) as advance:
        for published, expected in known.sha256.items():
            url, path = _address(name, published), scratch / PurePosixPath(published).name
            with _open(url) as response:
                _save(url, response, path, advance)
            if hashlib.sha256(path.read_bytes()).hexdigest() != expected:
                raise _failure(url, "its SHA-256 is not that of the published file")
    return scratch


def _get_archive(name: str, known: Archive, scratch: Path, progress: Progress) -> Path:
    url, path = _address(name, known.url), scratch / "archive.zip"
    into = scratch / "unpacked"
    with (
        _open(url) as response,
        progress.stage(f"Downloading {name}", _announced_bytes(response)) as advance,
    ):
        _save(url, response, path, advance)
    try:
        with zipfile.ZipFile(path) as archive:
            _unpack(name, url, archive, into, progress)
    except (zipfile.BadZipFile, zlib.error, EOFError, RuntimeError, ValueError) as error:
        raise _failure(url, f"the zip file is damaged: {error}") from error
    found = {path.parents[known.sign.count("/")] for path in into.glob(f"**/{known.sign}")}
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


@contextmanager
def _network_errors(url: str) -> Iterator[None]:
    try:
        yield
    except (OSError, http.client.HTTPException, ValueError) as error:
        raise _failure(url, error) from error


def _open(url: str) -> http.client.HTTPResponse:
    with _network_errors(url):
        return urllib.request.urlopen(url, timeout=TIMEOUT_SECONDS)


def _announced_bytes(response: http.client.HTTPResponse) -> int | None:
    length = response.headers.get("Content-Length", "").strip()
    return int(length) if length.isdecimal() else None


def _save(
    url: str, response: http.client.HTTPResponse, path: Path, advance: Callable[[int], None]
) -> None:
    with path.open("wb") as file:
        while True:
            with _network_errors(url):
                chunk = response.read(_CHUNK_BYTES)
            if not chunk:
                break
            file.write(chunk)
            advance(len(chunk))
    received, announced = path.stat().st_size, _announced_bytes(response)
    if announced is not None and received != announced:
        raise _failure(url, f"the connection ended after {received:,} of {announced:,} bytes")


def _failure(url: str, reason: object) -> DataError:
    return DataError(
        f"Could not download {url} ({reason}). Nothing was kept. Try again, set {MIRROR_VARIABLE} "
        "to a working mirror, or fetch the set yourself and set data.path to its folder."
    )
