"""Rows of a user's table, which remember where they came from, and columns found by name."""

import re
import unicodedata
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from difflib import get_close_matches
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from distgnn import pieces
from distgnn.errors import DataError

BATCH_ROWS = 1 << 18
_MAX_LISTED = 12
_NEO4J_TYPE = re.compile(r"(?i):(int|long|short|float|double|boolean|string|date(time)?)(\[\])?$")


@dataclass(frozen=True)
class Rows:
    table: pa.Table
    origins: tuple[str, ...]
    """For messages: each file and its unit, such as "nodes.csv, line"."""
    origin: NDArray[Any]
    """For each row, an index into `origins`."""
    number: NDArray[Any]

    @classmethod
    def of(cls, table: pa.Table, origin: str, number: NDArray[Any]) -> "Rows":
        return cls(table, (origin,), np.zeros(len(number), np.int32), number)

    @classmethod
    def joined(cls, pieces: Sequence["Rows"]) -> "Rows":
        """Concatenate pieces that have the same columns, in the same order."""
        origins = {name: None for piece in pieces for name in piece.origins}
        place = {name: index for index, name in enumerate(origins)}
        table = _concatenated([piece.table for piece in pieces], pieces[0])
        origin = [np.array([place[name] for name in p.origins], np.int32)[p.origin] for p in pieces]
        number = np.concatenate([piece.number for piece in pieces])
        return cls(table, tuple(origins), np.concatenate(origin), number)

    def __len__(self) -> int:
        return len(self.number)

    def where(self, row: int, column: str | None = None) -> str:
        place = f"{self.origins[self.origin[row]]} {self.number[row]}"
        return place if column is None else f"{place}, column {column!r}"

    def take(self, rows: NDArray[Any]) -> "Rows":
        return Rows(_taken(self.table, rows), self.origins, self.origin[rows], self.number[rows])

    def blocks(self) -> Iterator["Rows"]:
        """Views of consecutive rows, for a table of few columns."""
        for some in pieces.spans(len(self)):
            yield Rows(self.table[some], self.origins, self.origin[some], self.number[some])

    def to_arrays(self) -> dict[str, NDArray[Any]]:
        table, origins = _serialised(self.table), np.array(self.origins)
        return {"table": table, "origins": origins, "origin": self.origin, "number": self.number}

    @classmethod
    def from_arrays(cls, arrays: dict[str, NDArray[Any]]) -> "Rows":
        table = _viewed(arrays["table"])
        return cls(table, tuple(arrays["origins"].tolist()), arrays["origin"], arrays["number"])


class Unparsed(NamedTuple):
    """A stretch of a file, which a process on another host may parse."""

    lines: int
    parse: Callable[[], Rows]


def as_large_string(column: pa.Array) -> pa.Array:
    """Cast text to large_string, so that parts agree and a column may exceed 2 GB."""
    if pa.types.is_dictionary(column.type):
        column = column.dictionary_decode()
    text = pa.types.is_string(column.type) or pa.types.is_string_view(column.type)
    return column.cast(pa.large_string()) if text else column


class RowSpool:
    """Rows that come in batches. If they are too many to hold, they are mapped from disk."""

    def __init__(self) -> None:
        self._tables, self._origins = _TableSpool(), dict[str, int]()
        self._origin, self._number = pieces.Spool(np.int32), pieces.Spool(np.int64)

    def __len__(self) -> int:
        return len(self._number)

    def append(self, rows: Rows) -> None:
        places = [self._origins.setdefault(name, len(self._origins)) for name in rows.origins]
        self._tables.append(rows.table)
        self._origin.append(np.array(places)[rows.origin])
        self._number.append(rows.number)

    def rows(self) -> Rows:
        rows = Rows(pa.table({}), tuple(self._origins), self._origin.array(), self._number.array())
        return replace(rows, table=_concatenated(self._tables.tables(), rows))


class _TableSpool:
    def __init__(self) -> None:
        self._content, self._ends = pieces.Spool(np.uint8), [0]

    def append(self, table: pa.Table) -> None:
        self._content.append(_serialised(table))
        self._ends.append(len(self._content))

    def tables(self) -> list[pa.Table]:
        content = self._content.array()
        return [_viewed(content[start:end]) for start, end in pairwise(self._ends)]


def _concatenated(tables: list[pa.Table], first: Rows) -> pa.Table:
    try:
        return pa.concat_tables(tables, promote_options="permissive")
    except pa.ArrowException as error:
        raise DataError(
            f"{first.where(0)}: the parts of this table differ in a column's type ({error}). "
            "Export them all in one way."
        ) from error


def _serialised(table: pa.Table) -> NDArray[Any]:
    with pa.ipc.new_stream(sink := pa.BufferOutputStream(), table.schema) as writer:
        writer.write_table(table)
    return np.frombuffer(sink.getvalue(), np.uint8)


def _viewed(content: NDArray[Any]) -> pa.Table:
    return pa.ipc.open_stream(pa.py_buffer(content)).read_all()


def _taken(table: pa.Table, rows: NDArray[Any]) -> pa.Table:
    """Arrow would join each column's chunks, and hold the whole result."""
    if table.nbytes <= pieces.MOST_HELD_BYTES:
        return table.take(rows)
    batches = table.to_batches()
    starts = np.cumsum([0, *map(len, batches)])

    def block(some: NDArray[Any]) -> pa.Table:
        order = np.argsort(some)
        runs = np.split(ordered := some[order], np.searchsorted(ordered, starts[1:-1]))
        found = map(pa.RecordBatch.take, batches, map(np.subtract, runs, starts))
        return pa.Table.from_batches(found, table.schema).take(np.argsort(order))

    # Every block visits every batch, so the blocks are as large as may be.
    spool = _TableSpool()
    for some in np.array_split(rows, 1 + table.nbytes // pieces.MOST_HELD_BYTES):
        spool.append(block(some))
    return pa.concat_tables(spool.tables())


def name_key(name: str) -> str:
    """Normalise a column name for comparison: no case, spaces, dashes or underscores."""
    return re.sub(r"[\s_\-#]+", "", unicodedata.normalize("NFKC", name)).casefold()


def column_key(name: str) -> str:
    """The same, without the type that Neo4j adds, as in `age:int`."""
    return name_key(_NEO4J_TYPE.sub("", name))


def match_column(names: Sequence[str], wanted: str) -> str | None:
    if wanted in names:
        return wanted
    matches = [name for name in names if column_key(name) == column_key(wanted)]
    return matches[0] if len(matches) == 1 else None


def holds_names(cells: Sequence[str], wanted: Sequence[str]) -> bool:
    return bool(wanted) and set(map(column_key, wanted)) <= set(map(column_key, cells))


def unnamed(index: int) -> str:
    """What a column without a name is called."""
    return f"column {index + 1}"


def is_unnamed(name: str) -> bool:
    return bool(re.fullmatch(r"column\d+", name_key(name)))


def find_column(where: object, names: Sequence[str], wanted: str, key: str) -> str:
    if (name := match_column(names, wanted)) is not None:
        return name
    if all(map(is_unnamed, names)) and not is_unnamed(wanted):
        raise DataError(
            f"{where} has no header, and so no column {wanted!r}. Add a header, or set {key} to "
            f"one of {listed(names)}."
        )
    nearest = get_close_matches(wanted, names, n=1)
    hint = f" Did you mean {nearest[0]!r}?" if nearest else ""
    raise DataError(
        f"{where} has no column {wanted!r}.{hint} Set {key} to one of its columns: {listed(names)}."
    )


def listed(names: Sequence[Any]) -> str:
    shown = ", ".join(map(quoted, names[:_MAX_LISTED]))
    return shown + (f" and {len(names) - _MAX_LISTED:,} more" if names[_MAX_LISTED:] else "")


def quoted(value: Any) -> str:
    """A user's value for a message: short, and with control characters escaped."""
    return repr(value[:60] + "…" if isinstance(value, str) and len(value) > 60 else value)


def first(mask: Any) -> int | None:
    """The first row at which a NumPy or Arrow mask is true."""
    if not isinstance(mask, np.ndarray):
        mask = mask.fill_null(False).to_numpy(zero_copy_only=False)
    return int(mask.argmax()) if mask.any() else None


def index_of(values: pa.Array, among: pa.Array) -> NDArray[Any]:
    """int32: each value's index in `among`, or -1."""
    return pc.index_in(values, among).fill_null(-1).to_numpy()
