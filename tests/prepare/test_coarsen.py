import numpy as np
import pytest

from distgnn.kernels.adjacency import Adjacency
from distgnn.prepare import coarsen
from distgnn.prepare.metis import metis
from tests.graphs import random_edges


def cut(graph, owner):
    return np.mean(np.repeat(owner, np.diff(graph.indptr)) != owner[graph.indices])


def test_the_cut_is_near_metis_own_and_the_work_is_even():
    random, nodes, count = np.random.default_rng(0), 16_384, 150_000
    u, span = (
        random.integers(nodes, size=count),
        random.choice([64, 1024, nodes], count, p=[0.7, 0.2, 0.1]),
    )
    edges = np.column_stack([u, u // span * span + random.integers(span)])
    ratios = []
    # METIS is not repeatable on small graphs, and a single cut can be unlucky.
    for _ in range(9):
        graph = Adjacency.from_edges(random.permutation(nodes).astype(np.int32)[edges], nodes)
        cost = 32 + np.diff(graph.indptr)
        blocks = coarsen.coarsened_metis(graph, cost, 32)
        for workers in (2, 4, 8):
            owner, plain = blocks * workers // 32, metis(graph.indptr, graph.indices, cost, workers)
            ratios.append(cut(graph, owner) / cut(graph, plain))
            assert np.bincount(owner, cost).max() < 1.05 * cost.sum() / workers
    assert (np.reshape(ratios, (-1, 3)).mean(0) < 1.15).all()


def test_a_graph_whose_clusters_share_no_edge_is_still_spread_evenly():
    graph = Adjacency.from_edges(np.arange(2000, dtype=np.int32).reshape(-1, 2), 2000)
    blocks = coarsen.coarsened_metis(graph, np.ones(2000, np.int64), 8)
    assert np.bincount(blocks).tolist() == [250] * 8
    assert cut(graph, blocks) == 0


def test_metis_gets_a_fair_sample_of_the_edges_between_clusters(monkeypatch):
    seen = []
    monkeypatch.setattr(coarsen, "_COARSE_EDGES", 10_000)
    monkeypatch.setattr(coarsen, "metis", lambda indptr, *_: seen.append(indptr) or np.zeros(3))
    graph = Adjacency.from_edges(random_edges(3000, 100_000), 3000)
    cluster = np.repeat(np.arange(3, dtype=np.int32), [300, 900, 1800])
    coarsen._cut_clusters(graph, cluster, np.ones(3), 2)
    ends = cluster[graph.pairs()[0]]
    leaving = np.bincount(ends[ends[:, 0] != ends[:, 1]].ravel())
    assert np.diff(seen[0]) == pytest.approx(20_000 * leaving / leaving.sum(), rel=0.05)
