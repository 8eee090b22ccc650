"""Reads comma-separated numbers without a header, block by block, into one array."""

from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.csv
from numpy.typing import NDArray

from distgnn.data.checks import RESTORE
from distgnn.data.tables.text_blocks import utf8_blocks
from distgnn.errors import DataError

_LARGEST = np.iinfo(np.int32).max


def read_integers(path: Path, width: int | None, expected_rows: int | None = None) -> NDArray[Any]:
    """int32 [rows, width]. `expected_rows` only guides allocation; the caller checks the count."""
    return _read(path, np.int32, width, expected_rows, keep_blank=False)


def read_floats(path: Path, expected_rows: int | None = None) -> NDArray[Any]:
    """float32 [rows, width of the first row], with NaN for an empty value."""
    return _read(path, np.float32, None, expected_rows, keep_blank=False)


def read_optional_integers(path: Path) -> NDArray[Any]:
    """float64 [lines] of whole numbers, with NaN for a blank line or "nan"."""
    values = _read(path, np.float64, 1, None, keep_blank=True)
    check_whole(path, np.where(np.isnan(values), 0, values), first_row=1)
    return values[:, 0]


def read_optional_floats(path: Path) -> NDArray[Any]:
    """float64 [lines, width], with NaN for an empty value. A blank line is one if width is 1."""
    return _read(path, np.float64, None, None, keep_blank=True)


def check_whole(path: Path, values: NDArray[Any], first_row: int) -> None:
    """Check that `values`, [rows, width], converts to int32 without loss."""
    whole = (np.abs(values) <= _LARGEST) & (values == np.rint(values))
    if not whole.all():
        row, column = np.unravel_index(np.argmin(whole), whole.shape)
        value = values[row, column]
        shown = "an empty or NaN value" if np.isnan(value) else f"{value:.15g}"
        raise DataError(
            f"{path}, row {first_row + row}: found {shown} where a whole number of at most "
            f"{_LARGEST:,} belongs. Correct the row."
        )


def parse_row(path: Path, row: int, line: bytes, width: int) -> list[float]:
    """One line's `width` numbers, with NaN for an empty value."""
    values = [_parse_value(path, row, field) for field in line.split(b",")]
    if len(values) != width:
        raise DataError(
            f"{path}, row {row}: expected {width} value(s) but found {len(values)}. "
            f"Correct the row, unless the file was cut short. {RESTORE}"
        )
    return values


def _parse_value(path: Path, row: int, field: bytes) -> float:
    field = field.strip()
    if len(field) > 1 and field.startswith(b'"') and field.endswith(b'"'):
        field = field[1:-1].strip()
    try:
        # Python would read 1_0 as ten.
        return float(field.replace(b"_", b"?") or b"nan")
    except ValueError:
        shown = field[:40].decode(errors="replace")
        raise DataError(
            f"{path}, row {row}: {shown!r} is not a number. Write plain numbers with decimal "
            "points, separate a row's values with commas, and add no header or comment."
        ) from None


def _parse_block(
    path: Path, block: bytes, width: int, first_row: int, keep_blank: bool
) -> NDArray[Any]:
    """float64 [rows, width]. That holds any id exactly, even one that is spelled 3.0 or 3e0."""
    names = [str(column) for column in range(width)]
    try:
        table = pyarrow.csv.read_csv(
            pa.BufferReader(block),
            pyarrow.csv.ReadOptions(column_names=names, block_size=len(block) + 1),
            # Quotes are left to the slow path, where an unclosed one cannot swallow lines.
            pyarrow.csv.ParseOptions(ignore_empty_lines=not keep_blank, quote_char=False),
            pyarrow.csv.ConvertOptions(
                column_types=dict.fromkeys(names, pa.float64()), null_values=[""]
            ),
        )
    except pa.ArrowInvalid:
        # Line by line: this either names the bad row or copes with stray spaces and quotes.
        lines = [line for line in block.splitlines() if keep_blank or line.strip()]
        rows = [parse_row(path, row, line, width) for row, line in enumerate(lines, first_row)]
        return np.array(rows, np.float64).reshape(-1, width)
    return np.stack([column.to_numpy() for column in table.columns]).T


def _read(
    path: Path, dtype: type, width: int | None, expected_rows: int | None, keep_blank: bool
) -> NDArray[Any]:
    out: NDArray[Any] = np.empty(0, dtype)
    rows = 0
    for block in utf8_blocks(path, []):
        if not keep_blank and block.isspace():
            continue
        width = width or block.lstrip().partition(b"\n")[0].count(b",") + 1
        keep_blank &= width == 1  # a wider row of empty values has its commas
        values = _parse_block(path, block, width, rows + 1, keep_blank)
        if dtype is np.int32:
            check_whole(path, values, rows + 1)
        end = rows + len(values)
        if end > len(out):
            # Growing with the data, in place, means that a false count cannot exhaust memory.
            room = (
                min(2 * end, expected_rows) if expected_rows and end <= expected_rows else 2 * end
            )
            out.resize((room, width), refcheck=False)
        with np.errstate(over="ignore"):
            out[rows:end] = values
        rows = end
    out.resize((rows, width or 0), refcheck=False)
    return out
