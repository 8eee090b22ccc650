"""Tells whether an edge table joins two kinds of node, and numbers each kind by its own ids."""

import re
from collections.abc import Sequence
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from distgnn import pieces
from distgnn.data.colouring import find_targets
from distgnn.data.config import DataConfig
from distgnn.data.dataset import UNLABELLED, UNUSED
from distgnn.data.sides import SOURCE, TARGET, are_named, disjoint_sides
from distgnn.data.sparsity import diagonal
from distgnn.data.tables.cells import as_integers_or_text, id_order, plain_ids
from distgnn.data.tables.edges import Edges
from distgnn.data.tables.id_columns import are_opposites
from distgnn.data.tables.node_table import Nodes
from distgnn.data.tables.rows import first, index_of, is_unnamed, listed, name_key, quoted
from distgnn.errors import DataError

# A word that says how a node stands to another of its kind, or nothing about its kind.
_ROLE = re.compile(
    r".{0,2}\d*|from.*|who|whom|row|col(umn)?|first|second|one|two|index|.*(source|target|src|dst"
    r"|dest|node|vertex|other|friend|neighbo|follow|manager|boss|supervisor|parent|child|partner"
    r"|contact|peer|cit(ed|es|ing)|refer|link|related|knows|mention|repl|retweet|trust|winner"
    r"|loser|home|away|sender|rec(eiver|ipient)|coauthor|next|prev).*"
)
_ITEM = re.compile(r"item|movie|film|product|book|song|track|artist|place|venue|tag|business")
# Text ids of two kinds seldom coincide, so beyond this share they are of one kind.
_BY_CHANCE = 0.1
# For each field about labels: its axis of nodes, and its value for a node without a label.
_UNLABELLED = {"labels": (0, UNLABELLED), "label_values": (0, np.nan), "splits": (1, UNUSED)}


def inferred_sides(
    edges: Edges, nodes: Nodes | None, config: DataConfig, notes: list[str]
) -> NDArray[Any] | None:
    """Return the sides if the columns share no id. Refuse to guess where their names differ."""
    source, target = map(quoted, edges.names)
    if (codes := disjoint_sides(edges.pairs, len(edges.ids))) is not None:
        if not config.labels:
            notes.append(
                f"{source} and {target} share no id, so they are two kinds of node. "
                "data.bipartite can say otherwise."
            )
        return codes
    kinds = [_kind(name) for name in edges.names]
    if not _name_two_things(edges.names) or (nodes and _kind(nodes.id_name) not in kinds):
        if not config.labels:
            _doubt_one_kind(edges, nodes, config, notes)
        return None
    ends = [are_named(end, len(edges.ids)) for end in edges.pairs.T]
    both = edges.ids.filter(ends[0] & ends[1])
    numbered = pa.types.is_integer(as_integers_or_text(both).type)
    few = len(both) < _BY_CHANCE * min(map(np.count_nonzero, ends))
    if numbered or few or any(map(_ITEM.fullmatch, kinds)):
        raise DataError(
            f"{config.edges}: {source} and {target} seem to be different things, but "
            f"{quoted(both[0].as_py())} is in both. Set data.bipartite=true if each has ids of its "
            "own, as users and items do, or data.bipartite=false if they are one kind of node."
        )
    return None


def start_at_sources(edges: Edges, notes: list[str]) -> None:
    """Turn the rows that start at a target, if the two sides have one set of ids between them."""
    if _name_two_things(edges.names) or disjoint_sides(edges.pairs, len(edges.ids)) is not None:
        return
    if (is_target := find_targets(edges.pairs, len(edges.ids))) is None:
        return
    for block in pieces.row_blocks(edges.pairs):
        backward = is_target[block[:, 0]]
        block[backward] = block[backward, ::-1]
    notes.append(
        "Rows go both ways between the two sides. The sources are the side of "
        f"{quoted(edges.ids[edges.pairs[0, 0]].as_py())}."
    )


def in_one_table(edges: Edges, nodes: Nodes) -> Edges | None:
    """Number the edges by a table that lists both sides, if this one does."""
    found = _find(edges.ids, nodes.ids)
    if found.min() < 0 or disjoint_sides(edges.pairs, len(edges.ids)) is None:
        return None
    pairs = pieces.joined(map(found.take, pieces.row_blocks(edges.pairs)))
    return edges._replace(pairs=pairs, ids=nodes.ids)


def side_by_side(
    edges: Edges, tables: Sequence[Nodes | None], config: DataConfig
) -> tuple[Edges, NDArray[Any]]:
    """Number the sources and then the targets, each by its table if it has one. Add the sides."""
    numbers, ids = list[NDArray[Any]](), list[pa.Array]()
    for side, (end, nodes) in enumerate(zip(edges.pairs.T, tables, strict=True)):
        used = are_named(end, len(edges.ids))
        own = edges.ids.filter(used)
        own = nodes.ids if nodes else own.take(id_order(own))
        found = _find(edges.ids, own)
        if nodes and (unknown := first(used & (found < 0))) is not None:
            raise DataError(
                f"{config.edges}, column {edges.names[side]!r}: "
                f"{quoted(edges.ids[unknown].as_py())} is not in the column {nodes.id_name!r} of "
                f"{nodes.table.where}, whose ids are like {listed(own[:3].to_pylist())}. Add that "
                "node, or remove its edges. data.nodes lists the sources, and data.target_nodes "
                "the targets."
            )
        numbers.append(found + sum(map(len, ids)))
        ids.append(own)
    both = np.column_stack(numbers)
    pairs = pieces.joined(both[block, [SOURCE, TARGET]] for block in pieces.row_blocks(edges.pairs))
    codes = np.repeat(np.array([SOURCE, TARGET], np.int8), list(map(len, ids)))
    return edges._replace(pairs=pairs, ids=pa.concat_arrays(ids)), codes


def joined_fields(fields: Sequence[dict[str, Any]], counts: Sequence[int]) -> dict[str, Any]:
    """Give each side its own features, which are 0 on the other. Only sources have labels."""
    source, target = fields
    top, bottom = (
        side.get("features", np.empty((count, 0), np.float32))
        for side, count in zip(fields, counts, strict=True)
    )
    features = diagonal(top, bottom)
    marked = [column | {"of_targets": True} for column in target.get("columns", [])]
    joined = source | {"features": features, "columns": source.get("columns", []) + marked}
    for name, (axis, value) in _UNLABELLED.items():
        if (array := source.get(name)) is not None:
            widths = [(0, counts[1] * (index == axis)) for index in range(array.ndim)]
            joined[name] = np.pad(array, widths, constant_values=value)
    return joined


def _doubt_one_kind(
    edges: Edges, nodes: Nodes | None, config: DataConfig, notes: list[str]
) -> None:
    """Look for two sides in the rows of a table whose header does not tell of any."""
    loops = sum(np.count_nonzero(np.equal(*block.T)) for block in pieces.row_blocks(edges.pairs))
    if loops and not nodes and all(map(is_unnamed, edges.names)):
        notes.append(
            f"Both columns are taken as one kind of node, so {loops:,} rows join a node to itself. "
            "If each has ids of its own, as users and items do, set data.bipartite=true."
        )
    if not loops and find_targets(edges.pairs, len(edges.ids)) is not None:
        raise DataError(
            f"{config.edges}: the nodes fall into two sides, and no edge stays within one. Set "
            "data.bipartite=true if they are two kinds of node, as users and items are, or "
            "data.bipartite=false if any two of them may be linked."
        )


def _find(ids: pa.Array, among: pa.Array) -> NDArray[Any]:
    found = index_of(ids, among)
    return np.where(found < 0, index_of(ids, plain_ids(among)), found)


def _kind(name: str) -> str:
    return re.sub(r"s?(id|idx|index|key|name|no|nr|code)?$", "", name_key(name), count=1)


def _name_two_things(names: Sequence[str]) -> bool:
    one, other = kinds = [re.sub(r"[\d.]+$", "", _kind(name)) for name in names]
    if any(map(is_unnamed, names)) or are_opposites(names) or one in other or other in one:
        return False
    return not any(map(_ROLE.fullmatch, kinds))
