"""train.dtype: bfloat16."""

import numpy as np
import pytest
import torch
from safetensors.torch import load_file

from distgnn.distributed import communicator
from distgnn.distributed.fetch import fetch_rows
from distgnn.distributed.halo import ShardedOperator
from distgnn.kernels.adjacency import Adjacency, Operator
from distgnn.kernels.dense import add_linear, linear
from distgnn.kernels.precision import mixed_precision
from tests.graphs import losses, write_node_set
from tests.kernels.gradients import assert_near, randn


def test_products_round_their_operands_and_not_their_sums():
    x, w, bias, grad = (randn(*s).float() for s in [(50, 300), (7, 300), (7,), (50, 7)])
    inputs = [tensor.requires_grad_() for tensor in (x, w, bias)]
    with mixed_precision():
        y = add_linear(linear(x, w, bias), x, w)
        actual = [y, *torch.autograd.grad(y, inputs, grad)]
    x, w, g = (tensor.bfloat16().double() for tensor in (x, w, grad))
    assert_near(actual, [2 * x @ w.T + bias, 2 * g @ w, 2 * g.T @ x, grad.sum(0)], 1e-6)


@pytest.mark.parametrize("workers", [1, 2])
def test_training_stays_close_to_float32_and_shares_its_cache(train, tmp_path, workers):
    model = {"name": "sage", "hidden": 12, "lrga_rank": 3}
    job = {"data": {"path": write_node_set(tmp_path / "set")}, "model": model}
    full = train(job, train__epochs=5)
    half = train(job, train__epochs=5, train__dtype="bfloat16", cluster__workers=workers)
    assert 1e-5 < np.abs(np.divide(losses(half), losses(full)) - 1).max() < 0.02
    assert half.metrics["cache"]["hops"] == "hit"
    assert {w.dtype for w in load_file(half.path / "model.safetensors").values()} == {torch.float32}


@pytest.mark.parametrize(("half", "dtype"), [(True, torch.bfloat16), (False, torch.float32)])
def test_halos_and_fetched_rows_travel_in_bfloat16_but_results_do_not(monkeypatch, half, dtype):
    sent = []

    def echo(self, rows, sending, receiving):
        sent.append(rows.dtype)
        return lambda: rows

    monkeypatch.setattr(communicator.Communicator, "all_to_all_async", echo)
    monkeypatch.setattr(
        communicator.Communicator, "all_to_all", lambda self, rows, counts: (rows % 2, counts)
    )
    pair, bounds = communicator.Communicator(0, 2), [0, 2, 4]
    operator = Operator(Adjacency.from_edges(np.int32([[0, 2], [1, 3]]), 4), "mean", torch.float32)
    x = randn(2, 3).float().requires_grad_()
    with mixed_precision(half):
        aggregated = ShardedOperator(operator, np.arange(2), bounds, pair)(x)
        fetched = fetch_rows(x, np.arange(2, 4), bounds, pair)
        (aggregated + fetched).sum().backward()
    assert sent == [dtype] * 4
    for rows in (aggregated, fetched):
        torch.testing.assert_close(rows, x.to(dtype).float(), rtol=0, atol=0)


@pytest.mark.parametrize("mixed", [False, True])
def test_a_scripts_leave_to_use_tf32_is_suspended(mixed):
    torch.set_float32_matmul_precision("high")
    try:
        with mixed_precision(mixed):
            assert not torch.backends.cuda.matmul.allow_tf32
        assert torch.backends.cuda.matmul.allow_tf32
    finally:
        torch.set_float32_matmul_precision("highest")
