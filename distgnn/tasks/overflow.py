"""The error for answers that are not finite."""

import numpy as np

from distgnn.cache.entry import Entry
from distgnn.cache.matrices import as_scipy, open_matrix
from distgnn.data.features import all_feature_names
from distgnn.data.sparsity import dense
from distgnn.errors import DataError
from distgnn.kernels.sparse import SparseMatrix
from distgnn.prepare.formats import graph_ids, user_ids


def not_finite(graph: Entry) -> DataError:
    """Return the error for answers that are NaN or infinite. It names the most extreme input."""
    info, suspects = graph.info, []

    def node(number: int) -> str:
        name = f"node {user_ids(graph, np.array([number]))[0].as_py()!r}"
        if "graphs" not in info:
            return name
        holder = np.searchsorted(graph["starts"], [number], side="right") - 1
        return f"{name} of graph {graph_ids(graph, holder)[0].as_py()!r}"

    def edge(number: int) -> str:
        target = int(np.searchsorted(graph["indptr"], number, side="right")) - 1
        return f"the edge from {node(graph['indices'][number])} to {node(target)}"

    x = open_matrix(graph, "features")
    tables = [(as_scipy(x) if isinstance(x, SparseMatrix) else x, info["feature_names"], node)]
    tables.append((graph["weights"][:, None], ["weight"], edge))
    if "graphs" in info:
        names = all_feature_names(info["encoding"]["edge_columns"])
        tables.append((graph["edge_features"], names, edge))
    for values, names, place in (table for table in tables if table[0].size):
        sizes = np.maximum(dense(values.max(0)), -dense(values.min(0)))
        column = int(sizes.argmax())
        row = int(np.abs(dense(values[:, [column]])).argmax())
        suspects.append((sizes[column], f"{names[column]!r} of {place(row)}"))
    size, where = max(suspects, default=(0, ""))
    cause = f" The most extreme input is {where}, at {size:.2g}: check it."
    return DataError("The model's answers are NaN or infinite." + cause * bool(suspects))
