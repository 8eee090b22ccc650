"""Reads a user's table of edges, in batches that any builder can parse."""

from collections.abc import Iterator, Sequence
from copy import deepcopy
from dataclasses import dataclass, replace
from functools import partial
from itertools import chain, groupby, repeat
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from distgnn import pieces
from distgnn.data.checks import check_nodes
from distgnn.data.config import DataConfig
from distgnn.data.sides import are_named, disjoint_sides
from distgnn.data.tables.cells import Numbers, id_column, id_order, plain_ids
from distgnn.data.tables.edge_split import find_split_column
from distgnn.data.tables.files import TableFile
from distgnn.data.tables.header import EdgeHeader
from distgnn.data.tables.id_columns import find_ends
from distgnn.data.tables.id_index import IdIndex, buffers_of, texts_of
from distgnn.data.tables.rows import (
    Rows,
    RowSpool,
    Unparsed,
    find_column,
    first,
    holds_names,
    index_of,
    listed,
    quoted,
)
from distgnn.data.tables.table import Table
from distgnn.data.tables.text_blocks import Advance
from distgnn.errors import DataError
from distgnn.pieces import Arrays, Spool, map_pieces, row_blocks

# For an edge: its usual line, and what parsing and sorting it take on disk.
_LINE_BYTES, _SCRATCH_BYTES = 16, 40
_FEW_EDGES = 20
# Among whole numbers: a missing value, a row of totals, or a cell that was not split or is spoilt.
_NO_ID = r"(?i)^(na|nan|null|none|inf|totals?|sum)$|[\s/\\#<(){}\[\],;|'\"]"
_OPENS_A_PAIR = r"^[(\[{][^)\]}]*(,|$)"


class Edges(NamedTuple):
    pairs: NDArray[Any]
    weights: NDArray[Any] | None
    ids: pa.Array
    """Each node's id as text, in node order."""
    names: list[str]
    """Those of the source and the target column."""
    split_by: Table | None
    """The column of parts or of times, if one splits the edges."""

    def both_ways(self) -> "Edges":
        weights = None if self.weights is None else np.tile(self.weights, 2)
        return self._replace(pairs=np.vstack([self.pairs, self.pairs[:, ::-1]]), weights=weights)


def read_edges(
    files: Sequence[TableFile],
    config: DataConfig,
    ids: pa.Array | None,
    notes: list[str],
    advance: Advance,
    split: bool = False,
    sources: int = 0,
) -> Edges:
    """Read edges between the node table's `ids` or, without those, between the ids they name.

    With `split`, keep the column that splits them. If the first `sources` of the ids are those of
    the sources, the rest are those of the targets.
    """
    for file in files:
        file.find_header(EdgeHeader(config, ids, notes), notes)
    numbers = Numbers(config.decimal_mark, files[0].delimiter)
    names, weight, split_by = _columns(files[0], config, ids, split, notes)
    sides = [] if ids is None else [ids[:sources], ids[sources:]] if sources else [ids]
    read = _BatchReader(config, names, weight, split_by, list(map(IdIndex, sides)), numbers)
    seen, splitting = IdIndex(pa.array([], pa.large_string())), RowSpool()
    pairs, weights = Spool(np.int32, 2), Spool(np.float32)
    for piece in read.pieces(_batches(files, read.columns, advance)):
        if ids is None:
            named = texts_of(piece["id_offsets"], piece["id_text"])
            piece["pairs"] = seen.add(named)[piece["pairs"]]
            check_nodes(config.edges, len(seen.ids))
        pairs.append(piece["pairs"])
        if weight:
            weights.append(piece["weights"])
        if split_by:
            splitting.append(Rows.from_arrays(piece))
    if not len(joined := pairs.array()):
        raise DataError(f"{config.edges} lists no edge. Set data.edges to the table of edges.")
    known = seen.ids if ids is None else ids
    if not files[0].has_header and config.version > 1:
        _refuse_counts(files[0], known, joined)
    if ids is None:
        known = _in_order(known, joined, config)
        for some in _kinds_of_id(known, joined, config):
            _check_odd_ids(some, config, notes)
    table = Table(str(config.edges), splitting.rows(), numbers) if splitting else None
    return Edges(joined, weights.array() if weight else None, known, names, table)


@dataclass(frozen=True)
class _BatchReader:
    """Parses a batch of edges and numbers their ends, in any process."""

    config: DataConfig
    ends: list[str]
    weight: list[str]
    split_by: list[str]
    sides: list[IdIndex]
    """The ids of all nodes, or of each side. Without them, a batch numbers its own."""
    numbers: Numbers

    @property
    def columns(self) -> list[str]:
        return list(dict.fromkeys([*self.ends, *self.weight, *self.split_by]))

    def pieces(self, batches: Iterator[list[Unparsed]]) -> Iterator[Arrays]:
        """The first rows are read here, since they settle how numbers are written."""
        for batch in batches:
            if piece := self._read(batch, self.numbers, is_first=True):
                yield piece
                break
        yield from filter(None, map_pieces("parsing edges", self._read_later, batches))

    def _read_later(self, batch: list[Unparsed]) -> Arrays:
        return self._read(batch, deepcopy(self.numbers), is_first=False)

    def _read(self, batch: list[Unparsed], numbers: Numbers, is_first: bool) -> Arrays:
        parsed = filter(None, (part.parse() for part in batch))
        named = (replace(rows, table=rows.table.rename_columns(self.columns)) for rows in parsed)
        runs = [Rows.joined(list(run)) for _, run in groupby(named, lambda r: r.table.schema)]
        if not runs:
            return {}
        keys = ("data.source", "data.target")
        ends = [list(map(partial(id_column, rows), self.ends, keys)) for rows in runs]
        if self.sides:
            firsts = chain([is_first], repeat(False))
            piece = {"pairs": np.concatenate(list(map(self._among, runs, ends, firsts)))}
        else:
            if is_first:
                _refuse_half_pairs(runs[0], ends[0])
            if is_first and self.config.version > 1:
                _refuse_lists(runs[0], ends[0])
            coded = pa.concat_arrays([*chain(*zip(*ends, strict=True))]).dictionary_encode()
            piece = dict(zip(("id_offsets", "id_text"), buffers_of(coded.dictionary), strict=True))
            piece["pairs"] = coded.indices.to_numpy().reshape(2, -1).T
        for name in self.weight:
            piece["weights"] = np.concatenate([_weights(rows, name, numbers) for rows in runs])
        if self.split_by:
            columns = [replace(rows, table=rows.table.select(self.split_by)) for rows in runs]
            piece |= Rows.joined(columns).to_arrays()
        return piece

    def _among(self, rows: Rows, ends: list[pa.Array], is_first: bool) -> NDArray[Any]:
        config, own = self.config, (self.sides[0], self.sides[-1])
        found = np.column_stack([index.find(end) for index, end in zip(own, ends, strict=True)])
        if not (unknown := found < 0).any():
            found[:, 1] += len(own[0].ids) * (len(self.sides) - 1)
            return found
        row, side = divmod(int(unknown.argmax()), 2)
        may_be_header = is_first and bool(unknown[0].all())
        raise DataError(
            f"{rows.where(row, self.ends[side])}: {quoted(ends[side][row].as_py())} is "
            f"not an id in {config.nodes or config.edges}, whose ids are like "
            f"{listed(own[side].ids[:3].to_pylist())}. Add that node or remove the edge; or name "
            "the right columns with data.id, data.source and data.target; or, for two kinds of "
            "node, set data.bipartite=true"
            + ("; or, if this is the header, start the title above with '# '" * may_be_header)
            + "."
        )


def _in_order(seen: pa.Array, pairs: NDArray[Any], config: DataConfig) -> pa.Array:
    """Sort the ids that the edges name, and renumber `pairs` in place."""
    spelt = seen if config.version == 1 else plain_ids(seen)
    known = spelt if spelt is seen else spelt.unique()
    order = id_order(known)
    position = np.empty(len(order), np.int32)
    position[order] = np.arange(len(order))
    position = position if spelt is known else position[index_of(spelt, known)]
    for block in row_blocks(pairs):
        block[:] = position[block]
    return known.take(order)


def _kinds_of_id(ids: pa.Array, pairs: NDArray[Any], config: DataConfig) -> list[pa.Array]:
    """The ids of each end, if the ends are two kinds of node, or else all ids."""
    inferred = config.bipartite is None and disjoint_sides(pairs, len(ids)) is not None
    if not (config.bipartite or inferred):
        return [ids]
    return [ids.filter(are_named(end, len(ids))) for end in pairs.T]


def _refuse_half_pairs(rows: Rows, ends: list[pa.Array]) -> None:
    """Sources such as "(1" or "(1, 2)", beside targets that are not so, are pairs of ids."""
    sources, targets = (pc.match_substring_regex(end[:100], _OPENS_A_PAIR) for end in ends)
    if not (sources.false_count or targets.true_count):
        raise DataError(
            f"{rows.where(0)}: {quoted(ends[0][0].as_py())} seems to start a pair in brackets, and "
            "not to be an id. Give each end a column, or write only edges such as (1, 2) or "
            "(1, 2, 0.5), and start any header with '# '."
        )


def _refuse_lists(rows: Rows, ends: list[pa.Array]) -> None:
    """A cell such as "[2, 7]" or "ann;bob", whose parts are sources, lists several targets."""
    sources, targets = ends[0], ends[1][:100]
    lists = targets.filter(pc.match_substring_regex(targets, "[,;|]"))
    if 5 * len(lists) < len(targets) or pc.is_in(lists, sources).true_count:
        return
    parts = pc.utf8_trim(pc.split_pattern_regex(lists, "[,;|]").flatten(), " '\"[]{}()")
    if 2 * pc.is_in(parts, sources).true_count > len(parts):
        raise DataError(
            f"{rows.where(first(pc.equal(targets, lists[0])) or 0)}: {quoted(lists[0].as_py())} "
            "seems to list several nodes. Give each edge a row, as pandas' explode does."
        )


def _refuse_counts(file: TableFile, ids: pa.Array, pairs: NDArray[Any]) -> None:
    """Many text files start with the numbers of nodes and edges."""
    top, below = pairs[0], len(pairs) - 1
    nodes, count = ids.take(top).to_pylist()
    if count != str(below) or below < _FEW_EDGES or not nodes.isdecimal():
        return
    is_alone = sum(np.count_nonzero(block == top[1]) for block in row_blocks(pairs)) == 1
    if is_alone and len(ids) - 2 <= int(nodes):
        raise DataError(
            f"{file.path} starts with '{nodes} {count}', which seem to be the numbers of nodes and "
            "edges. Start that line with '# ', or move it down if it is an edge."
        )


def _check_odd_ids(ids: pa.Array, config: DataConfig, notes: list[str]) -> None:
    """With no node table to check them against, "NaN" or a row of totals would pass unseen."""
    odd = ids.filter(pc.invert(pc.match_substring_regex(ids, r"^-?\d+$")))
    if not 0 < len(odd) < 0.75 * len(ids):
        return
    spoilt = odd.filter(pc.match_substring_regex(odd, _NO_ID))
    if config.version > 1 and len(spoilt) == len(odd) < 0.5 * len(ids):
        raise DataError(
            f"{config.edges} has {quoted(odd[0].as_py())} among ids that are whole numbers. "
            "Correct or remove those rows or, if it is a node, list the ids in data.nodes."
        )
    notes.append(
        f"Beside ids that are whole numbers, {quoted(odd[0].as_py())} is a node of its own."
    )


def _weights(rows: Rows, name: str, numbers: Numbers) -> NDArray[Any]:
    values = numbers.read(rows, name, ", or leave data.weight out")
    if (row := first(~(values >= 0))) is not None:
        raise DataError(
            f"{rows.where(row, name)}: the weight is empty or negative. Give a number of 0 or "
            "more, or leave data.weight out."
        )
    return values.astype(np.float32)


def _batches(
    files: Sequence[TableFile], columns: list[str], advance: Advance
) -> Iterator[list[Unparsed]]:
    """The first full batch tells how many edges there are, and so whether the disk has room."""
    batch, lines, done, is_first = list[Unparsed](), 0, [0], True

    def counted(size: int) -> None:
        done[0] += size
        advance(size)

    for part in _parts(files, columns, counted):
        if lines * _LINE_BYTES >= pieces.BLOCK_BYTES:
            if is_first and done[0]:
                edges = lines * sum(file.path.stat().st_size for file in files) // done[0]
                pieces.workspace().require_room(_SCRATCH_BYTES * edges, with_pieces=True)
            yield batch
            batch, lines, is_first = [], 0, False
        batch.append(part)
        lines += part.lines
    if batch:
        yield batch


def _parts(files: Sequence[TableFile], columns: list[str], advance: Advance) -> Iterator[Unparsed]:
    """These columns of the first part, from all parts. One without a header goes by position."""
    places = [files[0].names.index(name) for name in columns]
    for file in files:
        by_name, names = file.has_header and files[0].has_header, file.names
        if not (holds_names(names, columns) if by_name else max(places) < len(names)):
            raise DataError(
                f"{file.path} has the columns {listed(names)}, but {files[0].path.name} has "
                f"{listed(files[0].names)}. The folder of data.edges must hold parts of one table."
            )
        own = [
            find_column(file.path, names, name, "data.source") if by_name else names[place]
            for name, place in zip(columns, places, strict=True)
        ]
        yield from file.unparsed(own, advance)


def _columns(
    file: TableFile, config: DataConfig, ids: pa.Array | None, split: bool, notes: list[str]
) -> tuple[list[str], list[str], list[str]]:
    """Name the two ends, any column of weights, and any column that splits the edges."""
    names = file.names
    weight = [find_column(file.path, names, config.weight, "data.weight")] if config.weight else []
    key = "time" if config.time else "split_column"
    wanted = getattr(config, key) if split else None
    split_by = [find_column(file.path, names, wanted, f"data.{key}")] if wanted else []
    is_index = file.starts_with_index and len(names) > 2 and not (config.source and config.target)
    free = [name for name in names[is_index:] if name not in weight + split_by]
    ends = find_ends(
        file.path, free, config, lambda: next(file.read(free, lambda _: None), None), ids
    )
    file.refuse_repeated_names(ends + weight + split_by)
    if split and not wanted:
        split_by = find_split_column(file, [name for name in free if name not in ends])
    if unused := [name for name in free if name not in ends + split_by]:
        hint = "" if weight else " data.weight can name a column of weights."
        notes.append(
            f"Edges go from {quoted(ends[0])} to {quoted(ends[1])}; unused: {listed(unused)}.{hint}"
        )
    return ends, weight, [] if config.split_column and not config.splits_by_column else split_by
