"""A run's split of a stored graph's nodes, or of a stored collection's graphs."""

import numpy as np

from distgnn.cache.entry import Entry
from distgnn.data.config import DataConfig
from distgnn.data.dataset import UNLABELLED
from distgnn.data.splits import choose_split, fold_split, quantile_bands
from distgnn.data.warm.origin import keeping
from distgnn.errors import DataError
from distgnn.kernels.adjacency import Array


def run_split(graph: Entry, config: DataConfig, run: int) -> Array:
    """int8 split codes: [graphs] for a collection, whatever it labels, and otherwise [nodes]."""
    unit = "graph" if "graphs" in graph.info else "node"
    strata = _strata(graph, by_value="graphs" in graph.info or bool(config.folds))
    if config.folds:
        return fold_split(strata, config.folds, run, config.split_seed, unit)
    choice = None if config.time else config.split  # the reader has used the fractions
    if (error := graph.info.get("split_error")) and not isinstance(choice, tuple):
        raise DataError(error)
    codes = choose_split(strata, graph["splits"], choice, run, config.split_seed + run, unit)
    if "continued" not in graph.info:
        return codes
    at_random = isinstance(choice, tuple) or not len(graph["splits"])
    return keeping(codes, graph["earlier_parts"], strata != UNLABELLED if at_random else None)


def has_labels(labels: Array, starts: Array) -> Array:
    """For each graph, whether any of its labels, from `starts[g]` to `starts[g + 1]`, is known."""
    unlabelled = np.diff(np.searchsorted(np.flatnonzero(labels == UNLABELLED), starts))
    return unlabelled < np.diff(starts)


def _strata(graph: Entry, by_value: bool) -> Array:
    """The classes to stratify by."""
    labels, level = graph["labels"], graph.info.get("level")
    if level in ("node", "edge"):
        starts = graph["starts"] if level == "node" else graph["indptr"][graph["starts"]]
        # A graph without a label to learn from is left out.
        return np.where(has_labels(labels, starts), 0, UNLABELLED)
    if by_value and graph.info["label_kind"] == "regression":
        return quantile_bands(graph["label_values"][:, 0])
    return labels
