"""Rows of a user's table, which remember where they came from, and columns found by name."""

import re
import unicodedata
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from difflib import get_close_matches
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from distgnn import pieces
from distgnn.errors import DataError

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
        try:
            table = pa.concat_tables([p.table for p in pieces], promote_options="permissive")
        except pa.ArrowException as error:
            raise DataError(
                f"{pieces[0].where(0)}: the parts of this table differ in a column's type "
                f"({error}). Export them all in one way."
            ) from error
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


def spilled(tables: Iterable[pa.Table]) -> list[pa.Table]:
    """The same tables. Those that do not fit in what a process may hold are mapped from disk."""
    held, room, tables = [], pieces.MOST_HELD_BYTES, iter(tables)
    while room > 0 and (table := next(tables, None)) is not None:
        held.append(table)
        room -= table.nbytes
    spool, ends = pieces.Spool(np.uint8), [0]
    for table in tables:
        spool.append(_serialised(table))
        ends.append(len(spool))
    content = spool.array()
    return held + [_viewed(content[start:end]) for start, end in pairwise(ends)]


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
    blocks = np.array_split(rows, 1 + table.nbytes // pieces.MOST_HELD_BYTES)
    return pa.concat_tables(spilled(map(block, blocks)))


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
