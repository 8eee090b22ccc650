"""Tells a table's header from a title above it and from its first row."""

import re
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from itertools import pairwise
from pathlib import Path
from typing import Protocol

import pyarrow as pa
import pyarrow.compute as pc

from distgnn.data.config import DataConfig
from distgnn.data.tables.id_columns import are_usual_ends, is_id_name, say_ends
from distgnn.data.tables.rows import holds_names, is_unnamed, listed, name_key, quoted
from distgnn.data.tables.text import COMMENT_MARKS, Record, TextTable
from distgnn.errors import DataError

_MAX_TITLE_RECORDS = 30
_NUMBER = re.compile(r"[+-]?[\d.,]+([eE][+-]?\d+)?")
_KONECT = re.compile(r"(sym|asym|bip) \w+")
_KONECT_COLUMNS = ["source", "target", "weight", "time"]


class HeaderRule(Protocol):
    def is_known(self, cells: list[str]) -> bool:
        """Whether these are surely the columns' names, wherever they stand."""

    def is_header(self, text: TextTable, top: Record, below: list[Record]) -> bool:
        """Whether the table's first record, which is not known, names its columns."""


def find_header(text: TextTable, rule: HeaderRule, notes: list[str]) -> tuple[list[str], int]:
    """Return the columns' names, which are empty without a header, and the first line of data."""
    data, name = text.sample, text.path.name
    if not data:
        raise DataError(f"{text.path} holds no rows, or starts with an unclosed quote.")
    if konect_kind(text):
        return (_KONECT_COLUMNS + [""] * text.width)[: text.width], 1
    top, is_header = _top_record(text, rule, notes)
    if above := [r for r in data if r.line < top.line and not r.cells[0].startswith(COMMENT_MARKS)]:
        _refuse_rows_above(text, above, [r for r in data if r.line >= top.line + is_header])
        lines = f"{len(above)} line{'s' * (len(above) > 1)}"
        start = quoted(next(cell for cell in above[0].cells if cell))
        notes.append(f"Skipped {lines} above the table in {name}, from {start}.")
    if not is_header:
        return [""] * len(top.cells), top.line
    cells = list(top.cells)
    while len(cells) > text.width and not cells[-1]:
        cells.pop()
    return cells, top.line + 1 + sum(cell.count("\n") for cell in top.cells)


def konect_kind(text: TextTable) -> str | None:
    """What the first line of a KONECT file says: sym, asym or bip."""
    found = _KONECT.fullmatch(" ".join(text.remarks[0].cells)) if text.remarks else None
    return found[1] if found else None


def _top_record(text: TextTable, rule: HeaderRule, notes: list[str]) -> tuple[Record, bool]:
    """The first record below any title, and whether it is the header."""
    data = text.sample
    known = [r for r in data[:_MAX_TITLE_RECORDS] if rule.is_known(r.cells)]
    if known := known or [
        r for r in text.remarks if len(r.cells) == text.width and rule.is_known(r.cells)
    ]:
        return next((r for r in known if len(r.cells) == text.width), known[0]), True
    # A spreadsheet pads a title's row with empty cells.
    body = [r for r in data if len(r.cells) >= text.width and (any(r.cells[1:]) or r is data[-1])]
    body = data if text.width == 1 else body
    full = [r for r in body if len(r.cells) == text.width]
    if _starts_with_title(text, full) and rule.is_header(text, full[1], full[2:]):
        return full[1], True
    top = full[0] if full else data[0]
    is_header = rule.is_header(text, top, [r for r in body if r.line > top.line])
    if is_header and text.is_prose(top):
        notes.append(
            f"If line {top.line} of {text.path.name} is a title, and the header is below it, "
            "start it with '# '."
        )
    return top, is_header


def _starts_with_title(text: TextTable, records: list[Record]) -> bool:
    """Whether a title as wide as a row, such as "Pages, 2019", stands above the header."""
    digits = [[cell.isdigit() for cell in record.cells] for record in records]
    if len(digits) <= 3 or any(digits[1]):
        return False
    if text.is_prose(records[0]):
        above_numbers = all(row[0] for row in digits[2:])
        names = [_names_ids(record.cells[0]) for record in records[1:]]
        return above_numbers or (names[0] and not any(names[1:]))
    return text.width == 2 and not digits[0][0] and all(map(all, digits[2:]))


def _refuse_rows_above(text: TextTable, above: list[Record], rows: list[Record]) -> None:
    """A row with other separators or other fields is no title, if it starts as the rows do."""
    columns = [{_shape(r.cells[i]) for r in rows if len(r.cells) > 1} for i in (0, 1)]
    seen = {cell for record in rows for cell in record.cells[:2]}
    for record in above:
        cells = re.findall(r"[^\s,;|]+", " ".join(record.cells))
        alike = [
            c in seen or _shape(c) in shapes for c, shapes in zip(cells, columns, strict=False)
        ]
        if alike == [True, True]:
            raise DataError(
                f"{text.path}, line {record.line}: {quoted(' '.join(cells))} looks like a row, but "
                f"the table below has {text.width} fields separated by {text.delimiter!r}. Correct "
                "the row, or start a remark with '# '."
            )


@dataclass(frozen=True)
class NamedColumns:
    """For the tables of a collection, which must have a header."""

    wanted: Sequence[str]

    def is_known(self, cells: list[str]) -> bool:
        return holds_names(cells, self.wanted)

    def is_header(self, text: TextTable, top: Record, below: list[Record]) -> bool:
        if top.cells[0].isdigit() and not top.is_numbering:
            raise DataError(
                f"{text.path}, line {top.line} starts with {quoted(top.cells[0])}, so it seems to "
                "be data. This table needs a header that names its columns."
            )
        return True


@dataclass(frozen=True)
class NodeHeader:
    wanted: Sequence[str]
    """The columns that the job names."""
    ends: Collection[str]
    """Some of the ids that the edges name."""
    notes: list[str]

    def is_known(self, cells: list[str]) -> bool:
        return holds_names(cells, self.wanted)

    def is_header(self, text: TextTable, top: Record, below: list[Record]) -> bool:
        below = [record for record in below if record.cells != top.cells]
        if not top.cells[0] or any(map(_names_ids, top.cells)) or not below:
            return top.cells[0] not in self.ends
        if _is_series(top.cells[1:]) and not top.cells[0].isdigit():  # such as years
            return top.cells[0] not in self.ends
        if top.is_numbering and len(top.cells) > 1:
            recurs = any(record.cells[0] == "0" for record in below)
            if recurs or "0" not in self.ends or not _is_like_the_rest(top, below):
                return True
        if _has_word_above_numbers(top, below):
            return True
        recurs = any(a == b != "" for r in below for a, b in zip(top.cells, r.cells, strict=False))
        numbered = re.search(r"\d", top.cells[0]) and _is_like_the_rest(top, below)
        if recurs or numbered or top.cells[0] in self.ends or top.cells[0].isdigit():
            self.notes.append(
                f"{text.path.name} has no header, so its columns are 'column 1' and so on."
            )
            return False
        if any(map(is_unnamed, self.wanted)):
            return False
        if any(_NUMBER.fullmatch(cell) and not cell.isdigit() for cell in top.cells):
            raise DataError(
                f"{text.path}, line {top.line}: {listed(top.cells)} may be a header or a node. Add "
                "a header, and call the column of ids 'id'."
            )
        return True


@dataclass(frozen=True)
class EdgeHeader:
    config: DataConfig
    ids: pa.Array | None
    """Those of the node table."""
    notes: list[str]

    def is_known(self, cells: list[str]) -> bool:
        config = self.config
        named = [name for name in (config.source, config.target, config.weight) if name]
        return config.header is not False and (holds_names(cells, named) or say_ends(cells))

    def is_header(self, text: TextTable, top: Record, below: list[Record]) -> bool:
        if self.config.header is not None:
            return self.config.header
        guess = (self._is_pandas if top.is_numbering else self._is_words)(text, top, below)
        if guess is None:
            raise _header_or_edge(text.path, top, self.ids is not None and not top.is_numbering)
        if guess:
            self.notes.append(
                f"Took {listed(top.cells)} as the header of {text.path.name}. data.header can say "
                "otherwise."
            )
        return guess

    def _is_pandas(self, text: TextTable, top: Record, below: list[Record]) -> bool | None:
        """Whether 0,1 is the header that pandas gives to columns without names."""
        ends = [record.cells[:2] for record in below]
        numbers = [cell for pair in ends for cell in pair if _NUMBER.fullmatch(cell)]
        if below and (not numbers if self.ids is None else self._known(["0", "1"]) < 2):
            return True
        if not below or text.remarks or text.delimiter == " " or self.config.version == 1:
            return False
        if ["0", "1"] in ends or ["1", "0"] in ends:  # the graph has that edge either way
            return ["0", "1"] in ends
        if not _is_like_the_rest(top, below):
            return True
        low = any(re.fullmatch(r"[012](\.0)?", cell) for cell in numbers)
        return None if low or self.ids is not None else True

    def _is_words(self, text: TextTable, top: Record, below: list[Record]) -> bool | None:
        if len(ends := top.cells[:2]) < 2:  # which is refused for that
            return False
        if not ends[0] and len(top.cells) > 2 and all(record.cells[0] for record in below):
            return True  # above the row index of pandas or R
        if self._known(ends) or all(map(_NUMBER.fullmatch, ends)):
            return False
        if _has_word_above_numbers(top, below):
            return True
        below = [record for record in below if record.cells != top.cells]
        if ends[0].isdigit() or any(cell in record.cells[:3] for record in below for cell in ends):
            return False
        shapes = {_shape(cell) for record in below for cell in record.cells[:2]}
        if shapes.issuperset(map(_shape, ends)):  # such as u3,i7 above u1,i2
            return False if self.ids is None and all("0" in s for s in shapes) else None
        numbered = all("0" in shape for shape in shapes) and not re.search(r"\d", "".join(ends))
        return self.ids is not None or numbered or are_usual_ends(top.cells) or None

    def _known(self, cells: list[str]) -> int:
        """How many of these are ids in the node table."""
        if self.ids is None:
            return 0
        return pc.is_in(self.ids, pa.array(cells, self.ids.type)).true_count


def _header_or_edge(path: Path, top: Record, unknown: bool) -> DataError:
    return DataError(
        f"{path}, line {top.line}: {listed(top.cells[:2])} may be "
        f"{'the header that pandas writes' if top.is_numbering else 'a header'} or an edge"
        f"{' between unknown ids' * unknown}. Set data.header to true if it names the columns, or "
        "to false; if it is a title, start it with '# '."
    )


def _names_ids(cell: str) -> bool:
    return is_id_name(cell) or bool(re.fullmatch(r"(node)?id\d|name", name_key(cell)))


def _is_series(cells: list[str]) -> bool:
    steps = {int(b) - int(a) for a, b in pairwise(cells)} if all(map(str.isdecimal, cells)) else ()
    return steps == {1}


def _has_word_above_numbers(top: Record, below: list[Record]) -> bool:
    columns = zip(top.cells, zip(*(record.cells for record in below), strict=False), strict=False)
    return any(
        cell and not _NUMBER.fullmatch(cell) and all(map(_NUMBER.fullmatch, column))
        for cell, column in columns
        if cell.lower() not in ("na", "nan", "null")
    )


def _is_like_the_rest(top: Record, below: list[Record]) -> bool:
    """Whether each of its cells with a digit has the shape of one below it."""
    columns = zip(top.cells, zip(*(record.cells for record in below), strict=False), strict=False)
    return all(
        _shape(x) in map(_shape, column)
        for x, column in columns
        if x.isalnum() and "0" in _shape(x)
    )


def _shape(cell: str) -> str:
    """The id with its numbers blanked, so that u17 and u203 compare equal."""
    return re.sub(r"\d+", "0", cell)
