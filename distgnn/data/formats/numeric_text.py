"""Reads comma-separated numbers without a header, in pieces that any builder can parse."""

import re
from collections.abc import Iterator
from functools import partial
from itertools import chain
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from distgnn import pieces
from distgnn.data.checks import RESTORE, damaged
from distgnn.data.tables.rows import quoted
from distgnn.data.tables.text import read_csv
from distgnn.data.tables.text_blocks import utf8_blocks
from distgnn.errors import DataError

_LARGEST = np.iinfo(np.int32).max
_NOT_A_NUMBER = re.compile(r"(?s)Row #(\d+): .*? invalid value '(.*)'")


class _Block(NamedTuple):
    lines: bytes
    width: int
    first_row: int


def read_integers(path: Path, width: int | None) -> NDArray[Any]:
    """int32 [rows, width]."""
    return _read(path, np.int32, width, keep_blank=False)


def read_floats(path: Path) -> NDArray[Any]:
    """float32 [rows, width of the first row], with NaN for an empty value."""
    return _read(path, np.float32, None, keep_blank=False)


def read_optional_floats(path: Path) -> NDArray[Any]:
    """float64 [lines, width], with NaN for an empty value. A blank line is one if width is 1."""
    return _read(path, np.float64, None, keep_blank=True)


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


def parse_numbers(path: Path, lines: bytes, width: int, first_row: int) -> NDArray[Any]:
    """float64 [lines, width], with NaN for an empty value. That holds any id exactly."""
    try:
        table, others = read_csv(lines, ",", list(map(str, range(width))), pa.float64())
    except pa.ArrowInvalid as error:
        if not (bad := _NOT_A_NUMBER.search(str(error))):
            raise damaged(path, error) from error
        raise DataError(
            f"{path}, row {first_row + int(bad[1]) - 1}: {quoted(bad[2])} is not a number. Write "
            "plain numbers with decimal points, separate a row's values with commas, and add no "
            "header or comment."
        ) from None
    if others:
        raise DataError(
            f"{path}, row {first_row + others[0].number - 1}: expected {width} value(s) but found "
            f"{others[0].actual_columns}. Correct the row, unless the file was cut short. {RESTORE}"
        )
    return np.stack([column.to_numpy() for column in table.columns]).T


def _without_blank_lines(block: bytes) -> bytes:
    text = np.frombuffer(b"\n" + block, np.uint8)
    if not (text[np.flatnonzero(text[1:] == ord("\n"))] <= ord(" ")).any():  # much the faster
        return block
    return re.sub(rb"(?m)^[ \t]*\n", b"", block)


def _read(path: Path, dtype: type, width: int | None, keep_blank: bool) -> NDArray[Any]:
    step = f"parsing {path.parent.name}/{path.name}"
    parsed = pieces.map_pieces(
        step, partial(_parse, path, dtype), _batches(path, width, keep_blank)
    )
    blocks = (piece["values"] for piece in parsed)
    if (top := next(blocks, None)) is None:
        return np.empty((0, width or 0), dtype)
    return pieces.joined(chain([top], blocks))


def _batches(path: Path, width: int | None, keep_blank: bool) -> Iterator[list[_Block]]:
    batch, row = list[_Block](), 1
    for block in utf8_blocks(path, []):
        if not keep_blank and block.isspace():
            continue
        width = width or block.lstrip().partition(b"\n")[0].count(b",") + 1
        keep_blank &= width == 1  # a wider row of empty values has its commas
        if lines := block if keep_blank else _without_blank_lines(block):
            batch.append(_Block(lines, width, row))
            row += lines.count(b"\n")
        if sum(len(some.lines) for some in batch) >= pieces.BLOCK_BYTES:
            yield batch
            batch = []
    if batch:
        yield batch


def _parse(path: Path, dtype: type, batch: list[_Block]) -> pieces.Arrays:
    found = list[NDArray[Any]]()
    for block in batch:
        values = parse_numbers(path, *block)
        if dtype is np.int32:
            check_whole(path, values, block.first_row)
        with np.errstate(over="ignore"):
            found.append(values.astype(dtype, order="C"))
    return {"values": np.concatenate(found)}
