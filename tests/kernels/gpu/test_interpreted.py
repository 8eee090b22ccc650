"""Each Triton kernel against its reference, in Triton's interpreter."""

import pytest
import torch

from distgnn.kernels.additive import ShapeFunctions, literal
from distgnn.kernels.backend import reference_kernels
from distgnn.kernels.norm import Population, norm_relu_dropout, relu_dropout
from distgnn.kernels.random import Dropout, random_bits
from distgnn.kernels.recompute import storing_recipes
from tests.kernels.gradients import assert_near, randn, with_gradients

pytestmark = pytest.mark.usefixtures("interpreted")


@pytest.mark.parametrize("programs", [1, 5, 1024])
@pytest.mark.parametrize(
    "shape", [(0, 3, 5, 2), (1, 1, 1, 1), (130, 2, 37, 19), (5, 9, 7, 40), (9, 1, 33, 256)], ids=str
)
def test_shape_functions_match_the_formula(monkeypatch, shape, programs):
    monkeypatch.setattr("distgnn.kernels.gpu.additive_triton._ENOUGH_PROGRAMS", programs)
    n, d, m, c = shape
    x, a, b, w = 3 * randn(d, n).T, randn(d, m, seed=1), randn(d, m, seed=2), randn(d, m, c)
    actual = with_gradients(ShapeFunctions(a.float(), b.float()), x.float(), w.float())
    assert "FusedSum" in actual[0].grad_fn.name()
    assert_near(actual, with_gradients(lambda x, w: literal(x, a, b, w), x, w), 1e-5)


@pytest.mark.filterwarnings("ignore:invalid value")
@pytest.mark.parametrize("value", [torch.nan, torch.inf])
def test_a_value_that_is_not_finite_spoils_its_own_row_only(value):
    x, a, w = (randn(*shape).float() for shape in [(3, 4), (4, 5), (4, 5, 2)])
    x[1, 0] = value
    assert ShapeFunctions(a, a)(x, w).isnan().any(1).tolist() == [False, True, False]


@pytest.mark.parametrize("passes", ["triton", "torch"])
@pytest.mark.parametrize("relu_first", [False, True])
@pytest.mark.parametrize(
    ("rows", "width", "training"), [(0, 4, True), (33, 1, False), (270, 5, True), (7, 70, True)]
)
def test_norm_matches_its_reference(monkeypatch, passes, relu_first, rows, width, training):
    monkeypatch.setattr("distgnn.kernels.gpu.choose.trusted", lambda *_: passes == "triton")
    given = randn(width, rows).T * 2 + 1, randn(width), randn(width, seed=1)
    running, dropout = (
        (randn(width, seed=2), randn(width).exp()),
        Dropout(0.3, 5, torch.arange(rows)),
    )

    def norm(x, weight, bias):
        moments = tuple(moment.to(x.dtype) for moment in running)
        statistics = Population(max(rows, 1), lambda sums: sums) if training else moments
        y, used = norm_relu_dropout(x, weight, bias, statistics, dropout, relu_first)
        moments_used.append(used)
        return y

    moments_used = []
    actual = with_gradients(norm, *(x.float() for x in given))
    assert "FusedNorm" in actual[0].grad_fn.name()
    with reference_kernels():
        assert_near(actual, with_gradients(norm, *given), 1e-5)
    assert_near(*moments_used, 1e-6)


def test_the_variance_survives_a_large_mean():
    x, ones = (randn(200, 2) + 3000).float(), torch.ones(2)
    everyone, keep = Population(200, lambda sums: sums), Dropout(0, 0, torch.arange(200))
    _, (_, variance) = norm_relu_dropout(x, ones, ones, everyone, keep)
    assert_near([variance], [x.double().var(0, correction=0)], 1e-6)


@pytest.mark.parametrize(("rate", "key"), [(0, 0), (0.1, 1), (0.5, 2**31), (0.9, 2**32 - 1)])
def test_masks_are_those_of_the_cpu_to_the_bit(rate, key):
    dropout = Dropout(rate, key, torch.arange(40) * (2**28 + 1))
    kept = random_bits(key, dropout.ids, 70) >= dropout.threshold
    assert torch.equal(relu_dropout(torch.ones(40, 70), dropout) > 0, kept)
    x = randn(40, 70).float()
    actual = with_gradients(lambda x: relu_dropout(x, dropout), x)
    assert "FusedReluDropout" in actual[0].grad_fn.name()
    assert_near(actual, with_gradients(lambda x: dropout.reference(x.relu()), x), 0)


def test_nan_is_not_swallowed():
    x = torch.full((3, 8), torch.nan)
    assert relu_dropout(x, Dropout(0.5, 1, torch.arange(3))).isnan().all()


def test_the_norms_result_is_not_stored():
    x, ones = randn(9, 3).float().requires_grad_(), torch.ones(3)
    with storing_recipes():
        y, _ = norm_relu_dropout(x, ones, ones, (ones, ones), Dropout(0.5, 1, torch.arange(9)))
        again = y.square().grad_fn._saved_self
    assert torch.equal(again, y)
    assert again.data_ptr() != y.data_ptr()
