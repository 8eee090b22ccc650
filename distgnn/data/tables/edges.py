"""Reads a user's table of edges, in time and memory linear in its size."""

import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from distgnn.data.checks import check_nodes
from distgnn.data.config import DataConfig
from distgnn.data.tables.cells import Numbers, id_column, id_order
from distgnn.data.tables.files import TableFile, holds_names
from distgnn.data.tables.rows import (
    Rows,
    find_column,
    first,
    listed,
    match_column,
    name_key,
    quoted,
)
from distgnn.data.tables.text import Record
from distgnn.errors import DataError

MIN_BATCH_ROWS = 1 << 20
_NAMED_ENDS = (("source", "target"), ("src", "dst"), ("from", "to"))
_END_NAME = re.compile(r"(source|target|src|dst|dest|destination|from|to|start|end)(node)?(id)?")
_NUMBER = re.compile(r"[+-]?[\d.,]+([eE][+-]?\d+)?")


class Edges(NamedTuple):
    pairs: NDArray[Any]
    weights: NDArray[Any] | None
    ids: pa.Array
    """Each node's id as text, in node order."""


def read_edges(
    paths: Sequence[Path],
    config: DataConfig,
    ids: pa.Array | None,
    notes: list[str],
    advance: Callable[[int], None],
) -> Edges:
    """Read edges between the node table's `ids` or, without those, between the ids they name."""
    known = pa.array([], pa.large_string()) if ids is None else ids
    files = [open_edges(path, config, ids, notes) for path in paths]
    numbers = Numbers(config.decimal_mark, files[0].delimiter)
    pairs, weights = [], []

    def batch_rows() -> int:
        """Each batch hashes all known ids again, so it needs more rows than there are ids."""
        return max(MIN_BATCH_ROWS, 2 * len(known))

    for rows in _batched(_pieces(files, config, notes, advance), batch_rows):
        source, target, *weight = rows.table.column_names
        ends = [id_column(rows, source, "data.source"), id_column(rows, target, "data.target")]
        if ids is None:
            coded = pa.chunked_array([known, *ends]).dictionary_encode()
            known = coded.chunks[-1].dictionary
            check_nodes(config.edges, len(known))
            found = pa.chunked_array([chunk.indices for chunk in coded.chunks])[-2 * len(rows) :]
        else:
            found = pc.index_in(pa.chunked_array(ends), ids).fill_null(-1)
        pairs.append(found.to_numpy().reshape(2, -1).T)
        if ids is not None and (place := first(pairs[-1].ravel() < 0)) is not None:
            row, side = divmod(place, 2)
            may_be_header = len(pairs) == 1 and row == 0 and bool((pairs[0][0] < 0).all())
            raise DataError(
                f"{rows.where(row, (source, target)[side])}: {quoted(ends[side][row].as_py())} is "
                f"not an id in {config.nodes}, whose ids are like {listed(ids[:3].to_pylist())}. "
                "Add that node or remove the edge; or name the right columns with data.id, "
                "data.source and data.target"
                + ("; or, if this is the header, start the title above with '# '" * may_be_header)
                + "."
            )
        if weight:
            weights.append(_weights(rows, weight[0], numbers))
    if not pairs:
        raise DataError(f"{config.edges} lists no edge. Set data.edges to the table of edges.")
    if ids is None:
        _note_odd_id(known, notes)
        order = id_order(known)
        position = np.empty(len(order), np.int32)
        position[order] = np.arange(len(order))
        known = known.take(order)
        for index, piece in enumerate(pairs):
            pairs[index] = position[piece]
    joined = np.empty((sum(map(len, pairs)), 2), np.int32)
    np.concatenate(pairs, out=joined)
    return Edges(joined, np.concatenate(weights) if weights else None, known)


def _note_odd_id(ids: pa.Array, notes: list[str]) -> None:
    """With no node table to check them against, "2.0" or a row of totals would pass unseen."""
    whole = pc.match_substring_regex(ids, r"^-?\d+$")
    if pc.mean(whole).as_py() > 0.25 and (odd := first(pc.invert(whole))) is not None:
        notes.append(
            f"Beside ids that are whole numbers, {quoted(ids[odd].as_py())} is a node of its own."
        )


def _weights(rows: Rows, name: str, numbers: Numbers) -> NDArray[Any]:
    values = numbers.read(rows, name, ", or leave data.weight out")
    if (row := first(~(values >= 0))) is not None:
        raise DataError(
            f"{rows.where(row, name)}: the weight is empty or negative. Give a number of 0 or "
            "more, or leave data.weight out."
        )
    return values.astype(np.float32)


def _batched(pieces: Iterator[Rows], batch_rows: Callable[[], int]) -> Iterator[Rows]:
    waiting: list[Rows] = []
    count = 0
    for piece in pieces:
        if waiting and (count >= batch_rows() or piece.table.schema != waiting[0].table.schema):
            rows, waiting, count = Rows.joined(waiting), [], 0
            yield rows
        waiting.append(piece)
        count += len(piece)
    if count:
        yield Rows.joined(waiting)


def _pieces(
    files: list[TableFile], config: DataConfig, notes: list[str], advance: Callable[[int], None]
) -> Iterator[Rows]:
    chosen = [_columns(file, config, notes) for file in files]
    for file, columns in zip(files, chosen, strict=True):
        if file.has_header and files[0].has_header and not holds_names(columns, chosen[0]):
            raise DataError(
                f"{file.path} has the columns {listed(columns)}, but {files[0].path.name} has "
                f"{listed(chosen[0])}. The folder of data.edges must hold parts of one table."
            )
        if file.has_header and files[0].has_header:
            columns = [find_column(file.path, columns, name, "data.source") for name in chosen[0]]
        for rows in file.read(columns, advance):
            if len(rows):
                yield replace(rows, table=rows.table.rename_columns(chosen[0]))


def _columns(file: TableFile, config: DataConfig, notes: list[str]) -> list[str]:
    """The names of the source column, the target column and any weight column."""
    names = file.names
    source, target, weight = (
        wanted and find_column(file.path, names, wanted, f"data.{key}")
        for key in ("source", "target", "weight")
        for wanted in [getattr(config, key)]
    )
    for pair in _NAMED_ENDS:
        named = [match_column(names, name) for name in pair]
        if all(named) and not source and not target:
            source, target = named
    free = names[file.starts_with_index and len(names) > 2 :]
    free = [name for name in free if name not in (source, target, weight)]
    columns = [name or (free.pop(0) if free else "") for name in (source, target)]
    columns += [weight] if weight else []
    if "" in columns or len(set(columns)) < len(columns):
        raise DataError(
            f"{file.path} needs separate columns for an edge's two ends, and has {listed(names)}. "
            "Separate them by commas, semicolons or tabs, and check data.source and data.target."
        )
    if free:
        hint = "" if weight else " data.weight can name a column of weights."
        ends = f"{quoted(columns[0])} to {quoted(columns[1])}"
        notes.append(f"Edges go from {ends}; unused: {listed(free)}.{hint}")
    return columns


def open_edges(path: Path, config: DataConfig, ids: pa.Array | None, notes: list[str]) -> TableFile:
    named = [name for name in (config.source, config.target, config.weight) if name]

    def is_known_header(cells: list[str]) -> bool:
        usual = sum(bool(_END_NAME.fullmatch(name_key(cell))) for cell in cells) >= 2
        return config.header is not False and (holds_names(cells, named) or usual)

    def is_header(top: Record, below: list[Record]) -> bool:
        if config.header is not None:
            return config.header
        if guess := seems_header(top, below):
            notes.append(
                f"Took {listed(top.cells)} as the header of {path.name}. data.header can say "
                "otherwise."
            )
        elif top.is_numbering:
            notes.append(
                f"Took {listed(top.cells)} on line {top.line} of {path.name} as an edge. "
                "data.header=true takes it as the header that pandas writes."
            )
        return guess

    def seems_header(top: Record, below: list[Record]) -> bool:
        ends = top.cells[:2]
        if not ends[0] and len(top.cells) > 2 and all(record.cells[0] for record in below):
            return True  # above the row index of pandas or R
        if top.is_numbering and below:  # 0,1 is pandas' header only if it cannot be an edge
            if ids is not None:
                return not pc.all(pc.is_in(pa.array(ends, ids.type), ids)).as_py()
            return not any(_NUMBER.fullmatch(cell) for record in below for cell in record.cells[:2])
        if ids is not None and pc.any(pc.is_in(ids, pa.array(ends, ids.type))).as_py():
            return False
        if all(_NUMBER.fullmatch(cell) for cell in ends):
            return False
        for index, cell in enumerate(top.cells):  # a word above numbers
            column = [record.cells[index] for record in below]
            wordy = bool(cell) and not _NUMBER.fullmatch(cell)
            if wordy and column and all(map(_NUMBER.fullmatch, column)):
                return True
        if any(cell in record.cells[:2] for record in below for cell in ends):
            return False
        shapes = {_shape(cell) for record in below for cell in record.cells[:2]}
        if ids is not None and not shapes.issuperset(map(_shape, ends)):
            return True
        raise DataError(
            f"{path}, line {top.line}: {listed(ends)} may be a header or an edge"
            f"{'' if ids is None else ' between unknown ids'}. Set data.header to true if it "
            "names the columns, or to false; if it is a title, start it with '# '."
        )

    return TableFile(path, notes, is_known_header, is_header)


def _shape(cell: str) -> str:
    """The id with its numbers blanked, so that u17 and u203 compare equal."""
    return re.sub(r"\d+", "0", cell)
