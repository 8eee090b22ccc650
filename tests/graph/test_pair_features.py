from contextlib import nullcontext

import networkx
import numpy as np
import pytest
import torch

from distgnn.kernels import paths
from distgnn.kernels.adjacency import Adjacency
from distgnn.kernels.backend import reference_kernels
from distgnn.kernels.paths import PairFeatures
from tests.graphs import random_edges

NODES, CPU = 400, torch.device("cpu")
# The hubs' lists are long enough to be searched rather than read, and to fill several windows.
HUBS = [[hub, v] for hub, leaves in ((0, range(1, 330)), (7, range(150, 390))) for v in leaves]
EDGES = np.concatenate([np.array(HUBS, np.int32), random_edges(NODES, 350)])
EDGES = EDGES[EDGES[:, 0] != EDGES[:, 1]]
GRAPH = Adjacency.from_edges(EDGES, NODES)
THEIRS = networkx.Graph(EDGES.tolist())
THEIRS.add_nodes_from(range(NODES))
RANDOM = np.random.default_rng(1).integers(NODES, size=(150, 2))
ENDS = np.concatenate([EDGES[::7], EDGES[::9, ::-1], RANDOM, [[7, 395], [0, 7], [399, 0]]])
ENDS = ENDS[ENDS[:, 0] != ENDS[:, 1]]


def without_its_edge(u, v):
    graph = networkx.restricted_view(THEIRS, [], [(u, v)])
    near, far, degree = set(graph[u]), set(graph[v]), THEIRS.degree
    common = [degree[w] for w in near & far]
    three = sum((degree[a] * degree[b]) ** -0.5 for a in near for b in far & set(THEIRS[a]))
    sums = len(common), (1 / np.log(common)).sum(), (1 / np.array(common)).sum()
    return [*sums, *sorted([len(near), len(far)]), three]


@pytest.mark.parametrize("kernels", [nullcontext, reference_kernels])
def test_features_are_those_of_the_graph_without_the_pairs_edge(kernels, monkeypatch):
    monkeypatch.setattr(paths, "_LOOKUPS_AT_ONCE", 500)
    with kernels():
        features = PairFeatures(GRAPH, 6, CPU)
        found = features(ENDS)
        assert features(ENDS[:0]).shape == (0, 6)
    expected = [without_its_edge(u, v) for u, v in ENDS.tolist()]
    np.testing.assert_allclose(found, expected, rtol=0, atol=1e-11)


def test_the_reference_adds_to_the_same_bits_and_needs_no_value_on_the_host():
    with reference_kernels():
        expected = PairFeatures(GRAPH, 5, CPU)(ENDS)
    assert PairFeatures(GRAPH, 5, CPU)(ENDS[:, ::-1]).equal(expected)
    assert PairFeatures(GRAPH, 6, torch.device("meta"))(ENDS).shape == (len(ENDS), 6)


def test_lists_of_every_length_are_merged_as_a_dense_product_counts():
    random, chance = np.random.default_rng(0), np.linspace(0, 1, 200)
    linked = np.triu(random.random((200, 200)) < chance * chance[:, None], 1)
    graph, dense = (
        Adjacency.from_edges(np.argwhere(linked).astype(np.int32), 200),
        linked | linked.T,
    )
    ends = random.permutation(np.argwhere(~np.eye(200, dtype=bool)))
    found, (u, v) = PairFeatures(graph, 5, CPU)(ends), ends.T
    shares = np.stack([np.ones(200), 1 / dense.sum(0).clip(1)])
    np.testing.assert_allclose(found[:, [0, 2]], (dense[u] & dense[v]) @ shares.T, atol=1e-11)
    np.testing.assert_equal(found[:, 3:].numpy(), np.sort(dense.sum(0)[ends]) - dense[u, v, None])


@pytest.mark.parametrize("column", [0, 1, 2])
@pytest.mark.parametrize("k", [1, 5, 300])
def test_the_best_targets_are_those_of_a_search_of_all_pairs(column, k):
    features, nodes = PairFeatures(GRAPH, 5, CPU), np.arange(NODES)
    scores = features(np.indices((NODES, NODES)).reshape(2, -1).T)[:, column].numpy()
    scores = scores.reshape(NODES, NODES)
    excluded = tuple(np.append(part, nodes) for part in GRAPH.neighbours(nodes))
    scores[excluded] = 0
    ranked = np.argsort(-scores, axis=1, kind="stable")[:, :k]
    expected = {(u, v, scores[u, v]) for u in nodes for v in ranked[u] if scores[u, v]}
    assert set(zip(*features.best(column, nodes, excluded, k), strict=True)) == expected
