"""The kernels for sparse features, against their dense formulas in plain torch."""

from contextlib import nullcontext

import numpy as np
import pytest
import torch

from distgnn.kernels.additive import ShapeFunctions, literal
from distgnn.kernels.backend import reference_kernels
from distgnn.kernels.dense import add_linear, linear
from distgnn.kernels.random import Dropout
from distgnn.kernels.sparse import SparseMatrix, SparseRows
from distgnn.kernels.wide import curves
from distgnn.kernels.wide.curves import WideCurves


def mostly_zero(rows, width, density):
    return torch.randn(rows, width, dtype=torch.float64) * (torch.rand(rows, width) < density)


def with_gradients(out, *inputs):
    weights = torch.arange(out.numel(), dtype=out.dtype).view(out.shape).cos()
    return out, *torch.autograd.grad(out, inputs, weights)


@pytest.mark.parametrize("kernels", [nullcontext, reference_kernels])
@pytest.mark.parametrize(("rows", "outputs"), [(40, 5), (40, 150), (0, 3)])
def test_sparse_rows_are_dropped_and_mapped_as_dense_ones(kernels, rows, outputs):
    x, mask = mostly_zero(rows + 7, 900, 0.1), Dropout(0.4, 17, torch.randperm(rows) * 3)
    weight = torch.randn(outputs, 900, dtype=x.dtype, requires_grad=True)
    bias = torch.randn(outputs, dtype=x.dtype, requires_grad=True)
    kept = x[3 : 3 + rows]
    expected = mask.reference(kept) @ weight.T + bias + kept @ weight.T
    with kernels():
        sparse = SparseRows(SparseMatrix.of(x.numpy()), x.device)[3 : 3 + rows]
        out = add_linear(linear(sparse.dropped(mask), weight, bias), sparse, weight)
        found = with_gradients(out, weight, bias)
    torch.testing.assert_close(found, with_gradients(expected, weight, bias))


@pytest.mark.parametrize(("rows", "outputs", "size"), [(50, 3, 1), (37, 11, 100), (0, 2, 1)])
def test_wide_curves_are_the_formula(monkeypatch, rows, outputs, size):
    """The values are near, far and, at the larger size, beyond the tables."""
    monkeypatch.setattr(curves, "_VALUES_FOR_A_THREAD", 1)
    a, b = torch.randn(600, 6).double() / 2, torch.rand(600, 6).double() * 6
    w = (torch.randn(600, 6, outputs).double() / 60).requires_grad_()
    tables = mostly_zero(60, 599, 0.05) * size, mostly_zero(20, 600, 1) / 20
    ids = [np.random.randint(len(table), size=rows) for table in tables]
    weights, scales = torch.randn(2, rows).double().requires_grad_(), torch.rand(600).double()
    own = torch.nn.functional.pad(tables[0], (0, 1))[ids[0]]
    z = scales * (weights[0, :, None] * own + weights[1, :, None] * tables[1][ids[1]])
    terms = [(SparseMatrix.of(tables[0].numpy()), ids[0]), (tables[1].numpy(), ids[1])]
    found = with_gradients(WideCurves(ShapeFunctions(a, b))(terms, weights, scales, w), weights, w)
    for ours, theirs in zip(found, with_gradients(literal(z, a, b, w), weights, w), strict=True):
        assert ours.shape == theirs.shape
        assert (ours - theirs).norm() <= 1e-4 * theirs.norm()
