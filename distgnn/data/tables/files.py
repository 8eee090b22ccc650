"""One file of a user's table, Parquet or text, and the parts that make up a table."""

import re
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet

from distgnn.data.checks import damaged
from distgnn.data.tables.rows import Rows, name_key, quoted
from distgnn.data.tables.text import Record, TextTable
from distgnn.errors import DataError

_PART = re.compile(r"(?i)[^._].*\.(csv|tsv|txt|parquet|pq)(\.(gz|bz2|xz|zst|zip))?|part-[^.]*")
_ID_NAME = re.compile(r"(node)?id\d?|node|name")
_MAX_TITLE_RECORDS = 30
_PARQUET_BATCH_ROWS = 1 << 18

IsHeader = Callable[[Record, list[Record]], bool]
"""Whether a table's first record, above these others, names its columns."""


def parts_of(given: str, key: str) -> tuple[Path, ...]:
    """The file itself, or a folder's parts in order of name."""
    path = Path(given).expanduser().absolute()
    try:
        if path.is_file():
            return (path,)
        if not path.is_dir():
            raise DataError(f"{key}: {path} does not exist. Set it to a file or a folder of parts.")
        inside = sorted(entry for entry in path.iterdir() if entry.name[0] not in "._")
        if folders := [entry for entry in inside if entry.is_dir()]:
            raise DataError(
                f"{key}: {path} holds the folder {folders[0].name}. Put all parts, and nothing "
                "else, straight into one folder."
            )
        parts = [part for part in inside if _PART.fullmatch(part.name) and part.stat().st_size]
    except OSError as error:
        raise DataError(f"{key}: cannot look into {path} ({error}). Check the path.") from error
    if not parts:
        raise DataError(f"{key}: {path} holds no .csv, .tsv, .txt or .parquet file.")
    return tuple(parts)


class TableFile:
    def __init__(
        self,
        path: Path,
        notes: list[str],
        is_known_header: Callable[[list[str]], bool],
        is_header: IsHeader,
    ) -> None:
        """The header is the first row that `is_known_header`. Without one, `is_header` decides."""
        self.path, self._text, self._first_line = path, None, 1
        self.has_header = True
        try:
            with path.open("rb") as file:
                parquet = file.read(4) == b"PAR1"
            cells = pyarrow.parquet.read_schema(path).names if parquet else []
        except (OSError, pa.ArrowException) as error:
            raise damaged(path, error) from error
        if not parquet:
            self._text = TextTable(path, notes)
            cells = self._find_header(self._text, notes, is_known_header, is_header)
        self._stored = cells
        self.names = [cell.strip() or f"column {i + 1}" for i, cell in enumerate(cells)]
        self.starts_with_index = self.has_header and cells[:1] in ([""], ["Unnamed: 0"])
        """Whether the first column is the row index that pandas and R add."""
        if repeated := [name for name, count in Counter(self.names).items() if count > 1]:
            raise DataError(f"{path} has two columns called {quoted(repeated[0])}. Rename one.")

    @property
    def delimiter(self) -> str | None:
        return self._text.delimiter if self._text else None

    def _find_header(
        self,
        text: TextTable,
        notes: list[str],
        is_known_header: Callable[[list[str]], bool],
        is_header: IsHeader,
    ) -> list[str]:
        data = [record for record in text.sample if not record.commented]
        if not data:
            raise DataError(f"{self.path} holds no rows, or starts with an unclosed quote.")
        # A spreadsheet pads a title's row with empty cells.
        body = [
            r for r in data if len(r.cells) >= text.width and (any(r.cells[1:]) or r is data[-1])
        ]
        body = data if text.width == 1 else body
        early = [r for r in data[:_MAX_TITLE_RECORDS] if is_known_header(r.cells)]
        early = early or [
            record
            for record in text.sample
            if record.line < data[0].line
            and len(record.cells) == text.width
            and is_known_header(record.cells)
        ]
        if early:
            top = next((record for record in early if len(record.cells) == text.width), early[0])
        else:
            full = [r for r in body if len(r.cells) == text.width]
            if _starts_with_title(text, full) and is_header(full[1], full[2:]):
                top = full[1]
            else:
                top = full[0] if full else data[0]
                self.has_header = is_header(top, [r for r in body if r.line > top.line])
                if self.has_header and text.is_prose(top):
                    notes.append(
                        f"If line {top.line} of {self.path.name} is a title, and the header is "
                        "below it, start it with '# '."
                    )
        if above := [r for r in data if r.line < top.line and not r.cells[0].startswith("#")]:
            lines = f"{len(above)} line{'s' * (len(above) > 1)}"
            start = quoted(next(cell for cell in above[0].cells if cell))
            notes.append(f"Skipped {lines} above the table in {self.path.name}, from {start}.")
        if not self.has_header:
            self._first_line = top.line
            return [""] * len(top.cells)
        self._first_line = top.line + 1 + sum(cell.count("\n") for cell in top.cells)
        cells = list(top.cells)
        while len(cells) > text.width and not cells[-1]:
            cells.pop()
        return cells

    def read(self, columns: Sequence[str], advance: Callable[[int], None]) -> Iterator[Rows]:
        if self._text:
            for rows in self._text.read(self.names, self._first_line, advance):
                yield replace(rows, table=rows.table.select(columns))
            return
        stored, done = [self._stored[self.names.index(name)] for name in columns], 0
        try:
            with pyarrow.parquet.ParquetFile(self.path) as file:
                row_bytes = self.path.stat().st_size / max(1, file.metadata.num_rows)
                for batch in file.iter_batches(_PARQUET_BATCH_ROWS, columns=stored):
                    table = pa.table(
                        [_as_large_string(batch[name]) for name in stored], list(columns)
                    )
                    numbers = np.arange(done + 1, done + 1 + len(table))
                    done += len(table)
                    advance(int(row_bytes * len(table)))
                    yield Rows.of(table, f"{self.path}, row", numbers)
        except (OSError, pa.ArrowException) as error:
            raise damaged(self.path, error) from error


def _starts_with_title(text: TextTable, records: list[Record]) -> bool:
    """Whether a title as wide as a row, such as "Pages, 2019", stands above the header."""
    digits = [[cell.isdigit() for cell in record.cells] for record in records]
    if len(digits) <= 3 or any(digits[1]):
        return False
    if text.is_prose(records[0]):
        above_numbers = all(row[0] for row in digits[2:])
        names = [_ID_NAME.fullmatch(name_key(record.cells[0])) for record in records[1:]]
        return above_numbers or (bool(names[0]) and not any(names[1:]))
    return text.width == 2 and not digits[0][0] and all(map(all, digits[2:]))


def _as_large_string(column: pa.Array) -> pa.Array:
    """Cast text to large_string, so that parts agree and a column may exceed 2 GB."""
    if pa.types.is_dictionary(column.type):
        column = column.dictionary_decode()
    text = pa.types.is_string(column.type) or pa.types.is_string_view(column.type)
    return column.cast(pa.large_string()) if text else column


def holds_names(cells: Sequence[str], wanted: Sequence[str]) -> bool:
    return bool(wanted) and {name_key(name) for name in wanted} <= set(map(name_key, cells))
