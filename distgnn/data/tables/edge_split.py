"""Splits a table's edges by a column of parts or of times. A pair is in one part only."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from distgnn.data.config import DataConfig
from distgnn.data.dataset import SPLIT_NAMES, TEST, TRAIN, UNUSED, VALID
from distgnn.data.link_split import DEFAULT_FRACTIONS
from distgnn.data.splits import hold_out_validation, time_split
from distgnn.data.tables.dates import read_dates
from distgnn.data.tables.files import TableFile
from distgnn.data.tables.rows import first, listed, quoted
from distgnn.data.tables.split_column import SplitColumns, read_split, starts_as_split
from distgnn.data.tables.table import Table
from distgnn.errors import DataError

_VALID_EVERY = 10


def find_split_column(file: TableFile, unused: Sequence[str]) -> list[str]:
    """Name the column that says train, valid and test, if there is one."""
    rows = next(file.read(unused, lambda _: None), None) if unused else None
    found = [name for name in unused if rows and starts_as_split(rows.table[name])]
    if len(found) > 1:
        raise DataError(
            f"{file.path} has several splits: {listed(found)}. Set data.split_column to one."
        )
    return found


def split_edges(
    table: Table, pairs: NDArray[Any], config: DataConfig, notes: list[str]
) -> NDArray[Any] | None:
    """Return each row's split code, from the one column of `table`, unless that is no split.

    A pair belongs to the earliest part that lists it, and its rows in later parts are UNUSED.
    """
    low, high = np.sort(pairs, axis=1).astype(np.int64).T
    keys, pair = np.unique(np.where(low == high, -1, low << 32 | high), return_inverse=True)
    loops = keys < 0
    if config.time:
        codes, later = _by_time(table, pair, loops, config, notes)
    else:
        marked = read_split(table, SplitColumns((table.names[0],)))
        if not (config.split_column or (TRAIN in marked and (marked > TRAIN).any())):
            return None
        codes, later = _by_column(table, marked, pair, loops, notes)
        if not config.split_column:
            notes.append(f"The split is that of {listed(table.names)}, unless data.split is set.")
    if repeats := np.count_nonzero(later):
        notes.append(f"{repeats:,} rows repeat a pair of an earlier part, and are left out.")
    return np.where(later, UNUSED, codes[pair]).astype(np.int8)


def _by_column(
    table: Table, marked: NDArray[Any], pair: NDArray[Any], loops: NDArray[Any], notes: list[str]
) -> tuple[NDArray[Any], NDArray[Any]]:
    """Return each pair's part, and the rows that are not in their pair's part."""
    codes = np.full(len(loops), UNUSED, np.int8)
    for code in (TEST, VALID, TRAIN):
        codes[pair[marked == code]] = code
    later = marked != codes[pair]
    codes[loops] = UNUSED
    if VALID not in marked and np.count_nonzero(codes == TRAIN) > 1:
        notes.append("No edge is marked valid, so a tenth of the training edges validate.")
        hold_out_validation(codes, np.zeros_like(codes), _VALID_EVERY)
    for code in (TRAIN, TEST, VALID):
        if code not in codes:
            raise DataError(
                f"{table.where}, column {listed(table.names)}: no new pair is marked "
                f"{SPLIT_NAMES[code]}. Mark some, or leave that column out."
            )
    return codes, later


def _by_time(
    table: Table, pair: NDArray[Any], loops: NDArray[Any], config: DataConfig, notes: list[str]
) -> tuple[NDArray[Any], NDArray[Any]]:
    """Return each pair's part by its first time, and the rows that came after that part."""
    name, rows = table.names[0], table.rows
    if (times := read_dates(rows, name, config.day_first)) is None:
        times = table.numbers.read(rows, name, ", or set data.time to dates or numbers")
    if (row := first(np.isnan(times))) is not None:
        raise DataError(f"{rows.where(row, name)}: the time is empty. Fill it in, or drop the row.")
    earliest = np.full(len(loops), np.inf)
    np.minimum.at(earliest, pair, times)

    def written(time: float) -> str:
        return quoted(str(rows.table[name][int((times == time).argmax())].as_py()))

    config = replace(config, split=config.split or DEFAULT_FRACTIONS)
    place, labels = f"{table.where}, column {name!r}", -loops.astype(np.int8)
    codes = time_split(place, earliest, labels, config, written, notes, "edges")
    ends = np.array([np.inf, *(earliest[codes == code].max() for code in (TRAIN, VALID, TEST))])
    return codes, times > ends[codes[pair]]
