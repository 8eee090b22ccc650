from functools import partial

import numpy as np
import pytest
import torch

from distgnn.models.gnamrff import GnamrffConfig
from distgnn.models.gnamrff.first_filter import first_filter
from tests.graphs import dense_adjacency, dense_operator, random_edges, view_of

NODES, WIDTH, ORDER = 300, 12, 3
RANDOM = np.random.default_rng(0)
LABELS, TRAINING = RANDOM.integers(3, size=NODES), np.arange(0, NODES, 2)
X = torch.from_numpy(RANDOM.normal(size=(NODES, WIDTH)) + 1.2 * np.eye(WIDTH)[LABELS]).float()
ANY = random_edges(NODES, 1800)
ALIKE = ANY[LABELS[ANY[:, 0]] == LABELS[ANY[:, 1]]]


def chosen(edges, x=X, labels=LABELS, order=ORDER, training=TRAINING):
    return first_filter(view_of(edges, x, order), order, labels, training).numpy()


def direction(hops):
    return list(hops / np.abs(hops).sum())


def held_out_accuracy(edges, hops):
    """Of least squares on the filtered features, over the nodes that the choice never saw."""
    operator = dense_operator(dense_adjacency(edges, NODES), "symmetric")
    filtered = sum(c * operator.matrix_power(h) @ X.double() for h, c in enumerate(hops))
    rows = np.c_[filtered.numpy(), np.ones(NODES)]
    weights = np.linalg.lstsq(rows[TRAINING], np.eye(3)[LABELS[TRAINING]], rcond=None)[0]
    return np.delete((rows @ weights).argmax(1) == LABELS, TRAINING).mean()


def with_gaps(values):
    return np.where(np.arange(NODES)[:, None] % 7, values, np.nan).astype(np.float32)


@pytest.mark.parametrize(
    "labels",
    [LABELS, with_gaps(np.eye(3)[LABELS]), with_gaps(100.0 * LABELS[:, None])],
    ids=["classes", "flags", "quantity"],
)
def test_averages_only_where_neighbours_are_alike(labels):
    plain = [[0.25] * 4, *np.eye(4)[:3].tolist()]
    for edges, expected in ((ALIKE, [0, 0, 1, 0]), (ANY, [1, 0, 0, 0])):
        assert max(plain, key=partial(held_out_accuracy, edges)) == expected
        assert direction(chosen(edges, labels=labels)) == expected


def test_finds_a_label_that_only_the_neighbours_know():
    neighbours = view_of(ANY, X, 1).hops.filtered["symmetric"][0][:, 5:6]
    assert direction(chosen(ANY, labels=neighbours)) == [0, 1, 0, 0]


def test_reads_the_training_labels_only():
    others = np.where(np.arange(NODES) % 2, 0, LABELS)
    assert np.array_equal(chosen(ANY, labels=others), chosen(ANY))


@pytest.mark.parametrize(("factor", "square"), [(1e-3, 1), (1e3, 4 * WIDTH)])
def test_brings_extreme_features_to_scale(factor, square):
    rows = chosen(ANY, X * factor)[0] * X[TRAINING] * factor
    assert rows.square().sum(1).mean().item() == pytest.approx(square, rel=1e-5)


@pytest.mark.parametrize("order", [0, 1, 3])
@pytest.mark.parametrize(
    "settings",
    [{"x": X * 0}, {"labels": LABELS * 0}, {"training": TRAINING[:1]}],
    ids=["features", "labels", "nodes"],
)
def test_stays_uniform_with_nothing_to_go_by(order, settings):
    expected = [1 / (order + 1)] * (order + 1)
    assert direction(chosen(ANY, order=order, **settings)) == pytest.approx(expected)


@pytest.mark.parametrize("basis", ["adjacency", "laplacian"])
def test_either_basis_starts_at_the_filter(basis):
    model = GnamrffConfig(name="gnamrff", order=20, filter=basis).build(WIDTH, 3)
    hops = torch.full((model.start_order + 1,), 0.1, dtype=torch.float64)
    model.start_at(hops, 10)
    expected = hops.tolist() + [0] * (20 - model.start_order)
    assert (model.alpha @ model.in_hops).tolist() == pytest.approx(expected, abs=1e-3)
