"""Each way to cut up the halo gives the product of the whole matrix, and its gradient."""

import numpy as np
import pytest
import torch

from distgnn.distributed import halo
from distgnn.distributed.threaded import run_threaded
from distgnn.kernels.adjacency import Adjacency, Operator
from tests.graphs import dense_adjacency, dense_operator, random_edges
from tests.kernels.gradients import randn

NODES, BOUNDS = 40, [0, 12, 12, 30, 40]


@pytest.mark.parametrize("every", [1, 3], ids=["all rows", "some rows"])
@pytest.mark.parametrize("norm", ["symmetric", "mean"])
@pytest.mark.parametrize(("room", "rounds"), [(None, 3), (NODES, 1), (3, 18)])
def test_sharded_product_matches_dense(monkeypatch, room, rounds, norm, every):
    monkeypatch.setattr(halo, "_gpu_transfer_rows", lambda _: room)
    edges, x, grad = random_edges(NODES, 150), randn(NODES, 3), randn(NODES, 3, seed=1)
    operator = Operator(Adjacency.from_edges(edges, NODES), norm, torch.float64)
    targets = np.arange(0, NODES, every)

    def work(comm):
        low, high = BOUNDS[comm.rank :][:2]
        rows = targets[(low <= targets) & (targets < high)]
        sharded = halo.ShardedOperator(operator, rows, BOUNDS, comm)
        assert len(sharded._rounds) == rounds
        own = x[low:high].clone().requires_grad_()
        out = sharded(own)
        return out.detach(), *torch.autograd.grad(out, own, grad[rows])

    out, x_grad = map(torch.cat, zip(*run_threaded(work, 4), strict=True))
    dense = dense_operator(dense_adjacency(edges, NODES), norm)[targets]
    torch.testing.assert_close(out, dense @ x, rtol=0, atol=1e-12)
    torch.testing.assert_close(x_grad, dense.T @ grad[targets], rtol=0, atol=1e-12)
