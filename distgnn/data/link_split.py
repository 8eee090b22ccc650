"""A seeded link-prediction split, with fixed negatives, for a graph that has none of its own.

Arrays with a row for each edge are made block by block, and may be mapped from disk.
"""

from collections.abc import Callable
from itertools import chain
from typing import Any

import numpy as np
from numpy.typing import NDArray

from distgnn.data.dataset import SPLIT_NAMES, TEST, TRAIN, UNUSED, VALID, LinkSplit
from distgnn.data.sides import Sides
from distgnn.data.splits import count_parts
from distgnn.errors import DataError
from distgnn.pieces import distinct, joined, places_of, row_blocks, selected, spans, zeros

DEFAULT_METRIC = "hits@100"
DEFAULT_FRACTIONS = (0.7, 0.1, 0.2)

_Mapping = Callable[[NDArray[Any]], NDArray[Any]]


def split_links(
    pairs: NDArray[Any], sides: Sides, choice: tuple[float, float, float] | NDArray[Any], seed: int
) -> tuple[NDArray[Any], LinkSplit]:
    """Split the edges into training pairs and held-out pairs, each in sorted order.

    `pairs` is int32 [edges, 2]: distinct, oriented by `sides`, and sorted. `choice` is three
    fractions, or each pair's split code.
    """
    random = np.random.default_rng(seed)
    part = _at_random(len(pairs), choice, random) if isinstance(choice, tuple) else choice
    valid, test = count_parts(part)[[VALID, TEST]].tolist()
    n = len(sides.sources)
    non_edges = (n * len(sides.targets) if sides.bipartite else n * (n - 1) // 2) - len(pairs)
    if non_edges < valid + test:
        split = f"data.split {list(choice)}" if isinstance(choice, tuple) else "its split"
        raise DataError(
            f"The graph is too dense for {split}: it needs {valid + test:,} pairs that are not "
            f"edges, and has {non_edges:,}. Lower the valid and test fractions."
        )
    ranks = _distinct_below(random, non_edges, valid + test)
    negatives = _nth_non_edges(pairs, ranks, *(_across if sides.bipartite else _within)(sides))
    negative_part = _shuffled(random, {VALID: valid, TEST: test})
    return selected(pairs, part, TRAIN), LinkSplit(
        valid=selected(pairs, part, VALID),
        valid_negatives=selected(negatives, negative_part, VALID),
        test=selected(pairs, part, TEST),
        test_negatives=selected(negatives, negative_part, TEST),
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
    codes, start = zeros((sum(counts.values()),), np.int8), 0
    for code, count in counts.items():
        codes[start : start + count] = code
        start += count
    random.shuffle(codes)
    return codes


def _distinct_below(random: np.random.Generator, limit: int, count: int) -> NDArray[Any]:
    """`count` distinct uniform numbers below `limit`, sorted, in room proportional to `count`."""
    if limit <= 4 * count:
        return places_of(_shuffled(random, {1: count, 0: limit - count}), 1)
    chosen = np.empty(0, np.int64)
    while len(chosen) < count:
        sizes = (some.stop - some.start for some in spans(count - len(chosen)))
        chosen = distinct(
            chain(row_blocks(chosen), (random.integers(limit, size=n) for n in sizes))
        )
    return chosen


def _nth_non_edges(
    pairs: NDArray[Any], ranks: NDArray[Any], position_of: _Mapping, pair_at: _Mapping
) -> NDArray[Any]:
    """Of the possible pairs that are not edges, in sorted order, those at `ranks`.

    Counting instead of drawing and rejecting costs the same however dense the graph is.
    """
    non_edges_before = joined(
        position_of(pairs[some]) - np.arange(some.start, some.stop) for some in spans(len(pairs))
    )
    blocks = (ranks[some] for some in spans(len(ranks)))
    positions = (block + np.searchsorted(non_edges_before, block, "right") for block in blocks)
    return joined(pair_at(position).astype(np.int32) for position in positions)


def _across(sides: Sides) -> tuple[_Mapping, _Mapping]:
    """Map the pairs of a source and a target to their positions in sorted order, and back."""
    width = len(sides.targets)
    return (
        lambda pairs: sides.source_place[pairs[:, 0]] * width + sides.target_place[pairs[:, 1]],
        lambda at: np.column_stack([sides.sources[at // width], sides.targets[at % width]]),
    )


def _within(sides: Sides) -> tuple[_Mapping, _Mapping]:
    """Do the same for the pairs u < v, where (u, v) is at row_start[u] + v - u - 1."""
    ids = np.arange(sides.nodes, dtype=np.int64)
    row_start = ids * (2 * sides.nodes - ids - 1) // 2
    offset = row_start - ids - 1

    def pair_at(position: NDArray[Any]) -> NDArray[Any]:
        rows = np.searchsorted(row_start, position, "right") - 1
        return np.column_stack([rows, position - offset[rows]])

    return lambda pairs: offset[pairs[:, 0]] + pairs[:, 1], pair_at
