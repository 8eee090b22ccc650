import tracemalloc

import numpy as np
import pytest
from scipy.sparse import csr_array

from distgnn import pieces
from distgnn.cache.store import Cache
from distgnn.kernels.adjacency import Adjacency
from distgnn.prepare import coarsen, partition
from distgnn.prepare.formats import read_adjacency, write_adjacency


@pytest.mark.parametrize("directed", [False, True])
def test_the_graph_is_renumbered_without_ever_holding_its_edges(tmp_path, monkeypatch, directed):
    random, nodes, cache = np.random.default_rng(0), 4000, Cache(tmp_path)

    def stored(count):
        edges = random.integers(nodes, size=(count, 2), dtype=np.int32)
        graph = Adjacency.from_edges(edges, nodes, random.random(count, np.float32), directed)
        return cache.get("graph", [count], "", lambda writer: write_adjacency(writer, graph))

    small, large = stored(20_000), stored(2_000_000)
    monkeypatch.setattr(partition, "METIS_MOST_NODES", 0)
    monkeypatch.setattr(coarsen, "_COARSE_EDGES", 10_000)
    monkeypatch.setattr(pieces, "BLOCK_BYTES", 1 << 19)
    monkeypatch.setattr(pieces, "MOST_HELD_BYTES", 1 << 18)
    partition.partition_stage(cache, small, "small")  # so that the loops are compiled
    tracemalloc.start()
    found = partition.partition_stage(cache, large, "large")
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < large["indices"].nbytes
    before, after = (
        csr_array((graph.weights, graph.indices, graph.indptr), (nodes, nodes))
        for graph in map(read_adjacency, (large, found))
    )
    assert after.has_sorted_indices and found.info["directed"] == directed
    assert (before[found["order"]][:, found["order"]] != after).nnz == 0
    np.testing.assert_array_equal(found["degrees"], large["degrees"][found["order"]])
