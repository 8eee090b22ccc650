"""Reads a Parquet file in bounded memory, or cuts it into stretches that any host can decode."""

import io
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
from pyarrow.parquet import FileMetaData, ParquetFile

from distgnn import pieces
from distgnn.data.checks import damaged
from distgnn.data.tables.rows import BATCH_ROWS, Rows, Unparsed, as_large_string
from distgnn.data.tables.text_blocks import Advance

Columns = Mapping[str, str]
"""The names to give, each with the one that the file stores."""

_VALUE_BYTES, _BUFFER_BYTES = 8, 1 << 16
# Old writers left a header out of a chunk's size, so Arrow may read this far beyond it.
_PADDING = 100


def read(path: Path, columns: Columns, advance: Advance) -> Iterator[Rows]:
    with _opened(path) as file:
        row_bytes = path.stat().st_size / max(1, file.metadata.num_rows)
        for rows in _decoded(path, file, columns, range(file.num_row_groups), 1):
            advance(int(row_bytes * len(rows)))
            yield rows


def unparsed(path: Path, columns: Columns, advance: Advance) -> Iterator[Unparsed]:
    """Each row group as its bytes. One that is too large for a piece is decoded here."""
    with _opened(path) as file, path.open("rb") as raw:
        footer, first = file.metadata, 1
        row_bytes = path.stat().st_size / max(1, footer.num_rows)
        for group in range(footer.num_row_groups):
            count, chunks = footer.row_group(group).num_rows, _chunks(footer, group, columns)
            if _decoded_bytes(chunks) > pieces.MOST_HELD_BYTES:
                for rows in _decoded(path, file, columns, [group], first):
                    advance(int(row_bytes * len(rows)))
                    yield Unparsed(len(rows), partial(replace, rows))
            elif count:
                held = dict(_stored(raw, chunk) for chunk in chunks)
                advance(int(row_bytes * count))
                yield Unparsed(count, partial(_parse, path, footer, held, columns, group, first))
            first += count


def _parse(
    path: Path, footer: FileMetaData, held: dict[int, bytes], columns: Columns, group: int, row: int
) -> Rows:
    with _opened(path, _Excerpts(held), footer) as file:
        return Rows.joined(list(_decoded(path, file, columns, [group], row)))


@contextmanager
def _opened(path: Path, source: Any = None, footer: FileMetaData = None) -> Iterator[ParquetFile]:
    # By default, Arrow holds all that it has read of a file.
    options = {"metadata": footer, "pre_buffer": False, "buffer_size": _BUFFER_BYTES}
    try:
        with ParquetFile(source or path, **options) as file:
            yield file
    except (OSError, KeyError, ValueError, pa.ArrowException) as error:
        raise damaged(path, error) from error


def _decoded(
    path: Path, file: ParquetFile, columns: Columns, groups: Sequence[int], first: int
) -> Iterator[Rows]:
    """The rows of these groups, numbered from `first`. The wider they are, the fewer at a time."""
    footer, stored = file.metadata, list(columns.values())
    if not (groups := [group for group in groups if footer.row_group(group).num_rows]):
        return
    size = _decoded_bytes(_chunks(footer, groups[0], columns))
    fitting = footer.row_group(groups[0]).num_rows * pieces.MOST_HELD_BYTES // max(1, size)
    for batch in file.iter_batches(min(1 + fitting, BATCH_ROWS), groups, stored, use_threads=False):
        table = pa.table([as_large_string(batch[name]) for name in stored], list(columns))
        yield Rows.of(table, f"{path}, row", np.arange(first, first + len(table)))
        first += len(table)


def _chunks(footer: FileMetaData, group: int, columns: Columns) -> list[Any]:
    """What a row group stores of these columns. A nested one is stored as "name.part"."""
    names, row_group = set(columns.values()), footer.row_group(group)
    nested = tuple(f"{name}." for name in names)
    chunks = map(row_group.column, range(row_group.num_columns))
    return [c for c in chunks if c.path_in_schema in names or c.path_in_schema.startswith(nested)]


def _decoded_bytes(chunks: Sequence[Any]) -> int:
    return sum(
        max(_VALUE_BYTES * c.num_values, c.total_uncompressed_size, c.total_compressed_size)
        for c in chunks
    )


def _stored(file: io.BufferedReader, chunk: Any) -> tuple[int, bytes]:
    """A chunk's offset, and its bytes."""
    offsets = chunk.dictionary_page_offset, chunk.data_page_offset
    start = file.seek(min(filter(None, offsets), default=0))
    return start, file.read(chunk.total_compressed_size + _PADDING)


class _Excerpts(io.RawIOBase):
    """Stands for a file, of which only the bytes from some offsets on are at hand."""

    def __init__(self, held: dict[int, bytes]) -> None:
        self._held, self._at = held, 0

    def readable(self) -> bool:
        return True

    def tell(self) -> int:
        return self._at

    def seek(self, offset: int, whence: int = io.SEEK_SET) -> int:
        end = max(start + len(content) for start, content in self._held.items())
        self._at = offset + (0, self._at, end)[whence]
        return self._at

    def read(self, size: int = -1) -> bytes:
        start = max(start for start in self._held if start <= self._at)
        content = self._held[start][self._at - start : self._at - start + size]
        self._at += len(content)
        return content
