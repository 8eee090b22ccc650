"""Downloads a known set, and checks it against its receipt whenever it is used."""

import os
import re
import shutil
import ssl
import uuid
import zipfile
import zlib
from collections.abc import Callable, Iterable
from contextlib import ExitStack, suppress
from pathlib import Path, PurePosixPath

from filelock import FileLock, Timeout

from distgnn.cache.digests import file_sha256
from distgnn.data.known import DOWNLOADS, OGB, Archive, PinnedFiles
from distgnn.errors import DataError
from distgnn.progress import Progress
from distgnn.storage import atomic
from distgnn.storage.checksum import dump_checked, file_checksum, load_checked
from distgnn.storage.folder import Folder
from distgnn.storage.local import LocalFolder

MIRROR_VARIABLE = "DISTGNN_DATA_MIRROR"
TIMEOUT_SECONDS = 60.0
RECEIPT = ".distgnn.json"
EARLIER_LOCK = ".{}.lock"
"""Release 0.1.0 wrote no receipt, but left this file whether its download succeeded or failed."""
_CHUNK_BYTES = 1 << 18


def fetch(name: str, downloads: Path, progress: Progress) -> None:
    """Bring the known set `name` into `downloads`, unless it is there and undamaged."""
    folder, lock = downloads / name, FileLock(downloads.with_name("locks") / f"download-{name}")
    try:
        if _problem(name, folder) is None:
            return
        downloads.mkdir(parents=True, exist_ok=True)
        try:
            held = lock.acquire(timeout=0)
        except Timeout:
            progress.note(f"Waiting for another run that is downloading {name}.")
            held = lock.acquire()
        with held:
            if (problem := _problem(name, folder)) is None:
                return
            if problem:
                progress.note(f"{problem}Downloading {name} again.")
            try:
                _download(name, folder, progress)
            except DataError as error:
                raise DataError(f"{problem}{error}") from error
    except OSError as error:
        raise DataError(
            f"Cannot store {name} in {downloads} ({error}). Free some space, or set cache_dir to "
            "a folder that you can write to."
        ) from error


def downloaded_files(downloads: Folder, name: str) -> dict[str, int]:
    """The size of each file of a set that distgnn downloaded, or that is `in_doubt`."""
    folder = downloads / name
    if name not in DOWNLOADS or not (folder.has(RECEIPT) or in_doubt(Path(folder.address))):
        return {}
    try:
        files = load_checked(folder.read(RECEIPT))["files"]
    except ValueError:
        files = _members(name, folder)
    return {file: size for file, size in folder.sizes().items() if file in (RECEIPT, *files)}


def in_doubt(folder: Path) -> bool:
    """Whether a set is either a download of release 0.1.0, or a user's copy after a failed one."""
    return folder.with_name(EARLIER_LOCK.format(folder.name)).exists() and not folder.is_symlink()


def _members(name: str, folder: Folder) -> list[str]:
    """The files in a folder that are named as the publisher names the set's."""
    known = DOWNLOADS[name]
    if isinstance(known, PinnedFiles):
        patterns = [re.escape(PurePosixPath(url).name) for url in known.sha256]
    else:
        patterns = [part.members for part in (known if isinstance(known, tuple) else [known])]
    return [file for file in folder.sizes() if re.fullmatch("|".join(patterns), file)]


def _problem(name: str, path: Path) -> str | None:
    """Why a set must be downloaded, which is "" if it is absent, or None if it need not be."""
    folder, known = LocalFolder(path), DOWNLOADS[name]
    if folder.has(RECEIPT):
        try:
            return _mismatch(path, load_checked(folder.read(RECEIPT))["files"], file_checksum)
        except ValueError:
            return f"{path / RECEIPT} is damaged. "
    if not (members := _members(name, folder)):
        return None if _members(name, folder / "raw") else ""  # the user's copy, as PyG keeps it
    pins = known.sha256 if isinstance(known, PinnedFiles) else {}
    problem = _mismatch(path, {PurePosixPath(url).name: pins[url] for url in pins}, file_sha256)
    if in_doubt(path):
        with suppress(OSError):  # a read-only cache still works
            if not problem:
                _write_receipt(path, members)
    elif problem:
        raise DataError(
            f"{problem}It is not distgnn's download, so it stays. Move {path} away or, to train "
            "on it as it is, set data.path to it."
        )
    return problem


def _mismatch(folder: Path, expected: dict[str, str], hash_of: Callable[[Path], str]) -> str | None:
    for file, value in expected.items():
        if not (folder / file).is_file() or hash_of(folder / file) != value:
            return f"{folder / file} is missing, or is not the published file. "
    return None


def _write_receipt(folder: Path, files: Iterable[str]) -> None:
    checksums = {file: file_checksum(folder / file) for file in sorted(files)}
    LocalFolder(folder).write(RECEIPT, dump_checked({"format": 1, "files": checksums}))


def _download(name: str, folder: Path, progress: Progress) -> None:
    # The name is fixed, so that the next attempt clears what a killed one left.
    scratch = folder.with_name(f".{name}.partial")
    shutil.rmtree(scratch, ignore_errors=True)
    scratch.mkdir()
    try:
        known = DOWNLOADS[name]
        if isinstance(known, Archive):
            whole = _get_archive(name, known, scratch, progress)
        elif isinstance(known, tuple):
            whole = scratch / "parts"
            whole.mkdir()
            for part in known:
                _get_archive(name, part, scratch, progress).rename(whole / Path(part.url).stem)
        else:
            whole = _get_pinned(name, known, scratch, progress)
        _write_receipt(whole, LocalFolder(whole).sizes())
        if in_doubt(folder) and folder.exists():
            kept = folder.rename(folder.with_name(f"{name}-kept-{uuid.uuid4().hex[:8]}"))
            progress.note(f"What was in {folder} may be yours, so it is kept as {kept.name}.")
        folder.with_name(EARLIER_LOCK.format(name)).unlink(missing_ok=True)
        atomic.publish(whole, folder)
    finally:
        shutil.rmtree(scratch, ignore_errors=True)


def _get_pinned(name: str, known: PinnedFiles, scratch: Path, progress: Progress) -> Path:
    with progress.stage(f"Downloading {name}", known.total_bytes) as advance:
        for published, expected in known.sha256.items():
            url, path = _address(name, published), scratch / PurePosixPath(published).name
            _get(url, published, path)
            if file_sha256(path) != expected:
                raise _failure(url, "its SHA-256 is not that of the published file")
            advance(path.stat().st_size)
    return scratch


def _get_archive(name: str, known: Archive, scratch: Path, progress: Progress) -> Path:
    url, path, into = _address(name, known.url), scratch / "archive.zip", scratch / "unpacked"
    with _ProgressBar(f"Downloading {name}", progress) as bar:
        _get(url, known.url, path, bar)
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


def _get(url: str, published: str, path: Path, bar: _ProgressBar | None = None) -> None:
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
        if isinstance(cause, ssl.SSLCertVerificationError) and published.startswith(OGB):
            raise DataError(
                f"Could not download {url}, since its certificate is not trusted "
                f"({cause.verify_message}). OGB's own loader takes the set from "
                f"{published.replace('https:', 'http:', 1)}, where nothing proves who sends it. If "
                "you accept that, fetch it from there, unzip it and set data.path to its folder."
            ) from error
        raise _failure(url, cause) from error


def _failure(url: str, reason: object) -> DataError:
    return DataError(
        f"Could not download {url} ({reason}). Nothing was kept. Try again, set {MIRROR_VARIABLE} "
        "to a working mirror, or fetch the set yourself and set data.path to its folder."
    )
