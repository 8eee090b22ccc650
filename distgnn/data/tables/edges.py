"""Reads a user's table of edges, in time and memory linear in its size."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from distgnn.data.checks import check_nodes
from distgnn.data.config import DataConfig
from distgnn.data.sides import disjoint_sides
from distgnn.data.tables.cells import Numbers, id_column, id_order, plain_ids
from distgnn.data.tables.edge_split import find_split_column
from distgnn.data.tables.files import TableFile
from distgnn.data.tables.header import EdgeHeader
from distgnn.data.tables.id_columns import find_ends
from distgnn.data.tables.rows import Rows, find_column, first, holds_names, index_of, listed, quoted
from distgnn.data.tables.table import Table
from distgnn.data.tables.text_blocks import Advance
from distgnn.errors import DataError

MIN_BATCH_ROWS = 1 << 20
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
    known = pa.array([], pa.large_string()) if ids is None else ids
    numbers = Numbers(config.decimal_mark, files[0].delimiter)
    pairs, weights, splitting = list[NDArray[Any]](), [], []

    def batch_rows() -> int:
        """Each batch hashes all known ids again, so it needs more rows than there are ids."""
        return max(MIN_BATCH_ROWS, 3 * len(known))

    (source, target), weight, split_by = _columns(files[0], config, ids, split, notes)
    columns = list(dict.fromkeys([source, target, *weight, *split_by]))
    for rows in _batched(_pieces(files, columns, advance), batch_rows):
        ends = [id_column(rows, source, "data.source"), id_column(rows, target, "data.target")]
        if ids is None:
            if not pairs:
                _refuse_half_pairs(rows, ends)
            if not pairs and config.version > 1:
                _refuse_lists(rows, ends)
            coded = pa.chunked_array([known, *ends]).dictionary_encode()
            known = coded.chunks[-1].dictionary
            check_nodes(config.edges, len(known))
            found = pa.chunked_array([chunk.indices for chunk in coded.chunks])[-2 * len(rows) :]
        else:
            found = _among(ids, sources, ends, rows, config, is_first=not pairs)
        pairs.append(found.to_numpy().reshape(2, -1).T)
        if weight:
            weights.append(_weights(rows, weight[0], numbers))
        if split_by:
            splitting.append(replace(rows, table=rows.table.select(split_by)))
    if not pairs:
        raise DataError(f"{config.edges} lists no edge. Set data.edges to the table of edges.")
    if not files[0].has_header and config.version > 1:
        _refuse_counts(files[0], known, pairs)
    if ids is None:
        spelt = known if config.version == 1 else plain_ids(known)
        known = spelt if spelt is known else spelt.unique()
        order = id_order(known)
        position = np.empty(len(order), np.int32)
        position[order] = np.arange(len(order))
        position = position if spelt is known else position[index_of(spelt, known)]
        known = known.take(order)
        for index, piece in enumerate(pairs):
            pairs[index] = position[piece]
    joined = np.empty((sum(map(len, pairs)), 2), np.int32)
    np.concatenate(pairs, out=joined)
    if ids is None:
        for some in _kinds_of_id(known, joined, config):
            _check_odd_ids(some, config, notes)
    table = Table(str(config.edges), Rows.joined(splitting), numbers) if splitting else None
    joined_weights = np.concatenate(weights) if weights else None
    return Edges(joined, joined_weights, known, [source, target], table)


def _kinds_of_id(ids: pa.Array, pairs: NDArray[Any], config: DataConfig) -> list[pa.Array]:
    """The ids of each end, if the ends are two kinds of node, or else all ids."""
    inferred = config.bipartite is None and disjoint_sides(pairs, len(ids)) is not None
    if not (config.bipartite or inferred):
        return [ids]
    return [ids.filter(np.bincount(end, minlength=len(ids)) > 0) for end in pairs.T]


def _among(
    ids: pa.Array,
    sources: int,
    ends: list[pa.Array],
    rows: Rows,
    config: DataConfig,
    is_first: bool,
) -> pa.ChunkedArray:
    """The node of each source, and then of each target."""
    own = (ids[:sources], ids[sources:]) if sources else (ids, ids)
    if sources:
        later = pc.add(_index_in(ends[1:], own[1]), pa.scalar(sources, pa.int32()))
        found = pa.chunked_array([*_index_in(ends[:1], own[0]).chunks, *later.chunks])
    else:
        found = _index_in(ends, ids)
    if not found.null_count:
        return found
    unknown = found.is_null().to_numpy().reshape(2, -1).T
    row, side = divmod(int(unknown.argmax()), 2)
    name, may_be_header = rows.table.column_names[side], is_first and bool(unknown[0].all())
    raise DataError(
        f"{rows.where(row, name)}: {quoted(ends[side][row].as_py())} is "
        f"not an id in {config.nodes or config.edges}, whose ids are like "
        f"{listed(own[side][:3].to_pylist())}. Add that node or remove the edge; or name the right "
        "columns with data.id, data.source and data.target; or, for two kinds of node, set "
        "data.bipartite=true"
        + ("; or, if this is the header, start the title above with '# '" * may_be_header)
        + "."
    )


def _index_in(ends: list[pa.Array], ids: pa.Array) -> pa.ChunkedArray:
    found = pc.index_in(pa.chunked_array(ends), ids)
    if not found.null_count:
        return found
    plain = pa.chunked_array(list(map(plain_ids, ends)))
    return pc.coalesce(found, pc.index_in(plain, plain_ids(ids)))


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


def _refuse_counts(file: TableFile, ids: pa.Array, pieces: list[NDArray[Any]]) -> None:
    """Many text files start with the numbers of nodes and edges."""
    top, below = pieces[0][0], sum(map(len, pieces)) - 1
    nodes, count = ids.take(top).to_pylist()
    if count != str(below) or below < _FEW_EDGES or not nodes.isdecimal():
        return
    is_alone = sum(np.count_nonzero(piece == top[1]) for piece in pieces) == 1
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


def _pieces(files: Sequence[TableFile], columns: list[str], advance: Advance) -> Iterator[Rows]:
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
        for rows in file.read(own, advance):
            yield replace(rows, table=rows.table.rename_columns(columns))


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
