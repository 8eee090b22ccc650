import numpy as np
import pytest
from scipy.sparse import csr_array

from distgnn.kernels.adjacency import Adjacency
from distgnn.kernels.cpu import clusters
from distgnn.prepare import coarsen, partition
from distgnn.prepare.metis import metis
from tests.graphs import random_edges


def cut(graph, owner):
    return np.mean(np.repeat(owner, np.diff(graph.indptr)) != owner[graph.indices])


def communities(seed, nodes=16_384, count=150_000):
    random = np.random.default_rng(seed)
    u, span = (
        random.integers(nodes, size=count),
        random.choice([64, 1024, nodes], count, p=[0.7, 0.2, 0.1]),
    )
    edges = np.column_stack([u, u // span * span + random.integers(span)])
    graph = Adjacency.from_edges(random.permutation(nodes).astype(np.int32)[edges], nodes)
    return graph, 32 + np.diff(graph.indptr)


@pytest.mark.parametrize("seed", range(6))
def test_the_cut_is_near_metis_own_and_the_work_is_even(seed):
    graph, cost = communities(seed)
    blocks = coarsen.coarsened_partition(graph, cost, 32)
    for workers in (2, 4, 8):
        owner, plain = blocks * workers // 32, metis(graph.indptr, graph.indices, cost, workers)
        assert cut(graph, owner) < 1.15 * cut(graph, plain)
        assert np.bincount(owner, cost).max() < 1.05 * cost.sum() / workers


@pytest.mark.parametrize("most_nodes", [0, 10**6], ids=["coarsened", "metis"])
def test_the_same_graph_always_gets_the_same_blocks(monkeypatch, most_nodes):
    monkeypatch.setattr(partition, "METIS_MOST_NODES", most_nodes)
    graph, cost = communities(0, 4096, 40_000)
    first, *others = (partition._blocks(graph, cost) for _ in range(3))
    assert all((blocks == first).all() for blocks in others)


@pytest.mark.parametrize("hubs", [0, 1, 40])
def test_leaves_and_isolated_nodes_shrink_to_few_clusters_and_never_reach_metis(monkeypatch, hubs):
    nodes, sizes, bisect = 100_000, [], coarsen.recursive_bisection
    monkeypatch.delattr(partition, "metis")
    monkeypatch.setattr(
        coarsen, "recursive_bisection", lambda *given: sizes.append(len(given[1])) or bisect(*given)
    )
    leaves = np.arange(nodes, dtype=np.int32)
    edges = np.column_stack([leaves, leaves % hubs]) if hubs else random_edges(100, 300)
    graph = Adjacency.from_edges(edges, nodes)
    cost = 32 + np.diff(graph.indptr)
    owner = partition._blocks(graph, cost) * 4 // partition.block_count(nodes)
    assert sizes[0] < 1000
    assert np.bincount(owner, cost).max() < 1.05 * cost.sum() / 4
    assert hubs == 1 or cut(graph, owner) == 0


def test_a_graph_whose_clusters_share_no_edge_is_still_spread_evenly():
    graph = Adjacency.from_edges(np.arange(2000, dtype=np.int32).reshape(-1, 2), 2000)
    blocks = coarsen.coarsened_partition(graph, np.ones(2000, np.int64), 8)
    assert np.bincount(blocks).tolist() == [250] * 8
    assert cut(graph, blocks) == 0


def test_the_graph_of_clusters_is_a_fair_sample_of_the_edges_between_them(monkeypatch):
    monkeypatch.setattr(coarsen, "_COARSE_EDGES", 10_000)
    graph = Adjacency.from_edges(random_edges(3000, 100_000), 3000)
    cluster = np.repeat(np.arange(3, dtype=np.int32), [300, 900, 1800])
    sampled = coarsen._graph_of_clusters(graph, cluster).sum(1)
    ends = cluster[graph.pairs()[0]]
    leaving = np.bincount(ends[ends[:, 0] != ends[:, 1]].ravel())
    assert sampled == pytest.approx(20_000 * leaving / leaving.sum(), rel=0.05)


@pytest.mark.parametrize("seed", range(5))
def test_a_pass_reports_the_true_score_and_never_worsens_it(seed):
    random = np.random.default_rng(seed)
    matrix = np.triu(random.integers(1, 9, (60, 60)) * (random.random((60, 60)) < 0.1), 1)
    graph, cost = csr_array((matrix + matrix.T).astype(np.int32)), random.integers(1, 9, 60)
    side, limit = (random.random(60) < 0.3).astype(np.int8), int(0.52 * cost.sum())

    def score():
        heavier = np.bincount(side, cost).max()
        return max(heavier - limit, 0), matrix[side[:, None] != side].sum(), heavier

    before = score()
    found = clusters.improve_cut(graph.indptr, graph.indices, graph.data, cost, side, limit)
    assert found == score() < before and found[0] == 0


@pytest.mark.parametrize("shape", ["path", "tree", "stars"])
def test_thin_graphs_are_cut_at_few_edges_and_alike_each_time(shape):
    nodes, later = 6000, np.arange(6, 6000)
    parents = {
        "path": later - 1,
        "tree": np.random.default_rng(0).integers(later),
        "stars": later % 6,
    }
    graph = Adjacency.from_edges(np.column_stack([later, parents[shape]]).astype(np.int32), nodes)
    first, *others = (partition._blocks(graph, 32 + np.diff(graph.indptr)) for _ in range(4))
    assert cut(graph, first * 2 // partition.block_count(nodes)) < 20 / nodes
    assert all((blocks == first).all() for blocks in others)
