"""A table with a header, read whole from all its parts."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import pyarrow as pa

from distgnn.data.tables.cells import Numbers
from distgnn.data.tables.files import TableFile, holds_names
from distgnn.data.tables.node_ids import id_column
from distgnn.data.tables.rows import Rows, find_column, listed, match_column, quoted
from distgnn.data.tables.text import Record
from distgnn.errors import DataError


@dataclass(frozen=True)
class Table:
    where: str
    rows: Rows
    numbers: Numbers
    names: list[str]
    """Without the row index that pandas and R add."""

    def has(self, name: str) -> bool:
        return match_column(self.rows.table.column_names, name) is not None

    def column(self, name: str, key: str) -> str:
        return find_column(self.where, self.rows.table.column_names, name, key)

    def ids(self, name: str, key: str) -> pa.Array:
        return id_column(self.rows, self.column(name, key), key)


def read_table(
    where: str,
    paths: Sequence[Path],
    wanted: Sequence[str | None],
    decimal: str | None,
    notes: list[str],
    advance: Callable[[int], None],
) -> Table:
    rows, file = read_whole(where, paths, wanted, notes, advance)
    numbers = Numbers(decimal, file.delimiter)
    numbers.survey(rows, file.names)
    return Table(where, rows, numbers, file.names[file.starts_with_index :])


def read_whole(
    where: object,
    paths: Sequence[Path],
    wanted: Sequence[str | None],
    notes: list[str],
    advance: Callable[[int], None],
) -> tuple[Rows, TableFile]:
    """All rows, and the first part. The `wanted` columns tell the header from a title above it."""
    files = [_open(path, [name for name in wanted if name], notes) for path in paths]
    names, pieces = files[0].names, []
    for file in files:
        columns = [match_column(file.names, name) or "" for name in names]
        if "" in columns or len(file.names) != len(names):
            raise DataError(
                f"{file.path} has the columns {listed(file.names)}, but {paths[0].name} has "
                f"{listed(names)}. {where} must hold parts of one table."
            )
        read = (rows for rows in file.read(columns, advance) if len(rows))
        pieces += [replace(rows, table=rows.table.rename_columns(names)) for rows in read]
    if not pieces:
        raise DataError(f"{where} has no row below its header. Check that it is the right table.")
    return Rows.joined(pieces), files[0]


def _open(path: Path, wanted: list[str], notes: list[str]) -> TableFile:
    def is_header(top: Record, below: list[Record]) -> bool:
        if top.cells[0].isdigit() and not top.is_numbering:
            raise DataError(
                f"{path}, line {top.line} starts with {quoted(top.cells[0])}, so it seems to be "
                "data. This table needs a header that names its columns."
            )
        return True

    return TableFile(path, notes, lambda cells: holds_names(cells, wanted), is_header)
