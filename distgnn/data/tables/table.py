"""A table with a header, read whole from all its parts."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import pyarrow as pa
from numpy.typing import NDArray

from distgnn.data.config import DataConfig
from distgnn.data.formats.base import Encoding
from distgnn.data.tables.cells import Numbers, id_column, plain_integers
from distgnn.data.tables.files import TableFile
from distgnn.data.tables.header import HeaderRule
from distgnn.data.tables.id_columns import find_id, is_id_name, is_row_number
from distgnn.data.tables.rows import (
    Rows,
    RowSpool,
    find_column,
    listed,
    match_column,
    name_key,
    quoted,
)
from distgnn.data.tables.text_blocks import Advance
from distgnn.errors import DataError, JobError

_COLUMN_KEYS = ("label", "features", "weight", "split_column", "time", "id", "source", "target")
KEYS = (
    *("label_kind", "unlabelled", *_COLUMN_KEYS, "sample_weight"),
    *("header", "decimal", "graph_id", "edge_features"),
)
"""The keys of `data` that say how tables are read."""


@dataclass(frozen=True)
class Table:
    where: str
    rows: Rows
    numbers: Numbers
    starts_with_index: bool = False
    """Whether the first column is the row index that pandas and R add."""
    floats_are_text: bool = False
    """Whether the id 7.0 differs from 7, as it did in the first release."""

    @property
    def names(self) -> list[str]:
        return self.rows.table.column_names

    def has(self, name: str) -> bool:
        return match_column(self.names, name) is not None

    def column(self, name: str, key: str) -> str:
        """The table's spelling of the column that the job's `key` names."""
        return find_column(self.where, self.names, name, key)

    def ids(self, name: str, key: str) -> pa.Array:
        ids = id_column(self.rows, self.column(name, key), key)
        return ids if self.floats_are_text else plain_integers(ids)

    def id_column(
        self, among: list[str], config: DataConfig, ends: list[list[str]], notes: list[str]
    ) -> str:
        """The column of node ids. `ends` has the first cells of each column of the edges."""
        if config.id:
            return self.column(config.id, "data.id")
        named = sorted(filter(is_id_name, among), key=lambda name: name_key(name) != "id")
        if config.version == 1:
            return (named if named and (self.starts_with_index or config.graph_id) else among)[0]
        # Any other column that has the edges' ids is as likely as a row index.
        is_index = self.starts_with_index and among[0] == self.names[0]
        is_index |= is_row_number(among[0]) and not config.graph_id
        usual = named if is_index else [*named, among[0]]
        name = find_id(self.where, self.rows, among, usual, ends)
        if name not in named[:1] and (named or name != among[0] or self.starts_with_index):
            notes.append(f"The ids are the column {quoted(name)}. data.id can name another.")
        return name

    def take(self, rows: NDArray[Any]) -> "Table":
        return replace(self, rows=self.rows.take(rows))


def tables_name(config: DataConfig) -> str:
    """A short name for the data: "shop" for shop_edges.csv."""
    stem = Path(config.edges or "").name.partition(".")[0]
    return stem.removesuffix("edges").rstrip("_- ") or "tables"


def require_no_node_columns(
    config: DataConfig, encoding: Encoding | None, table: str = "nodes"
) -> None:
    """Check that the job can do without a table of nodes."""
    for key in ("id", "features", *(() if config.graphs else ("label", "split_column"))):
        if getattr(config, key) and not (key == "split_column" and config.splits_edges):
            raise JobError(f"data.{key} names a column of data.nodes. Set that to a table.")
    if encoding and encoding["columns"]:
        names = listed([column["name"] for column in encoding["columns"]])
        raise DataError(f"The model was trained on {names}. Set data.{table} to a table with them.")


def read_table(
    where: str,
    files: Sequence[TableFile],
    rule: HeaderRule,
    config: DataConfig,
    notes: list[str],
    advance: Advance,
) -> Table:
    """Read all parts of a table."""
    spool = RowSpool()
    for file in files:
        file.find_header(rule, notes)
        names = files[0].names
        columns = [match_column(file.names, name) or "" for name in names]
        if "" in columns or len(file.names) != len(names):
            raise DataError(
                f"{file.path} has the columns {listed(file.names)}, but {files[0].path.name} "
                f"has {listed(names)}. {where} must hold parts of one table."
            )
        for rows in file.read(columns, advance):
            spool.append(replace(rows, table=rows.table.rename_columns(names)))
    if not spool:
        raise DataError(f"{where} has no row below its header. Check that it is the right table.")
    rows, numbers = spool.rows(), Numbers(config.decimal_mark, files[0].delimiter)
    return Table(where, rows, numbers, files[0].starts_with_index, config.version == 1)
