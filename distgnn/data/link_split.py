"""A seeded link-prediction split, with fixed negatives, for a graph that has none of its own."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from distgnn.data.dataset import SPLIT_NAMES, TEST, TRAIN, UNUSED, VALID, LinkSplit
from distgnn.data.sides import Sides
from distgnn.errors import DataError

DEFAULT_METRIC = "hits@100"
DEFAULT_FRACTIONS = (0.7, 0.1, 0.2)


def split_links(
    pairs: NDArray[Any], sides: Sides, choice: tuple[float, float, float] | NDArray[Any], seed: int
) -> tuple[NDArray[Any], LinkSplit]:
    """Split the edges into training pairs and held-out pairs, each in sorted order.

    `pairs` is int32 [edges, 2]: distinct, oriented by `sides`, and sorted. `choice` is three
    fractions, or each pair's split code.
    """
    random = np.random.default_rng(seed)
    part = _at_random(len(pairs), choice, random) if isinstance(choice, tuple) else choice
    valid, test = (int(np.count_nonzero(part == code)) for code in (VALID, TEST))
    n = len(sides.sources)
    non_edges = (n * len(sides.targets) if sides.bipartite else n * (n - 1) // 2) - len(pairs)
    if non_edges < valid + test:
        split = f"data.split {list(choice)}" if isinstance(choice, tuple) else "its split"
        raise DataError(
            f"The graph is too dense for {split}: it needs {valid + test:,} pairs that are not "
            f"edges, and has {non_edges:,}. Lower the valid and test fractions."
        )
    ranks = _distinct_below(random, non_edges, valid + test)
    if sides.bipartite:
        negatives = _nth_non_edges_across(pairs, sides, ranks)
    else:
        negatives = _nth_non_edges(pairs, sides.nodes, ranks)
    negative_part = _shuffled(random, {VALID: valid, TEST: test})
    return pairs[part == TRAIN], LinkSplit(
        valid=pairs[part == VALID],
        valid_negatives=negatives[negative_part == VALID],
        test=pairs[part == TEST],
        test_negatives=negatives[negative_part == TEST],
        valid_weights=None,
        metrics=[DEFAULT_METRIC],
    )


def _at_random(
    edges: int, fractions: tuple[float, float, float], random: np.random.Generator
) -> NDArray[Any]:
    cuts = np.rint(np.cumsum([0, *fractions, 1]) * edges).astype(np.int64)
    train, valid, test, unused = np.diff(np.minimum(cuts, edges)).tolist()
    for code, size in ((TRAIN, train), (VALID, valid), (TEST, test)):
        if size == 0:
            raise DataError(
                f"The graph is too small for data.split {list(fractions)}: its {edges:,} "
                f"edges leave the {SPLIT_NAMES[code]} part empty. Raise that fraction, or use a "
                "larger graph."
            )
    return _shuffled(random, {TRAIN: train, VALID: valid, TEST: test, UNUSED: unused})


def _shuffled(random: np.random.Generator, counts: dict[int, int]) -> NDArray[Any]:
    codes = np.repeat(np.array(list(counts), np.int8), list(counts.values()))
    random.shuffle(codes)
    return codes


def _distinct_below(random: np.random.Generator, limit: int, count: int) -> NDArray[Any]:
    """`count` distinct uniform numbers below `limit`, sorted, in memory proportional to `count`."""
    if limit <= 4 * count:
        return np.flatnonzero(_shuffled(random, {1: count, 0: limit - count}))
    chosen = np.empty(0, np.int64)
    while len(chosen) < count:
        chosen = np.concatenate([chosen, random.integers(limit, size=count - len(chosen))])
        chosen.sort()
        chosen = chosen[np.append(True, chosen[1:] != chosen[:-1])]
    return chosen


def _nth_non_edges_across(pairs: NDArray[Any], sides: Sides, ranks: NDArray[Any]) -> NDArray[Any]:
    """Do as `_nth_non_edges` does, for the pairs of a source and a target."""
    width = len(sides.targets)
    places = sides.source_place[pairs[:, 0]] * width + sides.target_place[pairs[:, 1]]
    position = ranks + np.searchsorted(places - np.arange(len(pairs)), ranks, side="right")
    ends = sides.sources[position // width], sides.targets[position % width]
    return np.column_stack(ends).astype(np.int32)


def _nth_non_edges(pairs: NDArray[Any], nodes: int, ranks: NDArray[Any]) -> NDArray[Any]:
    """Of the pairs u < v that are not edges, in sorted order, those at `ranks`.

    Counting instead of drawing and rejecting costs the same however dense the graph is.
    """
    ids = np.arange(nodes, dtype=np.int64)
    # Among all pairs in sorted order, (u, v) is at position row_start[u] + v - u - 1.
    row_start = ids * (2 * nodes - ids - 1) // 2
    offset = row_start - ids - 1
    non_edges_before = offset[pairs[:, 0]]
    non_edges_before += pairs[:, 1]
    non_edges_before -= np.arange(len(pairs))
    position = ranks + np.searchsorted(non_edges_before, ranks, side="right")
    del non_edges_before

    found = np.empty((len(ranks), 2), np.int32)
    found[:, 0] = np.searchsorted(row_start, position, side="right") - 1
    found[:, 1] = position - offset[found[:, 0]]
    return found
