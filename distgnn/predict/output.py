"""Writing `--out` a piece at a time, as Parquet or as CSV that a spreadsheet will not run."""

import os
import shutil
import uuid
from collections.abc import Iterable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from pathlib import Path

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv
import pyarrow.parquet

from distgnn.data.tables.cells import is_text
from distgnn.errors import JobError
from distgnn.runs.restore import ModelInputs
from distgnn.storage.address import absolute, is_remote
from distgnn.storage.atomic import PARTIAL
from distgnn.storage.checksum import file_checksum
from distgnn.storage.folder import Folder, explaining, open_folder

_FORMULA = r"^([\t\r\n]|\s*[-+=@－＋＝＠])"
_NUMBER = r"^[-+]?(\d+\.?\d*|\.\d+)([eE][-+]?\d+)?$"


def is_csv(name: str) -> bool:
    suffix = Path(name).suffix.lower()
    if suffix not in (".csv", ".parquet"):
        raise JobError(f"--out is {name}, but must end in .parquet or .csv.")
    return suffix == ".csv"


def check_target(out: str, inputs: ModelInputs, pairs: str | None) -> None:
    """Refuse an absolute `out` that is a folder, or part of the run or its data."""
    saved = inputs.saved
    own = [f"{saved.folder.address}/{name}.parquet" for name in ("predictions", "ids")]
    data = [*inputs.job.data.paths().values(), *saved.job.data.paths().values()]
    read = [*own, *map(os.path.realpath, inputs.files)]
    read += [absolute("--pairs", pairs)] if pairs else []
    check_beside_data(out, data, read)


def check_beside_data(out: str, data: Sequence[str], others: Sequence[str] = ()) -> None:
    """Refuse an absolute `out` that is a folder, or is in or among these paths."""
    read = [*data, *others]
    # A new file there could change how an OGB folder is read.
    ogb = tuple(f"{path.removesuffix('/raw')}/{sub}/" for path in data for sub in ("raw", "split"))
    if out in read or out.rpartition("/")[0] in read or out.startswith(ogb):
        raise JobError(f"--out is {out}, which belongs to the run or its data. Name another file.")
    if not is_remote(out) and Path(out).is_dir():
        raise JobError(f"--out is {out}, which is a folder. Name a file.")


@contextmanager
def staged_output(
    out: str, inputs: ModelInputs | None, overwrite: bool
) -> Iterator[tuple[Folder, str]]:
    """Yield a folder and name for the main worker to write to, and then move that file to `out`.

    A CSV has no room for a mark, so a hidden file beside `out` lists the checksums of what was
    written there. Any other content is the user's, and is replaced only with `overwrite`.
    """
    parent, _, name = out.rpartition("/")
    # A cluster's hosts may not see this machine's disk, but they do see the run folder.
    beside = inputs.saved.folder.files if inputs and inputs.job.cluster.address else None
    target, scratch = open_folder(parent or "/"), f".predict-{uuid.uuid4().hex[:8]}{PARTIAL}"
    with explaining("--out", out), target.writing(name) as draft:
        draft.touch()  # so that a place that cannot be written is refused before the work
        with target.reading(name) as present:
            before = file_checksum(present) if present.exists() and not overwrite else ""
        if before.encode() not in (target.read(receipt := f".{name}.distgnn") or b""):
            raise JobError(
                f"--out is {out}, which distgnn did not write, or which has changed since. Name "
                "another file, or add --overwrite to replace it."
            )
        beside = beside or open_folder(str(draft.parent))
        try:
            yield beside / scratch, name
            with (beside / scratch).reading(name) as written:
                shutil.move(written, draft)
            # With both, the file is known whether or not it is replaced in the end.
            target.write(receipt, f"format 1\n{file_checksum(draft)}\n{before}\n".encode())
        finally:
            beside.remove(scratch)


def write_pieces(path: Path, pieces: Iterable[pa.Table], csv: bool) -> int:
    """Write the pieces as one table, and return its length. There must be at least one piece."""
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
    """Flatten lists and escape formulas. Headers never start with a user's text."""
    columns = {}
    for name, column in zip(table.column_names, table.columns, strict=True):
        if pa.types.is_fixed_size_list(column.type):
            for index in range(column.type.list_size):
                columns[f"{name}_{index}"] = pc.list_element(column, index)
        else:
            columns[name] = _escaped(column) if is_text(column.type) else column
    return pa.table(columns)


def _escaped(text: pa.ChunkedArray) -> pa.ChunkedArray:
    """Put an apostrophe before what a spreadsheet would run. Quotes alone do not stop it."""
    risky = pc.and_not(*(pc.match_substring_regex(text, form) for form in (_FORMULA, _NUMBER)))
    return pc.if_else(risky, pc.utf8_replace_slice(text, 0, 0, "'"), text)
