"""Reads delimited text as people and spreadsheets write it, and detects its delimiter."""

import re
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import partial, reduce
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from distgnn.data.tables.rows import Rows, Unparsed
from distgnn.data.tables.text_blocks import Advance
from distgnn.errors import DataError

# In order of preference: commas also turn up in numbers and in prose.
_DELIMITERS = "\t;|,"
_SAMPLE_LINES, _LONGEST_RECORD = 500, 1 << 24
# "#python" and "%20" may be ids, so they are comments only if they do not fit the table.
COMMENT_MARKS = ("#", "%")
COMMENT = rb"[ \t]*[#%]+(?:[ \t][^\n]*)?"
_NUMBERS = re.compile(rb"[ \t]*-?\d+([ \t]+-?\d+([.,]\d+)?)+[ \t]*")


class Record(NamedTuple):
    line: int
    cells: list[str]

    @property
    def is_numbering(self) -> bool:
        """Whether it is 0, 1, …, as pandas calls columns that have no names."""
        return self.cells == [str(i) for i in range(len(self.cells))]


class TextTable:
    """The cells of a text file. Which row is the header is not its concern."""

    def __init__(
        self, path: Path, blocks: Callable[[Advance], Iterator[bytes]], delimiter: str = ""
    ) -> None:
        self.path, self._blocks = path, blocks
        lines = next(blocks(lambda _: None), b"").split(b"\n", 20 * _SAMPLE_LINES)[:-1]
        top = next((i for i, x in enumerate(lines) if x and not re.fullmatch(COMMENT, x)), 0)
        self._lines = lines[: top + _SAMPLE_LINES]
        self.delimiter = delimiter or _delimiter(self._lines[top:])
        self.sample = _records(self._lines, self.delimiter)
        """The first records, without comments and empty rows."""
        self.width = _usual_width([len(record.cells) for record in self.sample])
        remarks = [line.lstrip(b"#% \t").replace(b'"', b"") for line in lines[:top]]
        self.remarks = _records(remarks, self.delimiter)
        """The comments above the first record, of which one may be the header."""

    def is_prose(self, record: Record) -> bool:
        """Whether only this record has a space after a comma, as a title would."""
        spaced = [r.line for r in self.sample if b", " in self._lines[r.line - 1]]
        return self.delimiter == "," and spaced == [record.line]

    def unparsed(
        self, names: Sequence[str], columns: Sequence[str], first_line: int, advance: Advance
    ) -> Iterator[Unparsed]:
        """These columns from that line on, trimmed. Comments and empty rows are dropped."""
        line, unfinished = 1, b""
        for block in self._blocks(advance):
            if line < first_line:
                *skipped, block = block.split(b"\n", first_line - line)
                line += len(skipped)
            block, unfinished = _a_record_a_line(unfinished + block, self.delimiter)
            if block:
                count = int(np.count_nonzero(np.frombuffer(block, np.uint8) == ord("\n")))
                layout = self.path, self.delimiter, names, columns
                yield Unparsed(count, partial(_rows, *layout, block, line))
                line += count
            if len(unfinished) > _LONGEST_RECORD:
                break
        if unfinished:
            raise DataError(
                f"{self.path}, line {line}: a quoted field does not end where it should. Close "
                'the quote, and write a quote inside a field as "".'
            )


def _rows(
    path: Path, delimiter: str, names: Sequence[str], kept: Sequence[str], block: bytes, line: int
) -> Rows:
    table, numbers, misfits = _parse(block, delimiter, names, line)
    rows = Rows.of(table, f"{path}, line", numbers)
    rows = _without_fillers(_with_misfits(path, delimiter, rows, misfits))
    return replace(rows, table=rows.table.select(kept))


def _with_misfits(path: Path, delimiter: str, rows: Rows, misfits: list[Record]) -> Rows:
    """Add the records that only have empty cells to spare, and refuse the others."""
    names, kept = rows.table.column_names, []
    for record in misfits:
        if len(record.cells) > len(names) and not any(record.cells[len(names) :]):
            kept.append(record)
        elif not record.cells[0].startswith(COMMENT_MARKS):
            raise DataError(
                f"{path}, line {record.line}: expected {len(names)} fields separated by "
                f"{delimiter!r}, but found {len(record.cells)}. Correct the row, put "
                "quotes around a field that holds the separator, or start a remark with '# '."
            )
    if not kept:
        return rows
    columns = {name: [record.cells[i] for record in kept] for i, name in enumerate(names)}
    lines = np.array([record.line for record in kept])
    more = Rows.of(pa.table(columns, schema=rows.table.schema), rows.origins[0], lines)
    rows = Rows.joined([rows, more])
    return rows.take(np.argsort(rows.number))


def _parse(
    block: bytes, delimiter: str, names: Sequence[str], line: int
) -> tuple[pa.Table, Any, list[Record]]:
    """Return the rows that have these columns, their lines, and the records of other widths."""
    table, others = _read_text(block, delimiter, names)
    lines = np.arange(line, line + len(table) + len(others))
    by_width, misfits = defaultdict(list), list[Record]()
    for row in others:
        by_width[row.actual_columns].append(row)
    for width, rows in by_width.items():
        text = "".join(f"{row.text}\n" for row in rows).encode()
        columns = _read_text(text, delimiter, list(map(str, range(width))))[0].to_pydict().values()
        cells = map(list, zip(*columns, strict=True))
        misfits += map(Record, (line + row.number - 1 for row in rows), cells)
    lines = np.delete(lines, [row.number - 1 for row in others])
    return table, lines, sorted(record for record in misfits if any(record.cells))


def read_csv(
    block: bytes, delimiter: str, names: Sequence[str], kind: pa.DataType
) -> tuple[pa.Table, list[Any]]:
    """Split lines into cells of one type. Also returns the lines that have another width."""
    others: list[Any] = []

    def put_aside(row: Any) -> str:
        others.append(row)
        return "skip"

    table = pyarrow.csv.read_csv(
        pa.BufferReader(block),
        pyarrow.csv.ReadOptions(column_names=names, block_size=len(block) + 1, use_threads=False),
        pyarrow.csv.ParseOptions(
            delimiter=delimiter, ignore_empty_lines=False, invalid_row_handler=put_aside
        ),
        pyarrow.csv.ConvertOptions(
            column_types=dict.fromkeys(names, kind), null_values=["", " "], check_utf8=False
        ),
    )
    return table, others


def _read_text(block: bytes, delimiter: str, names: Sequence[str]) -> tuple[pa.Table, list[Any]]:
    table, others = read_csv(block, delimiter, names, pa.large_string())
    columns = table.columns
    if b"\r" in block:
        columns = [pc.replace_substring(column, "\r", "\n") for column in columns]
    return pa.table([pc.utf8_trim_whitespace(column) for column in columns], names), others


def _a_record_a_line(block: bytes, delimiter: str) -> tuple[bytes, bytes]:
    """Blank the comments and drop the padding, which Arrow cannot. Lines keep their numbers.

    Also returns the rest of the block, from a record whose quote does not close.
    """
    marks, rest = b" \t" if delimiter == " " else re.escape(delimiter).encode(), b""
    if b'"' in block:
        block, rest = _fold_quoted_lines(block, marks)
    if b"#" in block or b"%" in block:
        block = re.sub(rb"\n%b(?=\n)" % COMMENT, b"\n", b"\n" + block)[1:]
    if delimiter == " ":
        blank = np.frombuffer(b"\n" + block, np.uint8) <= ord(" ")
        if b"\t" in block or (blank[1:] & blank[:-1]).any():
            if b"\t" in block or b"  " in block:
                block = re.sub(rb'(?<!\S)("(?:[^"\n]|"")*")|([ \t])[ \t]*', rb"\1\2", block)
            block = (b"\n" + block).replace(b"\t", b" ").replace(b" \n", b"\n")
            block = block.replace(b"\n ", b"\n")[1:]
    elif b'"' in block and b' "' in block:
        block = re.sub(rb'(?m)(^|[%b]) *("(?:[^"\n]|"")*")' % marks, rb"\1\2", block)
    return block, rest


def _fold_quoted_lines(block: bytes, marks: bytes) -> tuple[bytes, bytes]:
    """Turn the line feeds inside quotes into carriage returns, and make up for them below."""
    others = rb"[^%b\n]*" % marks
    closed = rb'"[^"\n]*(?:""[^"\n]*)*"(?:[^"%b\n]%b)?' % (marks, others)
    field = rb' *(?:%b|[^ "%b\n]%b|)' % (closed, marks, others)
    lines = rb"\A(?:(?:%b|%b(?:[%b]%b)*)\n)*\z" % (COMMENT, field, marks, field)
    if pc.match_substring_regex(pa.scalar(block), lines.decode()).as_py():  # much the faster
        return block, b""
    field = rb'(?>(?:%b| *"[^"]*+(?:""[^"]*+)*+" *)(?=[%b\n]))' % (field, marks)
    record = re.compile(rb"(%b|%b(?:[%b]%b)*+)\n" % (COMMENT, field, marks, field))
    folded, at = [], 0
    while match := record.match(block, at):
        folded.append(match[1].replace(b"\n", b"\r") + b"\n" * match[0].count(b"\n"))
        at = match.end()
    return b"".join(folded), block[at:]


def _records(lines: list[bytes], delimiter: str) -> list[Record]:
    block = _a_record_a_line(b"\n".join([*lines, b""]), delimiter)[0]
    table, numbers, records = _parse(block or b"\n", delimiter, ["only"], 1)
    single = zip(numbers.tolist(), table["only"].to_pylist(), strict=True)
    return sorted(records + [Record(line, [cell]) for line, cell in single if cell])


def _usual_width(widths: list[int]) -> int:
    """The most common number of cells. A tie goes to the later rows, since titles come first."""
    return Counter(reversed(widths)).most_common(1)[0][0] if widths else 0


def _delimiter(lines: list[bytes]) -> str:
    def fitting(delimiter: str) -> tuple[int, int]:
        widths = [len(record.cells) for record in _records(lines, delimiter)]
        usual = _usual_width(widths)
        return widths.count(usual) * (usual > 1), len(widths)

    counts = {delimiter: fitting(delimiter)[0] for delimiter in _DELIMITERS}
    best = max(counts, key=lambda delimiter: counts[delimiter])
    numbers = [line for line in lines if _NUMBERS.fullmatch(line)]
    decimal_commas = best == "," and 2 * sum(len(x.split()) > 2 for x in numbers) > len(lines)
    if counts[best] and not decimal_commas and (best != "\t" or b" " not in b"".join(numbers)):
        return best
    spaced, records = fitting(" ")
    if best == "\t" and counts[best]:  # numbers may be set apart by tabs here and spaces there
        return " " if spaced == records else best
    return " " if spaced > 0.9 * records else ","


def _without_fillers(rows: Rows) -> Rows:
    """Drop empty rows, and the repeated headers of concatenated files."""
    names = rows.table.column_names
    may_be_a_row = all(map(str.isdigit, names))  # as pandas' 0,1 may
    for unwanted in [[""] * len(names), *([] if may_be_a_row else [names])]:
        if pc.any(pc.equal(rows.table[0], unwanted[0])).as_py():
            same: Any = reduce(pc.and_, map(pc.equal, rows.table.columns, unwanted))
            rows = rows.take(np.flatnonzero(~same.to_numpy()))
    return rows
