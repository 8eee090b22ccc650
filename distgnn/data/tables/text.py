"""Reads delimited text as people and spreadsheets write it, and detects its delimiter."""

import csv
import re
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing, suppress
from functools import reduce
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from distgnn.data.tables.rows import Rows
from distgnn.data.tables.text_blocks import utf8_blocks
from distgnn.errors import DataError

# In order of preference: commas also turn up in numbers and in prose.
_DELIMITERS = "\t;|,"
_SAMPLE_RECORDS = 500
# "#python" and "##ing" may be ids, so they are comments only if they do not fit the table.
_COMMENT = re.compile(r"\s*#+(\s|$)")
_SPACED_NUMBERS = re.compile(r" *-?\d+( +-?\d+(,\d+)?){2,} *")


class Record(NamedTuple):
    line: int
    cells: list[str]
    commented: bool = False

    @property
    def is_numbering(self) -> bool:
        """Whether it is 0, 1, …, as pandas calls columns that have no names."""
        return self.cells == [str(i) for i in range(len(self.cells))]


class TextTable:
    def __init__(self, path: Path, notes: list[str]) -> None:
        self.path, self._notes = path, notes
        with closing(utf8_blocks(path, [])) as blocks:  # type: ignore[type-var]
            lines = next(blocks, b"").decode().split("\n", 20 * _SAMPLE_RECORDS)[:-1]
        self.delimiter = _delimiter(lines)
        self.sample = _sample(lines, self.delimiter)
        """The first records, with comments but without empty rows."""
        self.width = _usual_width(self.sample)
        self._spaced = [
            r.line for r in self.sample if ", " in lines[r.line - 1] and not r.commented
        ]

    def is_prose(self, record: Record) -> bool:
        """Whether only this record has a space after a comma, as a title would."""
        return self.delimiter == "," and self._spaced == [record.line]

    def read(
        self, names: Sequence[str], first_line: int, advance: Callable[[int], None]
    ) -> Iterator[Rows]:
        """The rows from that line on, with cells trimmed. Comments and empty rows are dropped."""
        line, unfinished = 1, b""
        for block in utf8_blocks(self.path, self._notes, advance):
            if line < first_line:
                *skipped, block = block.split(b"\n", first_line - line)
                line += len(skipped)
            block = unfinished + block
            if not block:
                continue
            rows, unfinished = self._parse_fast(block, names, line), b""
            if rows is None:
                rows, unfinished = self._parse_by_record(block, names, line)
            line += block.count(b"\n") - unfinished.count(b"\n")
            if len(rows := _tidied(rows)):
                yield rows
        if unfinished:
            raise self._bad_quote(line)

    def _parse_fast(self, block: bytes, names: Sequence[str], line: int) -> Rows | None:
        """Parse with Arrow. Returns None unless each line of the block is one row."""
        if b"#" in block and re.search(rb"(?m)^[ \t]*#+\s", block):
            return None
        if b'"' in block and (block.count(b'"') % 2 or b' "' in block):
            return None
        try:
            table = pyarrow.csv.read_csv(
                pa.BufferReader(block),
                pyarrow.csv.ReadOptions(column_names=names, block_size=len(block) + 1),
                pyarrow.csv.ParseOptions(delimiter=self.delimiter, ignore_empty_lines=False),
                pyarrow.csv.ConvertOptions(
                    column_types=dict.fromkeys(names, pa.large_string()), check_utf8=False
                ),
            )
        except pa.ArrowInvalid:
            return None
        if len(table) != block.count(b"\n"):
            return None
        return Rows.of(table, f"{self.path}, line", np.arange(line, line + len(table)))

    def _parse_by_record(self, block: bytes, names: Sequence[str], line: int) -> tuple[Rows, bytes]:
        """Parse with the csv module. Also returns a last record that the block cuts off."""
        lines, width, kept, unfinished = block.decode().split("\n")[:-1], len(names), [], ""
        try:
            for record in _records(lines, self.delimiter, line):
                cells = record.cells
                if record.commented or not any(cells):
                    continue
                if len(cells) >= width and not any(cells[width:]):
                    kept.append(record)
                elif not cells[0].startswith("#"):
                    raise DataError(
                        f"{self.path}, line {record.line}: expected {width} fields separated by "
                        f"{self.delimiter!r}, but found {len(cells)}. Correct the row, put quotes "
                        "around a field that holds the separator, or start a remark with '# '."
                    )
        except _BadQuote as bad:
            if not bad.at_end:
                raise self._bad_quote(bad.line) from None
            unfinished = "\n".join(lines[bad.line - line :]) + "\n"
        columns = [pa.array([r.cells[i] for r in kept], pa.large_string()) for i in range(width)]
        numbers = np.array([record.line for record in kept], np.int64)
        return Rows.of(pa.table(columns, names), f"{self.path}, line", numbers), unfinished.encode()

    def _bad_quote(self, line: int) -> DataError:
        return DataError(
            f"{self.path}, line {line}: a quoted field does not end where it should, or is over "
            '128 kB. Close the quote, and write a quote inside a field as "".'
        )


class _BadQuote(Exception):
    def __init__(self, line: int, at_end: bool) -> None:
        self.line, self.at_end = line, at_end


def _records(lines: list[str], delimiter: str, first_line: int) -> Iterator[Record]:
    start = at = 0
    commented = ran_out = False

    def feed() -> Iterator[str]:
        nonlocal at, commented, ran_out
        for text in lines:
            if at == start and (commented := bool(_COMMENT.match(text))):
                text = text.lstrip("# \t").replace('"', "")  # it may be the header
            at += 1
            yield text + "\n"
        ran_out = True

    try:
        for cells in csv.reader(feed(), delimiter=delimiter, skipinitialspace=True, strict=True):
            if delimiter == " " and cells and not cells[-1]:
                cells.pop()
            yield Record(first_line + start, [cell.strip() for cell in cells], commented)
            start = at
    except csv.Error:
        raise _BadQuote(first_line + start, ran_out) from None


def _sample(lines: list[str], delimiter: str) -> list[Record]:
    records: list[Record] = []
    with suppress(_BadQuote):  # the wrong delimiter, or an error that reading will name
        for record in _records(lines, delimiter, 1):
            if any(record.cells):
                records.append(record)
            if len(records) >= _SAMPLE_RECORDS and not record.commented:
                break
    return records


def _usual_width(records: list[Record]) -> int:
    """The most common number of cells. A tie goes to the later rows, since titles come first."""
    widths = Counter(len(record.cells) for record in reversed(records) if not record.commented)
    return widths.most_common(1)[0][0] if widths else 0


def _delimiter(lines: list[str]) -> str:
    def fitting(delimiter: str) -> tuple[int, int]:
        records = [record for record in _sample(lines, delimiter) if not record.commented]
        width = _usual_width(records)
        return sum(len(record.cells) == width > 1 for record in records), len(records)

    counts = {delimiter: fitting(delimiter)[0] for delimiter in _DELIMITERS}
    best = max(counts, key=lambda delimiter: counts[delimiter])
    decimal_commas = best == "," and 2 * sum(
        bool(_SPACED_NUMBERS.fullmatch(line)) for line in lines[:_SAMPLE_RECORDS]
    ) > len(lines[:_SAMPLE_RECORDS])
    if counts[best] and not decimal_commas:
        return best
    spaced, records = fitting(" ")
    return " " if spaced > 0.9 * records else ","


def _tidied(rows: Rows) -> Rows:
    """Trim cells, and drop empty rows and the repeated headers of concatenated files."""
    names = rows.table.column_names
    columns = [pc.utf8_trim_whitespace(column) for column in rows.table.columns]
    rows = Rows(pa.table(columns, names), rows.origins, rows.origin, rows.number)
    for unwanted in ([""] * len(names), names):
        if pc.any(pc.equal(columns[0], unwanted[0])).as_py():
            same: Any = reduce(pc.and_, map(pc.equal, rows.table.columns, unwanted))
            rows = rows.take(np.flatnonzero(~same.to_numpy()))
    return rows
