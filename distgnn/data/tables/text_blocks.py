"""Reads a text file, compressed or not, in blocks of whole UTF-8 lines."""

import codecs
import io
import os
import zipfile
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import IO

from charset_normalizer import from_bytes
from xopen import xopen

from distgnn.data.checks import damaged
from distgnn.errors import DataError

BLOCK_BYTES = 1 << 22
LONGEST_LINE = 1 << 26

Advance = Callable[[int], None]
"""Is told how many more bytes have been read from the disk."""


def utf8_blocks(path: Path, notes: list[str], advance: Advance = lambda _: None) -> Iterator[bytes]:
    """Yield blocks that end in a line feed, whatever the file's encoding and line ends."""
    line_ends, decoder, rest = io.IncrementalNewlineDecoder(None, translate=True), None, ""
    for raw in _unpacked_blocks(path, advance):
        if not (decoder or raw.isascii()):  # until then, the encodings agree
            decoder = codecs.getincrementaldecoder(_encoding(path, raw, notes))()
        try:
            text = rest + line_ends.decode(
                decoder.decode(raw, not raw) if decoder else raw.decode()
            )
        except UnicodeError:
            raise _not_text(path) from None
        if "\0" in text:
            raise _not_text(path)
        end = text.rfind("\n") + 1
        if len(rest := text[end:]) > LONGEST_LINE:
            raise DataError(f"{path} has a line of over 64 MB, so it is not a table.")
        if end:
            yield text[:end].removeprefix("\ufeff").encode()
    if rest := rest + line_ends.decode("", final=True):
        yield rest.removeprefix("\ufeff").removesuffix("\n").encode() + b"\n"


def _encoding(path: Path, raw: bytes, notes: list[str]) -> str:
    # Ids are no prose, so how the text looks plays no part: only whether its bytes are valid.
    match = from_bytes(
        raw + b"\n" * (len(raw) % 2),  # whole UTF-16 units
        cp_isolation=["utf_8", "utf_16", "cp1252"],
        steps=1,
        chunk_size=1,
        threshold=float("inf"),
        preemptive_behaviour=False,
    ).best()
    # Either reading would garble a file that mixes UTF-8 with Windows-1252.
    if not match or (match.encoding == "cp1252" and not raw.decode(errors="ignore").isascii()):
        raise _not_text(path)
    if match.encoding == "cp1252":
        notes.append(f"{path.name} is not UTF-8, so it was read as Windows-1252.")
    return match.encoding


def _not_text(path: Path) -> DataError:
    return DataError(
        f"{path} is not text in one of UTF-8, Windows-1252 or UTF-16 with a byte-order mark. Save "
        "it as UTF-8."
    )


def _unpacked_blocks(path: Path, advance: Advance) -> Iterator[bytes]:
    """The last block is empty."""
    try:
        # Given no name, xopen goes by the content: browsers unpack a file and keep its name.
        with os.fdopen(os.open(path, os.O_RDONLY), "rb") as file, _unpacked(path, file) as stream:
            done, raw = 0, b"?"
            while raw:
                yield (raw := stream.read(BLOCK_BYTES) + stream.readline(LONGEST_LINE))
                advance(file.tell() - done)
                done = file.tell()
    except DataError:
        raise
    except Exception as error:  # each decompressor has errors of its own
        raise damaged(path, error) from error


def _unpacked(path: Path, file: IO[bytes]) -> IO[bytes]:
    if not zipfile.is_zipfile(path):
        return xopen(file, "rb", threads=0)
    archive = zipfile.ZipFile(file)
    files = [f for f in archive.infolist() if not (f.is_dir() or f.filename.startswith("__MACOSX"))]
    if len(files) != 1 or files[0].flag_bits & 1:
        raise DataError(f"{path} is an archive of several or of encrypted files. Unpack it.")
    return archive.open(files[0])
