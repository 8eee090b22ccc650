"""From the ids that a user asks about to the numbers of nodes or graphs."""

from collections.abc import Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from distgnn.cache.entry import Entry
from distgnn.data.sides import SIDE_NAMES
from distgnn.data.tables.rows import listed
from distgnn.errors import DataError
from distgnn.kernels.adjacency import Array
from distgnn.prepare.formats import graph_ids, read_sides, user_ids


def find_ids(graph: Entry, ids: Sequence[str], side: int | None = None) -> Array:
    """Look up the ids of nodes or, in any collection, of graphs.

    On a bipartite graph, `side` says where. Without it, an id that both sides have is the source's.
    """
    of = "graph" if "graphs" in graph.info else "node"
    count, naming = graph.info[f"{of}s"], graph_ids if of == "graph" else user_ids
    among = np.arange(count)
    if side is not None and (codes := read_sides(graph).codes) is not None:
        of, among = SIDE_NAMES[side], np.flatnonzero(codes == side)
    known = naming(graph, among).cast(pa.large_string())
    asked = [name.encode(errors="replace") for name in ids]  # an argument may not be UTF-8
    found = np.flatnonzero(pc.is_in(known, pa.array(asked, pa.large_string())))[::-1]
    numbers = dict(zip(known.take(found).to_pylist(), among[found], strict=True))
    if unknown := [name for name in ids if name not in numbers]:
        raise DataError(
            f"No {of} has the id {listed(unknown)}. Give ids as the data has them, such as "
            f"{listed(known[:3].to_pylist())}."
        )
    return np.array([numbers[name] for name in ids], np.int64)


def in_graph(table: pa.Table, collection: Entry, number: int) -> pa.Table:
    """Add a column with the graph's id, since nodes' ids may recur in other graphs."""
    return table.add_column(0, "graph", graph_ids(collection, np.full(len(table), number)))
