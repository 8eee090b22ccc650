"""Reads a column as text, as ids, or as numbers with either decimal mark and any grouping."""

import unicodedata
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from distgnn.data.tables.rows import Rows, first, quoted
from distgnn.errors import DataError

# Missing values, only among numbers: as an id, a class or a category, "NA" is a value.
NO_NUMBER = r"(?i)^(na|n/a|n\.a\.|#n/a|#na|<na>|-?nan|null|none|\\n|[-–—?.])$"
_CODE = r"^0\d+$"
# Not 1,000 or 1.000, whose digits may be grouped.
_FLOAT_ID = r"^-?(0|[1-9]\d*)([.,](\d{1,2}|\d{4,})|([.,]\d+)?[eE]\+\d\d)$"
_ASCII = str.maketrans("\u00a0\u202f０１２３４５６７８９", "  0123456789")
_SPACED_GROUPS = r"^[+-]?[1-9]\d{0,2}([ \x{a0}\x{202f}'’]\d{3})+([.,]\d*)?$"
# What a spreadsheet makes of a number: #DIV/0!, a column too narrow, (2.5), $3, 12% or 4-.
_FORMATTED = (
    r"^(#[\p{Lu}/0¡¿]+[!?]|Err:\d+|#{3,}|\(\p{Sc}?[\d.,]+\)|-?\p{Sc}\s*-?[\d.,]+"
    r"|[+-]?[\d.,]+[\s\p{Zs}]*[%\p{Sc}]|[\d.,]+-)$"
)
_SAMPLE, _FEW_VALUES = 1000, 20
_FLOAT32_MAX = float(np.finfo(np.float32).max)


def _spelling(point: str, group: str) -> str:
    whole = rf"(\d+|[1-9]\d{{0,2}}([{group}]\d{{3}})+)"
    return rf"(?i)^[+-]?(({whole}([{point}]\d*)?|[{point}]\d+)(e[+-]?\d+)?|inf|infinity)$"


_SPELLINGS = {".": _spelling(".", ","), ",": _spelling(",", ".")}


def is_text(kind: pa.DataType) -> bool:
    return pa.types.is_large_string(kind) or pa.types.is_string(kind)


def is_numeric(kind: pa.DataType) -> bool:
    return pa.types.is_integer(kind) or pa.types.is_floating(kind) or pa.types.is_decimal(kind)


def is_list(kind: pa.DataType) -> bool:
    types = pa.types
    return types.is_list(kind) or types.is_large_list(kind) or types.is_fixed_size_list(kind)


def as_text(rows: Rows, name: str) -> pa.Array:
    """The column as trimmed text, null where empty. Floats that are all whole lose their ".0"."""
    column = rows.table[name].combine_chunks()
    try:
        if pa.types.is_floating(column.type):
            column = column.cast(pa.float64())
            column = pc.if_else(pc.is_nan(column), None, column)
            if pc.all(pc.and_(pc.equal(pc.floor(column), column), pc.is_finite(column))).as_py():
                column = column.cast(pa.int64(), safe=False)
        text = pc.utf8_trim_whitespace(column.cast(pa.large_string()))
    except pa.ArrowException:
        raise DataError(
            f"{rows.where(0, name)} holds {column.type}, where text or numbers belong."
        ) from None
    empty = pc.equal(text, "")
    return pc.if_else(empty, None, text) if pc.any(empty).as_py() else text


def as_categories(rows: Rows, name: str) -> pa.Array:
    """The column as text, with TRUE and False in lower case, since spreadsheets change those."""
    text = normalised(as_text(rows, name))
    distinct = text.unique().drop_null()
    flags = len(distinct) <= 6 and set(pc.utf8_lower(distinct).to_pylist()) <= {"true", "false"}
    return pc.utf8_lower(text) if flags else text


def normalised(text: pa.Array) -> pa.Array:
    """Normalise to Unicode NFC, since macOS may store "ö" as "o" and a combining accent."""
    if not pc.any(pc.match_substring_regex(text, r"\p{Mn}")).as_py():
        return text
    coded = text.dictionary_encode()
    values = [unicodedata.normalize("NFC", value) for value in coded.dictionary.to_pylist()]
    return pa.array(values, text.type).take(coded.indices)


def is_code(text: pa.Array) -> bool:
    """Whether any value is digits with a leading zero, such as the postcode 02134."""
    return bool(pc.any(pc.match_substring_regex(text, _CODE)).as_py())


def is_dirty_numeric(text: pa.Array, fraction: float) -> bool:
    """Whether these are quantities with bad cells, not categories such as 1, 2, 3 and "4+".

    `fraction` of the cells are numbers.
    """
    if fraction == 1 or is_code(text):
        return False
    formatted = pc.mean(pc.match_substring_regex(text, _FORMATTED)).as_py() or 0
    many = len(text.unique().drop_null()) > _FEW_VALUES
    return fraction + formatted > 0.5 and (many or bool(fraction and formatted))


def first_non_number(text: pa.Array) -> int | None:
    """The first cell that is no number, or is a code."""
    return first(pc.or_(pc.invert(_are_numbers(text)), pc.match_substring_regex(text, _CODE)))


def heads_numbers(text: pa.Array, row: int) -> bool:
    """Whether one cell is a word, and the others are numbers or missing."""
    numbers = _are_numbers(text)
    return numbers[row].as_py() is False and numbers.false_count == 1 and numbers.true_count > 0


class Numbers:
    """Parses one table's numbers. The other cells decide what an ambiguous 1,234 or 1.234 is."""

    def __init__(self, decimal: str | None, delimiter: str | None) -> None:
        self._given, self._delimiter = decimal, delimiter
        self._seen: set[str] = set()
        self.typed = delimiter is None
        """Whether the file stores each column's type, so that its text is meant as text."""

    def detect_marks(self, rows: Rows, names: list[str]) -> None:
        """Note which decimal marks the first rows of these columns use."""
        for name in names:
            if is_text(rows.table[name].type):
                marks = self._marks(_cleaned(rows.table[name][:_SAMPLE].combine_chunks()))
                self._seen.update(marks if len(marks) == 1 else ())

    def fraction(self, rows: Rows, name: str) -> float:
        """The fraction of a column's filled cells that are numbers."""
        kind = rows.table[name].type
        if not is_text(kind):
            return float(is_numeric(kind))
        text = as_text(rows, name)
        if _cast(text) is not None:
            return 1.0
        return float(pc.mean(_are_numbers(text)).as_py() or 0)

    def are_plain(self, rows: Rows, name: str) -> bool:
        """Whether a column of text holds numbers that no other cell could give another meaning."""
        return self._likely_mark() == "." and _cast(as_text(rows, name)) is not None

    def read(self, rows: Rows, name: str, fix: str) -> NDArray[Any]:
        """float64, with NaN where a cell is missing. `fix` ends the message about a bad cell."""
        column = rows.table[name]
        if is_numeric(column.type) or pa.types.is_boolean(column.type):
            values = column.cast(pa.float64(), safe=False)
        else:
            values = self._parse(rows, name, fix)
        numbers = values.to_numpy(zero_copy_only=False)
        if (row := first(np.abs(numbers) > _FLOAT32_MAX)) is not None:
            raise DataError(
                f"{rows.where(row, name)}: {quoted(column[row].as_py())} is infinite, or too "
                f"large for float32. Replace it with a finite number{fix}."
            )
        return numbers

    def _parse(self, rows: Rows, name: str, fix: str) -> pa.Array:
        text = as_text(rows, name)
        likely = self._likely_mark()
        if likely == "." and (plain := _cast(text)) is not None:
            return plain
        text = _cleaned(text)
        marks = self._marks(text)
        if not marks:
            fits = {m: pc.match_substring_regex(text, _SPELLINGS[m]) for m in self._given or ".,"}
            mark = max(fits, key=lambda m: pc.sum(fits[m]).as_py())
            row = first(pc.invert(fits[mark])) or 0
            raise DataError(
                f"{rows.where(row, name)}: {quoted(text[row].as_py())} is not a number with the "
                f"decimal mark {mark!r}. Correct it{fix}."
            )
        mark = marks[0] if len(marks) == 1 else likely or "."
        if len(marks) == 1:
            self._seen.add(mark)
        elif not self._seen or not likely:
            # A comma may group digits in any file; a point only where commas are decimal.
            ambiguous = first(pc.match_substring_regex(text, "," if likely else "[.,]"))
            if ambiguous is not None:
                raise DataError(
                    f"{rows.where(ambiguous, name)}: {quoted(text[ambiguous].as_py())} may have a "
                    "decimal mark or a thousands separator. Set data.decimal to point or comma."
                )
        text = pc.replace_substring(text, "," if mark == "." else ".", "")
        return pc.replace_substring(text, ",", ".").cast(pa.float64())

    def _likely_mark(self) -> str | None:
        if self._given or len(self._seen) == 1:
            return self._given or next(iter(self._seen))
        return None if self._seen or self._delimiter == ";" else "."

    def _marks(self, text: pa.Array) -> list[str]:
        """The decimal marks under which every cell is a number."""
        return [
            mark
            for mark in self._given or ".,"
            if pc.all(pc.match_substring_regex(text, _SPELLINGS[mark]), min_count=0).as_py()
        ]


def _are_numbers(text: pa.Array) -> pa.Array:
    """Whether each cell is a number; null where it is missing."""
    text = _cleaned(text)
    return pc.or_(*(pc.match_substring_regex(text, form) for form in _SPELLINGS.values()))


def _cast(text: pa.Array) -> pa.Array | None:
    try:
        text[:_SAMPLE].cast(pa.float64())  # failing is slow, so fail early
        return text.cast(pa.float64())
    except pa.ArrowInvalid:
        return None


def _cleaned(text: pa.Array) -> pa.Array:
    text = pc.replace_substring(text, "−", "-")
    spaced = pc.match_substring_regex(text, _SPACED_GROUPS)
    if pc.any(spaced).as_py():
        text = pc.if_else(spaced, pc.replace_substring_regex(text, r"[^\d.,+-]", ""), text)
    absent = pc.or_(pc.equal(text, ""), pc.match_substring_regex(text, NO_NUMBER))
    return pc.if_else(absent, None, text)


def id_column(rows: Rows, name: str, key: str) -> pa.Array:
    """Read ids as text, so that the integer 7 of one file equals the "7" of another."""
    column = rows.table[name]
    if pa.types.is_floating(column.type):
        values = column.to_numpy()
        exact = 2.0 ** (np.finfo(values.dtype).nmant + 1)
        if (row := first((np.abs(values) >= exact) | (values % 1 > 0))) is not None:
            raise DataError(
                f"{rows.where(row, name)}: {values[row]} is a float that is no exact id. Store "
                f"ids as integers or text, or set {key} to another column."
            )
    text = as_text(rows, name)
    if text.null_count:
        raise DataError(
            f"{rows.where(first(text.is_null()) or 0, name)}: the id is empty. Fill it in, remove "
            f"the row, or set {key} to another column."
        )
    return text


def plain_integers(ids: pa.Array) -> pa.Array:
    """Spell pandas' 7.0 and NumPy's 7.000000e+00 as 7, unless other ids are fractions."""
    floats = pc.match_substring_regex(ids, _FLOAT_ID)
    if not pc.any(floats).as_py():
        return ids
    values = pc.replace_substring(ids.filter(floats), ",", ".").cast(pa.float64()).to_numpy()
    if (values % 1 > 0).any():
        return ids
    if (row := first(np.abs(values) >= 2.0**53)) is not None:
        raise DataError(
            f"The id {quoted(ids.filter(floats)[row].as_py())} was written as a float, and may "
            "have lost digits. Export the table again, with its ids as integers or text."
        )
    return pc.replace_with_mask(ids, floats, pa.array(values.astype(np.int64)).cast(ids.type))


def plain_ids(ids: pa.Array) -> pa.Array:
    """One spelling for ids that differ only in how a number, an accent or a space is written."""
    odd = pc.invert(pc.string_is_ascii(ids))
    if pc.any(odd).as_py():
        plain = [
            unicodedata.normalize("NFC", x).translate(_ASCII) for x in ids.filter(odd).to_pylist()
        ]
        ids = pc.replace_with_mask(ids, odd, pa.array(plain, ids.type))
    return plain_integers(ids)


def check_distinct(rows: Rows, name: str, ids: pa.Array) -> None:
    codes = ids.dictionary_encode().indices.to_numpy()
    if (row := first(codes != np.arange(len(codes)))) is not None:
        raise DataError(
            f"{rows.where(row, name)}: the id {quoted(ids[row].as_py())} is also at "
            f"{rows.where(codes[row])}. Give each node one row, or set data.id to the column "
            "that tells them apart."
        )


def as_integers_or_text(ids: pa.Array) -> pa.Array:
    """Convert text to integers, unless that would change a value such as "007"."""
    if pc.all(pc.match_substring_regex(ids, r"^(0|-?[1-9]\d{0,19})$")).as_py():
        for kind in (pa.int64(), pa.uint64()):
            try:
                return ids.cast(kind)
            except pa.ArrowInvalid:
                continue
    return ids


def id_order(ids: pa.Array) -> NDArray[Any]:
    """Sort ids. Nodes are numbered in this order, so the order of rows never matters."""
    return pc.sort_indices(as_integers_or_text(ids)).to_numpy().astype(np.int64)
