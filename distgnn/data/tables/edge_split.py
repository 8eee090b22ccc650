"""Splits a table's edges by a column of parts or of times. A pair is in one part only.

Arrays with a row for each edge or pair are made block by block, and may be mapped from disk.
"""

from collections.abc import Sequence
from dataclasses import replace
from itertools import product
from typing import Any

import numpy as np
from numpy.typing import NDArray

from distgnn.data.config import DataConfig
from distgnn.data.dataset import SPLIT_NAMES, TEST, TRAIN, UNLABELLED, UNUSED, VALID
from distgnn.data.link_split import DEFAULT_FRACTIONS
from distgnn.data.splits import count_parts, hold_out_validation, time_split
from distgnn.data.tables.cells import is_text
from distgnn.data.tables.dates import read_dates
from distgnn.data.tables.files import TableFile
from distgnn.data.tables.id_index import IdIndex
from distgnn.data.tables.rows import Rows, first, listed, quoted
from distgnn.data.tables.split_column import SplitColumns, read_split, starts_as_split
from distgnn.data.tables.table import Table
from distgnn.errors import DataError
from distgnn.pieces import distinct, joined, places_of, selected, spans, taken, zeros

_VALID_EVERY = 10
_FIX = ", or set data.time to dates or numbers"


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
    pair, count, loops = _numbered(pairs)
    if config.time:
        codes, later = _by_time(table, pair, count, loops, config, notes)
    else:
        column = SplitColumns((table.names[0],))
        marked = joined(read_split(replace(table, rows=r), column) for r in table.rows.blocks())
        sizes = count_parts(marked)
        if not (config.split_column or (sizes[TRAIN] and sizes[VALID] + sizes[TEST])):
            return None
        codes, later = _by_column(table, marked, pair, count, loops, notes)
        if not config.split_column:
            notes.append(f"The split is that of {listed(table.names)}, unless data.split is set.")
    if repeats := np.count_nonzero(later):
        notes.append(f"{repeats:,} rows repeat a pair of an earlier part, and are left out.")
    return joined(np.where(later[some], UNUSED, codes[pair[some]]) for some in spans(len(pair)))


def _numbered(pairs: NDArray[Any]) -> tuple[NDArray[Any], int, slice]:
    """Return each row's pair, the number of pairs, and the one that stands for any self-loop."""

    def keys(some: slice) -> NDArray[Any]:
        low, high = np.sort(pairs[some], axis=1).astype(np.int64).T
        return np.where(low == high, -1, low << 32 | high)

    def numbers(block: NDArray[Any]) -> NDArray[Any]:
        order = np.argsort(block)  # so that the search goes through `known` once
        block[order] = np.searchsorted(known, block[order])
        return block

    known = distinct(map(keys, spans(len(pairs))))
    pair = joined(numbers(keys(some)) for some in spans(len(pairs)))
    return pair, len(known), slice(int(known[0] < 0))


def _by_column(
    table: Table,
    marked: NDArray[Any],
    pair: NDArray[Any],
    count: int,
    loops: slice,
    notes: list[str],
) -> tuple[NDArray[Any], NDArray[Any]]:
    """Return each pair's part, and the rows that are not in their pair's part."""
    codes = zeros((count,), np.int8)  # UNUSED
    for code, some in product((TEST, VALID, TRAIN), spans(len(pair))):
        codes[pair[some][marked[some] == code]] = code
    later = joined(marked[some] != codes[pair[some]] for some in spans(len(pair)))
    codes[loops] = UNUSED
    if not count_parts(marked)[VALID] and count_parts(codes)[TRAIN] > 1:
        notes.append("No edge is marked valid, so a tenth of the training edges validate.")
        hold_out_validation(codes, None, _VALID_EVERY)
    sizes = count_parts(codes)
    for code in (TRAIN, TEST, VALID):
        if not sizes[code]:
            raise DataError(
                f"{table.where}, column {listed(table.names)}: no new pair is marked "
                f"{SPLIT_NAMES[code]}. Mark some, or leave that column out."
            )
    return codes, later


def _by_time(
    table: Table, pair: NDArray[Any], count: int, loops: slice, config: DataConfig, notes: list[str]
) -> tuple[NDArray[Any], NDArray[Any]]:
    """Return each pair's part by its first time, and the rows that came after that part."""
    name, rows, times = table.names[0], table.rows, _times(table, config)
    earliest, labels = zeros((count,), np.float64), zeros((count,), np.int8)
    earliest[:], labels[loops] = np.inf, UNLABELLED
    for some in spans(len(pair)):
        if (row := first(np.isnan(times[some]))) is not None:
            place = rows.where(some.start + row, name)
            raise DataError(f"{place}: the time is empty. Fill it in, or drop the row.")
        np.minimum.at(earliest, pair[some], times[some])

    def written(time: float) -> str:
        return quoted(str(rows.table[name][int(places_of(times, time)[0])].as_py()))

    config = replace(config, split=config.split or DEFAULT_FRACTIONS)
    place = f"{table.where}, column {name!r}"
    codes = time_split(place, earliest, labels, config, written, notes, "edges")
    lasts = [selected(earliest, codes, code).max() for code in (TRAIN, VALID, TEST)]
    ends = np.array([np.inf, *lasts])
    return codes, joined(times[some] > ends[codes[pair[some]]] for some in spans(len(pair)))


def _times(table: Table, config: DataConfig) -> NDArray[Any]:
    """float64, with NaN where a cell is empty."""
    name, rows, numbers = table.names[0], table.rows, table.numbers

    def read(some: Rows) -> NDArray[Any]:
        if (times := read_dates(some, name, config.day_first)) is not None:
            return times
        return numbers.read(some, name, _FIX)

    if not is_text(rows.table[name].type):
        return joined(map(read, rows.blocks()))
    if all(numbers.are_plain(some, name) for some in rows.blocks()):
        return joined(numbers.read(some, name, _FIX) for some in rows.blocks())
    # Any cell may tell how the others are meant, so one of each spelling is read together.
    spellings = IdIndex(rows.table[name].unique().fill_null("").unique())
    codes = joined(
        spellings.find(some.table[name].combine_chunks().fill_null("")) for some in rows.blocks()
    )
    firsts = np.full(len(spellings.ids), len(rows))
    for some in spans(len(rows)):
        np.minimum.at(firsts, codes[some], np.arange(some.start, some.stop))
    return taken(read(rows.take(firsts)), codes)
