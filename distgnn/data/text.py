"""Encodes a column of text: as one category, as several parts, or as weighted words."""

from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from distgnn.data.tables.cells import as_text, is_list, is_numeric, is_text, normalised
from distgnn.data.tables.rows import Rows, index_of

FLAG_PAIRS = (("false", "true"), ("no", "yes"), ("n", "y"), ("f", "t"), ("0", "1"), ("0.0", "1.0"))
# Chinese and Japanese have no spaces, so each character is a word. \w lacks Indic vowel signs.
_UNSPACED = "\u3040-\u30ff\u4e00-\u9fff"
_WORD = f"[{_UNSPACED}]|(?:[^\\W_{_UNSPACED}]|[\u0900-\u0963\u0966-\u0eff])+"
_NUMBER = r"-?\d+(\.\d*)?([eE][+-]?\d+)?"
_VECTOR = rf"^(\[\s*{_NUMBER}([,\s]\s*{_NUMBER})+\s*\]|{_NUMBER}(;{_NUMBER}){{2,}})$"
_FEWEST_WORDS, _MOST_WORDS, _MOST_VALUES = 256, 4096, 1 << 28


def folded(text: pa.Array) -> pa.Array:
    """The text by which values are compared: in lower case, with single spaces."""
    return pc.replace_substring_regex(pc.utf8_lower(text), r"[\s\p{Zs}]+", " ")


def spellings(text: pa.Array) -> list[str]:
    """The distinct values, each in its commonest spelling, sorted."""
    values, counts = text.drop_null().value_counts().flatten()
    rows = zip(
        (-counts.to_numpy()).tolist(),
        *(v.to_pylist() for v in (values, folded(values))),
        strict=True,
    )
    return sorted({key: value for _, value, key in sorted(rows, reverse=True)}.values())


def places(text: pa.Array, values: list[str]) -> NDArray[Any]:
    """Each cell's index among `values`, whatever its case and spacing, or −1."""
    return index_of(folded(text), folded(pa.array(values, text.type)))


def is_flag(distinct: pa.Array) -> bool:
    """Whether these folded values are those of a yes/no column."""
    return len(distinct) <= 2 and any(set(distinct.to_pylist()) <= set(pair) for pair in FLAG_PAIRS)


def flag_values(text: pa.Array) -> NDArray[Any]:
    """1 for yes, 0 for no, and NaN for anything else."""
    found = places(text, [word for pair in FLAG_PAIRS for word in pair])
    return np.where(found < 0, np.nan, found % 2)


def are_printed_lists(text: pa.Array) -> bool:
    """Whether every cell is a list as pandas writes it, such as ['a', 'b'] or [0, 1]."""
    lists = pc.match_substring_regex(text, r"""^\[(['"].*['"]|\d+(, \d+)*)?\]$""")
    return bool(pc.all(lists).as_py())


def as_vectors(rows: Rows, name: str) -> pa.ChunkedArray | None:
    """Lists of numbers: typed ones, or text such as [0.5, 2] or Neo4j's 0.5;2, of one length."""
    column = rows.table[name]
    if not is_text(column.type):
        return column if is_list(column.type) and is_numeric(column.type.value_type) else None
    if not pc.all(pc.match_substring_regex(text := as_text(rows, name), _VECTOR)).as_py():
        return None
    lists = pc.split_pattern_regex(pc.utf8_trim(text, "[] \n"), r"[,;\s]+")
    if len(pc.list_value_length(lists).drop_null().unique()) > 1:
        return None
    return pa.chunked_array([lists.cast(pa.large_list(pa.float64()))])


def as_lists(rows: Rows, name: str, separator: str | None) -> pa.Array:
    """Split each cell into trimmed text, unless it is a list already."""
    lists = rows.table[name].combine_chunks()
    if not is_list(lists.type):
        # pandas writes a list as ['a', 'b'].
        text = pc.replace_substring_regex(as_text(rows, name), r"^\[(.*)\]$", r"\1")
        lists = pc.split_pattern_regex(text, f"[{separator or '|;,'}]")
    parts = pc.utf8_trim(normalised(lists.flatten().cast(pa.large_string())), " \t'\"")
    offsets = np.append(0, np.cumsum(pc.list_value_length(lists).fill_null(0).to_numpy()))
    return pa.LargeListArray.from_arrays(offsets, parts, mask=lists.is_null())


def parts_of(rows: Rows, name: str, separator: str | None) -> tuple[NDArray[Any], pa.Array]:
    """Each part's row, and the parts that are not empty."""
    parts = (lists := as_lists(rows, name, separator)).flatten()
    filled = pc.not_equal(parts, "").fill_null(False)
    return pc.list_parent_indices(lists).filter(filled).to_numpy(), parts.filter(filled)


def list_separator(rows: Rows, name: str, distinct: pa.Array, among: str) -> str | None:
    """The character that makes these cells lists. A comma in "Rome, NY" does not."""
    for separator in among:
        if pc.any(pc.match_substring(distinct, separator)).as_py():
            owners, parts = parts_of(rows, name, separator)
            leads = np.diff(owners, prepend=-1) > 0
            # In a list, a part has no fixed place.
            moving = pc.is_in(parts.filter(~leads), parts.filter(leads).unique())
            if separator == "|" or (pc.mean(moving).as_py() or 0) > 0.25:
                return separator
    return None


def fit_words(text: pa.Array) -> dict[str, Any] | None:
    """The commonest words that occur in two cells or more, with their weights, if there are any."""
    # Far hops of the features are dense, so a large table has fewer words.
    most = int(np.clip(_MOST_VALUES // len(text), _FEWEST_WORDS, _MOST_WORDS))
    vectorizer = _vectorizer(min_df=2, max_features=most)
    try:
        vectorizer.fit(text.drop_null().to_pylist())
    except ValueError:  # no word is left
        return None
    words = vectorizer.get_feature_names_out().tolist()
    return {"kind": "words", "values": words, "idf": vectorizer.idf_.round(6).tolist()}


def weighted_words(text: pa.Array, words: list[str], idf: list[float]) -> Any:
    """TF-IDF as a SciPy matrix, whose rows have length 1, or 0 without a known word."""
    vectorizer = _vectorizer(vocabulary=words)
    vectorizer.idf_ = np.array(idf)
    return vectorizer.transform(text.fill_null("").to_pylist())


def _vectorizer(**options: Any) -> Any:
    from sklearn.feature_extraction.text import TfidfVectorizer  # slow to import

    return TfidfVectorizer(token_pattern=_WORD, sublinear_tf=True, **options)
