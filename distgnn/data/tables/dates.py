"""Reads a column of dates or times, however they are spelt, as seconds since 1970."""

import re
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from distgnn.data.tables.cells import NO_NUMBER, as_text, is_text
from distgnn.data.tables.rows import Rows, first, index_of, quoted
from distgnn.errors import DataError

_MONTH = r"(jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*\.?"
_DAY = r"\d\d?(st|nd|rd|th|\.)?"
_YEAR_FIRST = r"\d{4}([-/.]\d\d?[-/.]\d\d?|-(0[1-9]|1[0-2])$|\d{4}T\d{4,6}Z?$)"
_YEAR_LAST = (
    r"\d\d?([-/]\d\d?[-/]\d\d(\d\d)?|\.\d\d?\.\d{4}|\.\d\d\.\d\d)|(0[1-9]|1[0-2])/(19|20)\d\d"
)
_IN_WORDS = (
    rf"([a-z]+,? )?({_DAY}[- ]?{_MONTH}[-, ]*\d\d(\d\d)?|{_MONTH}[- ]({_DAY}[-, ]+)?\d{{4}}"
    rf"|{_MONTH} +{_DAY} [\d:]+ (\S+ )?\d{{4}}|\d{{4}}[- ]{_MONTH}[- ]{_DAY})"
)
DATE = rf"(?i)^({_YEAR_FIRST}|{_YEAR_LAST}|{_IN_WORDS})((T|,? +)\d\d?[:.]?\d\d.*)?$"
_NO_DATE = rf"{NO_NUMBER}|^(nat|0000-00-00.*)$"
_TWO_NUMBERS = r"^(?P<a>\d\d?)(?P<mark>[-/.])(?P<b>\d\d?)[-/.](?P<rest>.*)"
_PER_SECOND = {"s": 1, "ms": 1e3, "us": 1e6, "ns": 1e9}
_SAMPLE = 1000


def read_dates(rows: Rows, name: str, day_first: bool | None) -> NDArray[Any] | None:
    """float64 seconds since 1970, with NaN where a cell is empty. None if these are not dates.

    `day_first` decides whether 03/04/2024 is in April, if no other cell of the column does.
    A time without a zone is taken as UTC.
    """
    column = rows.table[name]
    if pa.types.is_date(column.type):
        column = column.cast(pa.timestamp("s"), safe=False)
    if pa.types.is_timestamp(column.type):
        ticks = column.cast(pa.int64()).cast(pa.float64(), safe=False)
        return np.asarray(ticks.to_numpy(zero_copy_only=False) / _PER_SECOND[column.type.unit])
    if not is_text(column.type):
        return None
    text = as_text(rows, name)
    values = text.unique().drop_null()
    values = values.filter(pc.invert(pc.match_substring_regex(values, _NO_DATE)))
    sample = values[:: max(1, len(values) // _SAMPLE)]
    if (pc.mean(pc.match_substring_regex(sample, DATE)).as_py() or 0) <= 0.5:
        return None
    codes = index_of(text, values)
    shown = shows_day_first(values)
    seconds = _parse(values, day_first if shown is None else shown)
    if np.isnan(seconds).mean() > 0.5:  # such as the codes 20-45-77
        return None
    if (bad := first(np.isnan(seconds))) is not None:
        raise DataError(
            f"{rows.where(first(codes == bad) or 0, name)}: {quoted(values[bad].as_py())} is not "
            "a date like the others in its column. Correct it, or leave it empty."
        )
    if shown is None and day_first is None:
        parts = pc.extract_regex(values, _TWO_NUMBERS)
        a, b = (pc.struct_field(parts, part).cast(pa.int8()) for part in "ab")
        if (unclear := first(pc.not_equal(a, b))) is not None:
            raise DataError(
                f"{rows.where(first(codes == unclear) or 0, name)}: "
                f"{quoted(values[unclear].as_py())} may start with the day or with the month. Set "
                "data.day_first to true or false."
            )
    return np.append(seconds, np.nan)[codes]


def shows_day_first(text: pa.Array) -> bool | None:
    """Whether dates such as 03/04/2024 start with the day, if any of them shows it."""
    parts = pc.extract_regex(text, _TWO_NUMBERS)
    a, b = (pc.struct_field(parts, part).cast(pa.int8()).drop_null().to_numpy() for part in "ab")
    if lead := int((a > 12).sum()) - int((b > 12).sum()):
        return lead > 0
    return pc.any(pc.equal(pc.struct_field(parts, "mark"), ".")).as_py() or None


def _parse(values: pa.Array, day_first: bool | None) -> NDArray[Any]:
    """Seconds, with NaN for what is no date."""
    import pandas as pd  # slow to import

    # pandas would take the order as a hint, and swap a cell that contradicts it.
    order = r"\3/\1/\4" if day_first else r"\1/\3/\4"
    values = pc.replace_substring_regex(values, _TWO_NUMBERS, order)
    valid = pc.and_not(
        pc.match_substring_regex(values, DATE),
        pc.match_substring_regex(values, r"^(1[3-9]|[2-9]\d)/\d\d?/"),
    )
    # pandas knows no names of zones, and those are ambiguous.
    values = pc.replace_substring_regex(values, r"(:\d\d( ?[AP]M)?) [A-Z]{2,3}T\b", r"\1")
    values = pc.replace_substring_regex(values, r"\[[\w/+-]+\]$", "")  # as Neo4j and Java add
    text = pc.if_else(valid, values, None).to_pandas()
    seconds = np.full(len(text), np.nan)
    for spelling in ("ISO8601", *_common_spellings(text.dropna()[:1].tolist()), "mixed"):
        todo = np.isnan(seconds)
        dates = pd.to_datetime(text[todo], format=spelling, errors="coerce", utc=True)
        seconds[todo] = (dates - pd.Timestamp(0, unit="s", tz="UTC")).dt.total_seconds()
    return seconds


def _common_spellings(examples: list[str]) -> list[str]:
    """The formats of these cells, with which pandas parses much faster than cell by cell."""
    from pandas.tseries.api import guess_datetime_format

    found = (guess_datetime_format(example) for example in examples)
    return [spelling for spelling in found if spelling and not re.match(r"%d\W%m", spelling)]
