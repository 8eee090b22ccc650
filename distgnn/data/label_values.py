"""What a label's values mean: quantities, true and false, or "no label"."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from distgnn.data.config import DataConfig, LabelValue
from distgnn.data.tables.cells import is_text
from distgnn.data.tables.rows import listed, quoted
from distgnn.data.text import FLAG_PAIRS
from distgnn.errors import DataError

FLAGS = {word: bool(place) for pair in FLAG_PAIRS for place, word in enumerate(pair)}
_NO_LABEL = (
    *("unknown", "unk", "unlabelled", "unlabeled", "no label", "not labelled", "not labeled"),
    *("missing", "n/a", "n.a.", "#n/a", "<na>", "nan", "null", "\\n", "?", "-"),
    *("not available", "not known", "(blank)", "(null)", "??", "???", "--", "–", "—"),
)
# Also a severity, North America, and states that a case may be in.
_DOUBTFUL = ("none", "na", "tbd", "undefined", "unclassified", "unassigned")
_PLACEHOLDERS = (-1, -99, -100, -999, -9999)
_NUMBER = r"^[+-]?(\d+\.?\d*|\.\d+)(e[+-]?\d+)?$"
_FEW_CLASSES = 20


def are_quantities(distinct: NDArray[Any], rows: int) -> bool:
    """Whether these are fractions, or many integers that are not codes counted from 0 or 1."""
    if len(distinct) <= 2:
        return False
    if (distinct % 1).any():
        return True
    codes = distinct.min() in (0, 1) and np.ptp(distinct) == len(distinct) - 1
    return len(distinct) > _FEW_CLASSES and not (codes and rows >= 5 * len(distinct))


def matching(values: pa.Array, wanted: Sequence[LabelValue]) -> NDArray[Any]:
    """Find the values that a job names, in any letter case. YAML reads `yes` as true."""
    words, numbers = _read(values)
    found = np.zeros(len(values), bool)
    for value in wanted:
        if isinstance(value, bool):
            found |= _among(words, [word for word in FLAGS if FLAGS[word] == value])
            found |= numbers == value
        else:
            word, number = _read(pa.array([str(value).strip()]))
            found |= _among(words, word.to_pylist()) | (numbers == number[0])
    return found


def find_unlabelled(
    place: str, values: pa.Array, counts: NDArray[Any], config: DataConfig, notes: list[str]
) -> NDArray[Any]:
    """Say which distinct values, of which there are `counts`, mean "no label"."""
    if (given := config.unlabelled) is not None:
        found = matching(values, given if isinstance(given, tuple) else [given])
    elif config.version == 1:
        found = np.zeros(len(values), bool)
    else:
        found = _usual(place, values, counts, config)
    if found.any():
        notes.append(
            f"{counts[found].sum():,} labels are {listed(values.filter(found).to_pylist())}, taken "
            "as no label." + " data.unlabelled can say otherwise." * (given is None)
        )
    return found


def require_found(place: str, config: DataConfig, found: bool) -> None:
    """Refuse a `data.unlabelled` that names nothing, since a typo would be trained as a class."""
    if not found and (given := config.unlabelled) not in (None, ()):
        shown = listed(given if isinstance(given, tuple) else [given])
        raise DataError(f"{place} has no label {shown}. Correct data.unlabelled, or leave it out.")


def _usual(place: str, values: pa.Array, counts: NDArray[Any], config: DataConfig) -> NDArray[Any]:
    words, numbers = _read(values)
    found, doubtful = _among(words, _NO_LABEL), _among(words, _DOUBTFUL)
    if _among(words, ["+", "++"]).any():  # a scale of signs
        found &= ~_among(words, ["-", "--"])
    placeholder = np.isin(numbers, _PLACEHOLDERS)
    rest = ~(found | doubtful | placeholder)
    numeric = rest & ~np.isnan(numbers)

    def unclear(which: NDArray[Any], other: str) -> DataError:
        value = quoted(values[int(which.argmax())].as_py())
        every = ", ".join(map(quoted, values.filter(found | which).to_pylist()))
        others = ", ".join(map(quoted, values.filter(found).to_pylist()))
        return DataError(
            f"{place}: {value} may be {other}, or mean that there is no label. Set data.unlabelled "
            f"to [{every}] if it means that, and else to [{others}]."
        )

    if doubtful.any():
        names = values.filter(rest)
        are_codes = pc.all(pc.match_substring_regex(names, r"^[A-Z]{2,5}$")).as_py()
        if (numeric | _among(words, list(FLAGS)))[rest].all():
            found |= doubtful
        elif not are_codes:
            found |= _among(words, ["na"])  # as R writes it
        if (doubtful & ~found).any() and rest.sum() > 1:
            raise unclear(doubtful & ~found, "a class")
    # With one other class, or other negative numbers, -1 is a value like those.
    if len(np.unique(numbers[placeholder])) != 1 or rest.sum() < 2 or (numbers[rest] < 0).any():
        return found
    kind = config.label_kind
    many = are_quantities(np.unique(numbers[numeric]), counts[numeric].sum())
    if kind != "regression" and not (kind is None and many):
        return found | placeholder
    if many and (numbers[placeholder][0] != -1 or counts[placeholder].sum() > counts[rest].max()):
        raise unclear(placeholder, "a quantity")
    return found


def _read(values: pa.Array) -> tuple[pa.Array, NDArray[Any]]:
    """Return each value as a word in lower case, and as a number, or else null and NaN."""
    if not is_text(values.type):
        numbers = values.cast(pa.float64(), safe=False).to_numpy(zero_copy_only=False)
        words = values.cast(pa.string()) if pa.types.is_boolean(values.type) else None
        return pa.nulls(len(values), pa.string()) if words is None else words, numbers
    words = pc.utf8_lower(values)
    plain = pc.replace_substring(pc.replace_substring(words, "−", "-"), ",", ".")
    digits = pc.if_else(pc.match_substring_regex(plain, _NUMBER), plain, None)
    return words, digits.cast(pa.float64()).to_numpy(zero_copy_only=False)


def _among(words: pa.Array, wanted: Sequence[str]) -> NDArray[Any]:
    return np.array(pc.is_in(words, pa.array(wanted, words.type)), bool)
