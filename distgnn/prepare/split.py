"""A run's split of a stored graph's nodes, or of a stored collection's graphs."""

import numpy as np

from distgnn.cache.entry import Entry
from distgnn.data.config import DataConfig
from distgnn.data.dataset import UNLABELLED
from distgnn.data.splits import choose_split, fold_split, quantile_bands
from distgnn.kernels.adjacency import Array


def run_split(graph: Entry, options: DataConfig, run: int) -> Array:
    """int8 split codes: [graphs] for a collection, whatever it labels, and otherwise [nodes]."""
    unit = "graph" if "graphs" in graph.info else "node"
    strata = _strata(graph, by_value=unit == "graph" or bool(options.folds))
    if options.folds:
        return fold_split(strata, options.folds, run, options.split_seed, unit)
    return choose_split(strata, graph["splits"], options.split, run, options.split_seed + run, unit)


def _strata(graph: Entry, by_value: bool) -> Array:
    labels, level = graph["labels"], graph.info.get("level")
    if level in ("node", "edge"):
        starts = graph["starts"] if level == "node" else graph["indptr"][graph["starts"]]
        # A graph without a label to learn from is left out.
        unlabelled = np.diff(np.searchsorted(np.flatnonzero(labels == UNLABELLED), starts))
        return np.where(unlabelled < np.diff(starts), 0, UNLABELLED)
    if by_value and graph.info["label_kind"] == "regression":
        return quantile_bands(graph["label_values"][:, 0])
    return labels
