"""A table with a header, read whole from all its parts."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import pyarrow as pa
from numpy.typing import NDArray

from distgnn.data.config import DataConfig
from distgnn.data.formats.base import Encoding
from distgnn.data.tables.cells import Numbers, id_column
from distgnn.data.tables.files import TableFile, holds_names
from distgnn.data.tables.rows import Rows, find_column, listed, match_column, quoted
from distgnn.data.tables.text import Record
from distgnn.errors import DataError

_COLUMN_KEYS = ("label", "features", "weight", "split_column", "id", "source", "target")
KEYS = ("label_kind", *_COLUMN_KEYS, "header", "decimal", "graph_id", "edge_features")
"""The keys of `data` that say how tables are read."""
ID_NAMES = ("id", "node_id", "node")


@dataclass(frozen=True)
class Table:
    where: str
    rows: Rows
    numbers: Numbers
    starts_with_index: bool = False
    """Whether the first column is the row index that pandas and R add."""

    @property
    def names(self) -> list[str]:
        return self.rows.table.column_names

    def has(self, name: str) -> bool:
        return match_column(self.names, name) is not None

    def column(self, name: str, key: str) -> str:
        """The table's spelling of the column that the job's `key` names."""
        return find_column(self.where, self.names, name, key)

    def ids(self, name: str, key: str) -> pa.Array:
        return id_column(self.rows, self.column(name, key), key)

    def take(self, rows: NDArray[Any]) -> "Table":
        return replace(self, rows=self.rows.take(rows))


def tables_name(config: DataConfig) -> str:
    """A short name for the data: "shop" for shop_edges.csv."""
    stem = Path(config.edges or "").name.partition(".")[0]
    return stem.removesuffix("edges").rstrip("_- ") or "tables"


def require_node_table(config: DataConfig, encoding: Encoding | None) -> None:
    if encoding and encoding["columns"] and not config.nodes:
        names = listed([column["name"] for column in encoding["columns"]])
        raise DataError(f"The model was trained on {names}. Set data.nodes to a table with them.")


def read_table(
    where: str,
    paths: Sequence[Path],
    wanted: Sequence[str | None],
    decimal: str | None,
    notes: list[str],
    advance: Callable[[int], None],
) -> Table:
    """Read all parts. The `wanted` columns tell the header from a title above it."""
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
    numbers = Numbers(decimal, files[0].delimiter)
    return Table(where, Rows.joined(pieces), numbers, files[0].starts_with_index)


def _open(path: Path, wanted: list[str], notes: list[str]) -> TableFile:
    def is_header(top: Record, below: list[Record]) -> bool:
        if top.cells[0].isdigit() and not top.is_numbering:
            raise DataError(
                f"{path}, line {top.line} starts with {quoted(top.cells[0])}, so it seems to be "
                "data. This table needs a header that names its columns."
            )
        return True

    return TableFile(path, notes, lambda cells: holds_names(cells, wanted), is_header)
