"""Reads edges as Python prints them: `1 2 {'weight': 3}` from networkx, and `(1, 2)`."""

import ast
import re
from functools import lru_cache
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa

from distgnn.data.tables.graph_files import with_attributes
from distgnn.data.tables.rows import Rows, quoted
from distgnn.data.tables.text_blocks import utf8_blocks
from distgnn.errors import DataError

_TUPLE, _DICT = r"\([^()\n]*\)", r"\{[^\n]*?\}"
_ITEM = rf"""'[^'\n]*'|"[^"\n]*"|{_TUPLE}|[^\s,;()\[\]{{}}]+"""
_ITEMS = rf"(?:{_ITEM})(?:(?:\s*,\s*| +)(?>{_ITEM}))+"
_BETWEEN = r"(?:[\s,;]|[#%].*)*+"
# Each form gives an edge's cells, and then any attributes.
_FORMS = {
    "networkx": re.compile(
        rf"(?:{_BETWEEN})((?:{_TUPLE}|[^\s,;|{{]+) (?:{_TUPLE}|[^\s{{]+)(?= \{{)|{_TUPLE} {_TUPLE}"
        rf"|[^\n{{]+[\t,;|][^\n{{]+(?=[\t,;|]\{{['\"}}]))[ \t,;|]?({_DICT})?[ \t]*\n"
    ),
    "brackets": re.compile(
        rf"(?:{_BETWEEN}\[(?=\s*[(\[]))?{_BETWEEN}[(\[]\s*({_ITEMS})(?:\s*,\s*({_DICT}))?\s*[)\]]"
        rf"(?:[\s,]*\])?(?=[ \t]*[,;\n])"
    ),
}
_NUMPY_SCALAR = re.compile(r"\bnp\.\w+\(([^()]*)\)")


def form_of(start: bytes) -> str | None:
    """The form of a file that starts with this text, if it is one of the two."""
    text = _NUMPY_SCALAR.sub(r"\1", start[: 1 << 16].decode(errors="ignore"))
    return next((name for name, form in _FORMS.items() if form.match(text)), None)


def read_literals(path: Path, form: str, notes: list[str]) -> Rows:
    text = _NUMPY_SCALAR.sub(r"\1", b"".join(utf8_blocks(path, notes)).decode())
    columns: list[list[str]] = []
    attributes, lines, at, line = [], [], 0, 1
    while match := _FORMS[form].match(text, at):
        cells, given = _cells(text, match, form), _attributes(match[2] or "{}")
        columns = columns or [[] for _ in cells]
        if len(cells) != len(columns) or given is None:
            break
        for column, cell in zip(columns, cells, strict=True):
            column.append(cell)
        attributes.append(given)
        lines.append(line + text.count("\n", at, match.start(1)))
        line, at = line + match[0].count("\n"), match.end()
    if (end := at + len(re.match(_BETWEEN, text[at:])[0])) < len(text):  # type: ignore[index]
        line += text.count("\n", at, end)
        raise DataError(
            f"{path}, line {line}: {quoted(text[end:].splitlines()[0])} is not an edge such as "
            "(1, 2) or 1 2 {'weight': 3}, like the others. Correct it, or start a remark with '# '."
        )
    names = ["source", "target"] if len(columns) == 2 else []
    names = names or [f"column {index + 1}" for index in range(len(columns))]
    keys = {name: pa.array(column) for name, column in zip(names, columns, strict=True)}
    return Rows.of(with_attributes(keys, attributes), f"{path}, line", np.array(lines))


def _cells(text: str, match: re.Match[str], form: str) -> list[str]:
    if form == "brackets":
        return [item[1:-1] if item[0] in "'\"" else item for item in re.findall(_ITEM, match[1])]
    delimiter = text[match.end(1)].replace("\n", " ")
    return re.findall(rf"{_TUPLE}|[^{delimiter}]+", match[1])


@lru_cache(maxsize=1024)
def _attributes(text: str) -> dict[Any, Any] | None:
    try:
        parsed = ast.parse(text, mode="eval").body
    except (ValueError, SyntaxError, MemoryError, RecursionError):
        return None
    if not isinstance(parsed, ast.Dict) or None in parsed.keys:
        return None
    return {str(_value(k)): _value(v) for k, v in zip(parsed.keys, parsed.values, strict=True)}


def _value(node: Any) -> Any:
    """What is no literal, such as a date, stays text."""
    try:
        return ast.literal_eval(node)
    except (ValueError, TypeError):
        return None if (text := ast.unparse(node)) == "nan" else text
