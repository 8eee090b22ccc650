"""Reads a sheet of an Excel workbook as delimited text, which may have a title and the like."""

import csv
import datetime
import io
import re
import warnings
import zipfile
from pathlib import Path
from typing import Any

from distgnn.data.checks import damaged
from distgnn.data.tables.rows import listed
from distgnn.errors import DataError

DELIMITER = "\t"
_SHEET_NAMES = {"edges": "edge|link|relation", "nodes": "node|vert(ex|ices)", "graphs": "graph"}


def is_workbook(path: Path) -> bool:
    return zipfile.is_zipfile(path) and zipfile.Path(path, "xl/workbook.xml").exists()


def sheet_as_text(path: Path, role: str) -> bytes:
    """The only sheet with a table, or the one named after `role`: edges, nodes or graphs."""
    sheets = {name: rows for name, rows in _sheets(path).items() if any(map(any, rows))}
    named = [name for name in sheets if re.search(_SHEET_NAMES[role], name, re.IGNORECASE)]
    tables = [name for name, rows in sheets.items() if sum(any(row[1:]) for row in rows) > 1]
    of_any_role = re.compile("|".join(_SHEET_NAMES.values()), re.IGNORECASE)
    tables = [name for name in tables if not of_any_role.search(name)] or tables
    names = [name for name in named if name.lower() == role] or named or tables or list(sheets)
    if len(names) > 1:
        raise DataError(
            f"{path} has the sheets {listed(names)}. Call the one for data.{role} {role!r}."
        )
    rows = sheets[names[0]] if names else []
    filled = sorted({index for row in rows for index, cell in enumerate(row) if cell})
    text = io.StringIO()
    csv.writer(text, delimiter=DELIMITER, lineterminator="\n").writerows(
        [row[index] if index < len(row) else "" for index in filled] for row in rows
    )
    return text.getvalue().encode()


def _sheets(path: Path) -> dict[str, list[list[str]]]:
    import openpyxl  # which other formats do not wait for

    try:
        with path.open("rb") as file, warnings.catch_warnings(action="ignore"):  # about styles
            book = openpyxl.load_workbook(file, read_only=True, data_only=True)
            sheets = [sheet for sheet in book.worksheets if sheet.sheet_state == "visible"]
            for sheet in sheets:
                sheet.reset_dimensions()  # some programs write wrong ones, which would hide rows
            return {s.title: [list(map(_as_text, row)) for row in s.values] for s in sheets}
    except Exception as error:  # zipfile, the XML parser and openpyxl each have their own
        raise damaged(path, error) from error


def _as_text(value: Any) -> str:
    if isinstance(value, datetime.datetime):
        return str(value).removesuffix(" 00:00:00")
    return "" if value is None else re.sub(r"\r\n?", "\n", str(value))
