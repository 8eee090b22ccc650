"""The part of a split that each node, graph or link was in, by ids that outlast the graph."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from distgnn.data.dataset import TRAIN, UNUSED
from distgnn.data.sides import SIDE_NAMES, TARGET

_CODE_BITS, _NODE_BITS = np.uint64(2), np.uint64(31)


def find_nodes(now: pa.Table, then: pa.Table) -> NDArray[Any]:
    """For each row of `now`, the row of `then` with its `id` and any `side`, or −1."""
    sided = all("side" in table.column_names for table in (now, then))

    def names(table: pa.Table) -> pa.ChunkedArray:
        ids = table["id"].cast(pa.large_string())
        if not sided:
            return ids
        is_target = pc.equal(table["side"].cast(pa.string()), SIDE_NAMES[TARGET]).fill_null(False)
        return pc.binary_join_element_wise(is_target.cast(ids.type), ids, pa.scalar(" ", ids.type))

    return np.asarray(pc.index_in(names(now), names(then).combine_chunks()).fill_null(-1))


@dataclass(frozen=True)
class Parts:
    """A node or a graph is held as the pair of itself. A pair's order makes no difference."""

    nodes: pa.Table
    """`id` as text, and on a bipartite graph `side`."""
    keys: NDArray[Any]
    """Sorted uint64: the two rows of `nodes`, and the split code."""

    @classmethod
    def of(cls, nodes: pa.Table, *groups: tuple[NDArray[Any], NDArray[Any] | int]) -> "Parts":
        """Each group has pairs of rows of `nodes`, and their codes. A pair's earliest part wins."""
        keys = np.concatenate([_keys(pairs) | np.uint64(codes) for pairs, codes in groups])
        keys = keys[_codes(keys) != UNUSED]
        keys.sort()
        first = np.ones(len(keys), bool)
        first[1:] = (keys[1:] ^ keys[:-1]) >> _CODE_BITS > 0
        text = pa.schema([(name, pa.large_string()) for name in nodes.column_names])
        return cls(nodes.cast(text), keys[first])

    def find(self, nodes: pa.Table, pairs: NDArray[Any]) -> NDArray[Any]:
        """Return the codes of these pairs of rows of another graph's `nodes`."""
        codes, rows = np.full(len(pairs), UNUSED, np.int8), find_nodes(nodes, self.nodes)[pairs]
        if len(self.keys):
            wanted = _keys(rows[known := (rows >= 0).all(1)])
            found = self.keys.take(np.searchsorted(self.keys, wanted), mode="clip")
            codes[known] = np.where((found ^ wanted) >> _CODE_BITS, UNUSED, _codes(found))
        return codes

    def trained(self, nodes: pa.Table) -> NDArray[Any]:
        """Say for each of another graph's `nodes` whether it is in a training pair."""
        found = np.zeros(len(self.nodes) + 1, bool)  # the last is for unknown nodes
        found[_pairs(self.keys[_codes(self.keys) == TRAIN])] = True
        return found[find_nodes(nodes, self.nodes)]

    def joined(self, other: "Parts") -> "Parts":
        """Add what only `other` has, such as the links that have left a window of time."""
        rows = find_nodes(other.nodes, self.nodes)
        only_there = rows < 0
        rows = np.where(only_there, len(self.nodes) + only_there.cumsum() - 1, rows)
        both = [self.nodes, other.nodes.filter(only_there)]
        nodes = pa.concat_tables(both, promote_options="default").select(self.nodes.column_names)
        theirs = rows[_pairs(other.keys)], _codes(other.keys)
        return Parts.of(nodes, (_pairs(self.keys), _codes(self.keys)), theirs)

    def as_table(self) -> pa.Table:
        """Return the rows of the nodes, and below them those of the keys."""
        both = [self.nodes, pa.table({"key": self.keys})]
        return pa.concat_tables(both, promote_options="default")

    @classmethod
    def from_table(cls, table: pa.Table) -> "Parts":
        keys = table["key"].drop_null().to_numpy()
        return cls(table.drop_columns("key").slice(0, len(table) - len(keys)), keys)


def _keys(pairs: NDArray[Any]) -> NDArray[Any]:
    low, high = (end(*pairs.T).astype(np.uint64) for end in (np.minimum, np.maximum))
    return (low << _NODE_BITS | high) << _CODE_BITS


def _pairs(keys: NDArray[Any]) -> NDArray[Any]:
    return np.column_stack(np.divmod((keys >> _CODE_BITS).astype(np.int64), 1 << int(_NODE_BITS)))


def _codes(keys: NDArray[Any]) -> NDArray[Any]:
    return (keys & np.uint64(3)).astype(np.int8)
