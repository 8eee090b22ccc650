"""Reads a text file, compressed or not, in blocks of whole UTF-8 lines."""

import bz2
import codecs
import gzip
import io
import lzma
import zipfile
import zlib
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any, BinaryIO

import pyarrow as pa

from distgnn.data.checks import damaged
from distgnn.errors import DataError

BLOCK_BYTES = 1 << 22
_LONGEST_LINE = 1 << 26
_DAMAGE = (OSError, EOFError, zlib.error, lzma.LZMAError, zipfile.BadZipFile, pa.ArrowException)


def utf8_blocks(
    path: Path, notes: list[str], advance: Callable[[int], None] = lambda _: None
) -> Iterator[bytes]:
    """Yield blocks that end in a line feed, and call `advance` with the bytes read from disk."""
    has_utf8 = has_cp1252 = False
    for block in _blocks(path, advance):
        if not block.isascii():
            valid = block.decode(errors="ignore").encode()
            has_utf8 |= not valid.isascii()
            if len(valid) < len(block):
                has_cp1252 = True
                notes.append(f"{path.name} is not UTF-8, so it was read as Windows-1252.")
                block = block.decode("cp1252", "replace").encode()
        # Either reading would garble a file that mixes the two encodings.
        if b"\0" in block or (has_cp1252 and (has_utf8 or "\ufffd".encode() in block)):
            raise DataError(
                f"{path} is not text in one of UTF-8, Windows-1252 or UTF-16 with a byte-order "
                "mark. Save it as UTF-8."
            )
        yield block


def _blocks(path: Path, advance: Callable[[int], None]) -> Iterator[bytes]:
    """Bytes that are not valid UTF-8 pass through unchanged."""
    try:
        with path.open("rb") as file, io.BufferedReader(_decompressed(path, file)) as stream:
            wide = stream.peek(2).startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE))
            codec = ("utf-16", "strict") if wide else ("utf-8-sig", "surrogateescape")
            text, done = io.TextIOWrapper(stream, *codec), 0
            while block := text.read(BLOCK_BYTES):
                block += text.readline(_LONGEST_LINE)
                if len(block) >= BLOCK_BYTES + _LONGEST_LINE:
                    raise DataError(f"{path} has a line of over 64 MB, so it is not a table.")
                advance(file.tell() - done)
                done = file.tell()
                block += "" if block.endswith("\n") else "\n"
                yield block.encode(errors="surrogateescape")
    except (*_DAMAGE, UnicodeError) as error:
        raise damaged(path, error) from error


def _decompressed(path: Path, file: BinaryIO) -> Any:
    """Open by the magic number, since browsers unpack a file and keep its name."""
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
