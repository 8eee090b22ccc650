from contextlib import nullcontext

import pytest
import torch

from distgnn.kernels import additive
from distgnn.kernels.additive import ShapeFunctions, literal
from distgnn.kernels.backend import reference_kernels
from tests.kernels.gradients import assert_near, randn, with_gradients

A, B = randn(11, 20), randn(11, 20, seed=1)


def formula(x, w):
    return torch.einsum("nkm,kmc->nc", torch.cos(x[:, :, None] * A + B), w)


@pytest.mark.parametrize("kernels", [nullcontext, reference_kernels])
@pytest.mark.parametrize("outputs", [1, 8, 19, 40, 77])
@pytest.mark.parametrize("spread", [0.1, 3, 40], ids=["narrow", "wide", "beyond the table"])
def test_matches_the_formula_in_float32(kernels, outputs, spread):
    x, w = (randn(700, 11) * spread).float(), randn(11, 20, outputs)
    with kernels():
        actual = with_gradients(ShapeFunctions(A.float(), B.float()), x, w.float())
    assert_near(actual, with_gradients(formula, x.double(), w), 1e-4)


def test_a_mixture_matches_the_formula_across_blocks_groups_and_threads(monkeypatch):
    monkeypatch.setattr(additive, "threads", lambda: 2)
    monkeypatch.setattr(additive, "_ROWS_AT_ONCE", 1100)
    a, b, stack = randn(19, 4), randn(19, 4, seed=1), randn(3, 2300, 19)
    stack[1, ::50] *= 1000  # beyond the table
    given, shapes = (randn(3), randn(19, 4, 3)), ShapeFunctions(a, b)
    actual = with_gradients(lambda c, w: shapes.of_mixture(c, stack, w), *given)
    expected = with_gradients(lambda c, w: literal(stack.permute(1, 2, 0) @ c, a, b, w), *given)
    assert_near(actual, expected, 1e-4)


def test_a_rows_result_does_not_depend_on_the_other_rows():
    x, w = randn(300, 11) * torch.logspace(-2, 2, 300)[:, None], randn(11, 20, 3)
    together = ShapeFunctions(A, B)(x, w)
    apart = torch.cat([ShapeFunctions(A, B)(part, w) for part in x.split([0, 7, 93, 200])])
    assert_near([apart], [together], 1e-13)


@pytest.mark.parametrize("value", [torch.nan, torch.inf])
def test_a_value_that_is_not_finite_spoils_its_own_row_only(value):
    x, w = randn(5, 11), randn(11, 20, 3)
    x[2, 4] = value
    assert ShapeFunctions(A, B)(x, w).isnan().any(1).tolist() == [False, False, True, False, False]
