import numpy as np
import torch
from hypothesis import given
from hypothesis import strategies as st

from distgnn.data.sides import Sides
from distgnn.tasks.sampling import negatives, shuffled
from tests.graphs import dense_adjacency, random_edges, view_of


@given(st.integers(1, 3000), st.integers(0, 2**32 - 1))
def test_an_epoch_visits_each_edge_once(count, key):
    assert sorted(shuffled(np.arange(count), count, key)) == list(range(count))


def test_orders_are_unrelated_to_the_places_and_to_each_other():
    places = np.arange(10_000)
    orders = [places, shuffled(places, 10_000, 1), shuffled(places, 10_000, 2)]
    assert np.abs(np.corrcoef(orders) - np.eye(3)).max() < 0.04


def test_negatives_are_uniform_over_the_pairs_that_are_not_edges():
    edges = random_edges(12, 60)
    partition = view_of(edges, torch.zeros(12, 1)).partition
    drawn = negatives(np.arange(100_000), partition, Sides(12), 7)
    counts = np.bincount(drawn[:, 0] * 12 + drawn[:, 1], minlength=144).reshape(12, 12)
    allowed = (dense_adjacency(edges, 12) + torch.eye(12) == 0).numpy()
    assert not counts[~allowed].any()
    np.testing.assert_allclose(counts[allowed], 100_000 / allowed.sum(), rtol=0.15)
    assert (negatives(np.arange(500, 600), partition, Sides(12), 7) == drawn[500:600]).all()
