"""A text file, compressed or not, as blocks of whole UTF-8 lines."""

import bz2
import codecs
import gzip
import lzma
import zipfile
import zlib
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any, BinaryIO

import pyarrow as pa

from distgnn.errors import DataError

BLOCK_BYTES = 1 << 22
_LONGEST_LINE = 1 << 26
_DAMAGE = (OSError, EOFError, zlib.error, lzma.LZMAError, zipfile.BadZipFile, pa.ArrowException)


def unreadable(path: Path, reason: object) -> DataError:
    if isinstance(reason, PermissionError):
        return DataError(f"{path} cannot be read: permission denied. Give yourself read access.")
    return DataError(f"{path} is truncated or damaged ({reason}). Export or copy it again.")


def utf8_blocks(
    path: Path, notes: list[str], advance: Callable[[int], None] = lambda _: None
) -> Iterator[bytes]:
    """Each block ends in a line feed. `advance` is told of the bytes read from the disk."""
    encoding = None
    for block in _whole_lines(path, advance):
        if b"\0" in block:
            raise _not_text(path)
        if not block.isascii():
            found = _encoding_of(block)
            if found is None or found != (encoding or found):
                raise _not_text(path)
            encoding = found
            if found == "cp1252":
                notes.append(f"{path.name} is not UTF-8, so it was read as Windows-1252.")
                block = block.decode(found).encode()
        yield block


def _encoding_of(block: bytes) -> str | None:
    try:
        block.decode()
    except UnicodeDecodeError:
        # Some valid UTF-8 among the rest means mixed encodings, which either reading would garble.
        mixed = not block.decode(errors="ignore").isascii()
        return None if mixed or "\ufffd" in block.decode("cp1252", "replace") else "cp1252"
    return "utf-8"


def _not_text(path: Path) -> DataError:
    return DataError(
        f"{path} is not text in one of UTF-8, Windows-1252 or UTF-16 with a byte-order mark. "
        "Save it as CSV in UTF-8, or as Parquet."
    )


def _whole_lines(path: Path, advance: Callable[[int], None]) -> Iterator[bytes]:
    rest = b""
    for chunk in _chunks(path, advance):
        text = rest + chunk
        # A final carriage return waits: its line feed may start the next chunk.
        cut = max(text.rfind(b"\n"), text.rfind(b"\r", 0, -1)) + 1
        rest = text[cut:]
        if len(rest) > _LONGEST_LINE:
            raise DataError(f"{path} has a line of over 64 MB, so it is not a table.")
        if cut:
            yield _with_line_feeds(text[:cut])
    if rest:
        yield _with_line_feeds(rest + b"\n")


def _with_line_feeds(block: bytes) -> bytes:
    return block.replace(b"\r\n", b"\n").replace(b"\r", b"\n") if b"\r" in block else block


def _chunks(path: Path, advance: Callable[[int], None]) -> Iterator[bytes]:
    try:
        with path.open("rb") as file, _unpacked(path, file) as stream:
            chunk, done = stream.read(BLOCK_BYTES), 0
            wide = chunk.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE))
            decoder = codecs.getincrementaldecoder("utf-16")()
            chunk = chunk.removeprefix(codecs.BOM_UTF8)
            while chunk:
                advance(file.tell() - done)
                done = file.tell()
                yield decoder.decode(chunk).encode() if wide else chunk
                chunk = stream.read(BLOCK_BYTES)
            decoder.decode(b"", final=True)
    except (*_DAMAGE, UnicodeError) as error:
        raise unreadable(path, error) from error


def _unpacked(path: Path, file: BinaryIO) -> Any:
    """Browsers unpack a file and keep its name, so the content decides."""
    start = file.read(10)
    file.seek(0)
    if start.startswith(b"\x1f\x8b"):
        return gzip.open(file)
    if start.startswith(b"BZh") and start.endswith(b"1AY&SY"):
        return bz2.open(file)
    if start.startswith(b"\xfd7zXZ"):
        return lzma.open(file)
    if start.startswith(b"\x28\xb5\x2f\xfd"):
        return pa.CompressedInputStream(file, "zstd")
    if start.startswith(b"PK\x03\x04"):
        archive = zipfile.ZipFile(file)
        names = [name for name in archive.namelist() if not name.startswith("__MACOSX")]
        if len(names) != 1 or archive.getinfo(names[0]).flag_bits & 1:
            raise DataError(
                f"{path} is a workbook, or an archive of several or of encrypted files. Unpack "
                "it, or save the sheet as CSV."
            )
        return archive.open(names[0])
    return file
