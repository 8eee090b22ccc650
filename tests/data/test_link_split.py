from collections import Counter
from itertools import combinations

import numpy as np
import pytest

from distgnn.data.link_split import split_links
from distgnn.data.sides import Sides
from distgnn.errors import DataError

FRACTIONS = (0.7, 0.1, 0.2)


def random_pairs(nodes, edges):
    every = np.array(list(combinations(range(nodes), 2)), np.int32)
    return every[np.sort(np.random.default_rng(0).permutation(len(every))[:edges])]


def as_set(*arrays):
    return {tuple(pair) for array in arrays for pair in array.tolist()}


@pytest.mark.parametrize(
    ("pairs", "nodes", "fractions"),
    [
        (random_pairs(60, 400), 60, FRACTIONS),
        (random_pairs(30, 300), 30, FRACTIONS),
        (random_pairs(30, 300), 30, (0.2, 0.1, 0.1)),
        (random_pairs(40, 600), 40, FRACTIONS),
        (random_pairs(60, 400) + 199_940, 200_000, FRACTIONS),
    ],
    ids=["sparse", "dense", "some unused", "takes every non-edge", "positions beyond int32"],
)
def test_parts_are_disjoint_and_negatives_are_no_edges(pairs, nodes, fractions):
    train, links = split_links(pairs, Sides(nodes), fractions, seed=0)
    positives = (train, links.valid, links.test)
    negatives = (links.valid_negatives, links.test_negatives)
    sizes = [round(fraction * len(pairs)) for fraction in fractions]
    assert [len(part) for part in positives + negatives] == sizes + sizes[1:]
    assert len(as_set(*positives)) == sum(sizes) and as_set(*positives) <= as_set(pairs)
    assert len(as_set(*negatives) - as_set(pairs)) == sum(sizes[1:])
    assert all(0 <= u < v < nodes for u, v in as_set(*negatives))
    assert {part.dtype for part in positives + negatives} == {np.dtype(np.int32)}
    assert train.tolist() == sorted(train.tolist())
    assert links.metrics == ["hits@100"]


def test_the_seed_decides():
    pairs = random_pairs(60, 400)
    first, again, other = (split_links(pairs, Sides(60), FRACTIONS, seed)[1] for seed in (1, 1, 2))
    for name in ("valid", "valid_negatives", "test", "test_negatives"):
        assert as_set(getattr(first, name)) == as_set(getattr(again, name))
        assert as_set(getattr(first, name)) != as_set(getattr(other, name))


@pytest.mark.parametrize("nodes", [7, 9])
def test_every_non_edge_is_equally_likely(nodes):
    pairs, counts = random_pairs(nodes, 10), Counter()
    for seed in range(1000):
        counts.update(as_set(split_links(pairs, Sides(nodes), FRACTIONS, seed)[1].test_negatives))
    assert set(counts) == set(combinations(range(nodes), 2)) - as_set(pairs)
    np.testing.assert_allclose(list(counts.values()), 2000 / len(counts), rtol=0.45)


@pytest.mark.parametrize(
    ("nodes", "edges", "message"),
    [(40, 601, "too dense.* has 179"), (10, 3, "too small.*valid part"), (10, 0, "too small")],
)
def test_unsuitable_graphs(nodes, edges, message):
    with pytest.raises(DataError, match=message):
        split_links(random_pairs(nodes, edges), Sides(nodes), FRACTIONS, seed=0)
