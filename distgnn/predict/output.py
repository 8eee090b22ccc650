"""Tables written a piece at a time, as Parquet or as CSV that a spreadsheet will not run."""

from collections.abc import Iterable
from contextlib import ExitStack
from pathlib import Path

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv
import pyarrow.parquet

from distgnn.data.tables.cells import is_text
from distgnn.errors import JobError

_FORMULA = r"^([\t\r\n]|\s*[-+=@－＋＝＠])"
_NUMBER = r"^[-+]?(\d+\.?\d*|\.\d+)([eE][-+]?\d+)?$"


def is_csv(name: str) -> bool:
    suffix = Path(name).suffix.lower()
    if suffix not in (".csv", ".parquet"):
        raise JobError(f"--out is {name}, but must end in .parquet or .csv.")
    return suffix == ".csv"


def write_pieces(path: Path, pieces: Iterable[pa.Table], csv: bool) -> int:
    """There must be a piece, even if it is empty. Returns the number of rows."""
    kind = pyarrow.csv.CSVWriter if csv else pyarrow.parquet.ParquetWriter
    rows, writer = 0, None
    with ExitStack() as closing:
        for piece in pieces:
            table = _for_spreadsheets(piece) if csv else piece
            writer = writer or closing.enter_context(kind(str(path), table.schema))
            writer.write_table(table)
            rows += len(table)
    return rows


def _for_spreadsheets(table: pa.Table) -> pa.Table:
    """Headers need no care: a user's text never starts one."""
    columns = {}
    for name, column in zip(table.column_names, table.columns, strict=True):
        if pa.types.is_fixed_size_list(column.type):
            for index in range(column.type.list_size):
                columns[f"{name}_{index}"] = pc.list_element(column, index)
        else:
            columns[name] = _inert(column) if is_text(column.type) else column
    return pa.table(columns)


def _inert(text: pa.ChunkedArray) -> pa.ChunkedArray:
    """A leading apostrophe makes a spreadsheet take a cell as text. Quotes alone do not."""
    risky = pc.and_not(*(pc.match_substring_regex(text, form) for form in (_FORMULA, _NUMBER)))
    return pc.if_else(risky, pc.utf8_replace_slice(text, 0, 0, "'"), text)
