"""One file of a user's table, in any format, and the parts that make up a table."""

import re
from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet

from distgnn.data.checks import damaged
from distgnn.data.tables import graph_files, literals, parquet, workbook
from distgnn.data.tables.header import HeaderRule, find_header, konect_kind
from distgnn.data.tables.rows import BATCH_ROWS, Rows, Unparsed, as_large_string, quoted, unnamed
from distgnn.data.tables.text import TextTable
from distgnn.data.tables.text_blocks import Advance, utf8_blocks
from distgnn.errors import DataError

_PART = re.compile(
    r"(?i)[^._~].*\.(csv|tsv|txt|parquet|pq|xlsx)(\.(gz|bz2|xz|zst|zip))?|part-[^.]*"
)
_SAMPLE_ROWS = 500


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


class TableFile(ABC):
    has_header = True
    delimiter: str | None = None
    nodes: "TableFile | None" = None
    """The table of nodes, if the file holds a whole graph."""
    targets: "TableFile | None" = None
    """That of the second kind of node, if the graph has two."""
    bipartite = False
    """Whether the file says that its ends are of two kinds."""
    undirected = False
    """Whether the file says that its edges go both ways."""

    def __init__(self, path: Path, header: Sequence[str]) -> None:
        self.path, self.header = path, list(header)

    @property
    def names(self) -> list[str]:
        """The header, with "column 3" for an empty name and "id.1" for a second "id"."""
        seen: dict[str, int] = {}
        names = []
        for index, cell in enumerate(self.header):
            name = cell.strip() or unnamed(index)
            names.append(f"{name}.{seen[name]}" if name in seen else name)
            seen[name] = seen.get(name, 0) + 1
        return names

    @property
    def starts_with_index(self) -> bool:
        """Whether the first column is the row index that pandas and R add."""
        return self.has_header and self.header[:1] in ([""], ["Unnamed: 0"])

    def refuse_repeated_names(self, used: Sequence[str] | None = None) -> None:
        """A name may stand twice only above an edge's two ends, or above columns that go unused."""
        for name, cell in zip(self.names, map(str.strip, self.header), strict=True):
            if cell and name != cell and (used is None or (cell in used) != (name in used)):
                raise DataError(f"{self.path} has two columns called {quoted(cell)}. Rename one.")

    def find_header(self, rule: HeaderRule, notes: list[str]) -> None:  # noqa: B027
        """Settle the columns' names, where the format does not. Call it before `read`."""

    def sample(self) -> list[list[str]]:
        """The first cells of each column, as text. It needs no header, and may hold one."""
        rows = next(self.read(self.names, lambda _: None), None)
        columns = rows.table[:_SAMPLE_ROWS].to_pydict().values() if rows else []
        return [list(map(str, column)) for column in columns]

    @abstractmethod
    def read(self, columns: Sequence[str], advance: Advance) -> Iterator[Rows]:
        """These columns, some rows at a time."""

    def unparsed(self, columns: Sequence[str], advance: Advance) -> Iterator[Unparsed]:
        """The same rows. What is slow about reading them waits, as far as the format allows."""
        return (Unparsed(len(rows), partial(replace, rows)) for rows in self.read(columns, advance))


def open_file(path: Path, role: str, notes: list[str]) -> TableFile:
    """Open a file by its content. `role` is edges, nodes or graphs, as a file may hold several."""
    try:
        with path.open("rb") as file:
            if file.read(4) == b"PAR1":
                return _ParquetFile(path, pyarrow.parquet.read_schema(path))
    except (OSError, pa.ArrowException) as error:
        raise damaged(path, error) from error
    if workbook.is_workbook(path):
        sheet = workbook.sheet_as_text(path, role)
        return _TextFile(TextTable(path, lambda _: iter([sheet]), workbook.DELIMITER))
    start = next(utf8_blocks(path, []), b"")
    if format := graph_files.format_of(start):
        graph = graph_files.read_graph(path, format, notes)
        edges, nodes = (
            _LoadedFile(path, Rows.of(table, f"{path}, {unit}", np.arange(len(table)) + 1))
            for table, unit in ((graph.edges, "edge"), (graph.nodes, "node"))
        )
        edges.nodes = nodes
        if (targets := graph.targets) is not None:
            rows = Rows.of(targets, f"{path}, column", np.arange(len(targets)) + 1)
            edges.targets = _LoadedFile(path, rows)
        return edges if role == "edges" else nodes
    if role == "edges" and (form := literals.form_of(start)):
        return _LoadedFile(path, literals.read_literals(path, form, notes))
    return _TextFile(TextTable(path, partial(utf8_blocks, path, notes)))


class _TextFile(TableFile):
    def __init__(self, text: TextTable) -> None:
        super().__init__(text.path, [""] * text.width)
        self._text, self._first_line, self.delimiter = text, 1, text.delimiter
        self.bipartite = bool(text.sample) and konect_kind(text) == "bip"

    def find_header(self, rule: HeaderRule, notes: list[str]) -> None:
        self.header, self._first_line = find_header(self._text, rule, notes)
        self.has_header = any(self.header)

    def sample(self) -> list[list[str]]:
        rows = [r.cells for r in self._text.sample if len(r.cells) == self._text.width]
        return list(map(list, zip(*rows, strict=True)))

    def read(self, columns: Sequence[str], advance: Advance) -> Iterator[Rows]:
        return filter(None, (part.parse() for part in self.unparsed(columns, advance)))

    def unparsed(self, columns: Sequence[str], advance: Advance) -> Iterator[Unparsed]:
        return self._text.unparsed(self.names, columns, self._first_line, advance)


class _ParquetFile(TableFile):
    def __init__(self, path: Path, schema: pa.Schema) -> None:
        super().__init__(path, schema.names)
        self.undirected = schema.metadata == graph_files.UNDIRECTED

    def read(self, columns: Sequence[str], advance: Advance) -> Iterator[Rows]:
        return parquet.read(self.path, self._stored(columns), advance)

    def unparsed(self, columns: Sequence[str], advance: Advance) -> Iterator[Unparsed]:
        return parquet.unparsed(self.path, self._stored(columns), advance)

    def _stored(self, columns: Sequence[str]) -> parquet.Columns:
        stored_as = dict(zip(self.names, self.header, strict=True))
        return {name: stored_as[name] for name in columns}


class _LoadedFile(TableFile):
    """A file in a format that is parsed whole."""

    def __init__(self, path: Path, rows: Rows) -> None:
        super().__init__(path, rows.table.column_names)
        self.undirected = rows.table.schema.metadata == graph_files.UNDIRECTED
        columns = [as_large_string(column.combine_chunks()) for column in rows.table.columns]
        self._rows = replace(rows, table=pa.table(columns, self.names))

    def read(self, columns: Sequence[str], advance: Advance) -> Iterator[Rows]:
        rows = replace(self._rows, table=self._rows.table.select(columns))
        for start in range(0, len(rows), BATCH_ROWS):
            yield rows.take(np.arange(start, min(start + BATCH_ROWS, len(rows))))
