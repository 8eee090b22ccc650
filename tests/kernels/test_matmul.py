import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from distgnn.kernels import matmul, narrow
from distgnn.kernels.dense import add_linear, linear
from tests.kernels.gradients import assert_near, randn, with_gradients


@pytest.fixture(autouse=True, scope="module")
def own_loops():
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(matmul, "mkl_is_slow", lambda: True)
        patch.setattr(matmul, "_FEWEST_ROWS", 1)
        patch.setattr(narrow, "_pays", lambda: True)
        patch.setattr(narrow, "_FEWEST_ROWS", 1)
        yield


@pytest.mark.parametrize("kept", [1, 0.2])
@given(st.integers(1, 700), st.integers(32, 140), st.integers(32, 140), st.integers(0, 9))
def test_products_on_ranges_of_columns_match_float64(kept, rows, depth, columns, margin):
    whole = randn(rows, columns + 2 * margin, dtype=torch.float32)
    before, out = whole.clone(), whole[:, margin : margin + columns]
    a = randn(rows, depth + margin, dtype=torch.float32, seed=1)[:, margin:]
    a *= torch.special.ndtr(randn(rows, depth, seed=2)) <= kept
    assert matmul.skips_zeros(a, out) == (kept < 1) or rows < 20
    b, bias = randn(columns, depth, dtype=torch.float32).T, randn(columns, dtype=torch.float32)
    product = a.double() @ b.double()
    assert_near([matmul.inner_product(a, out)], [a.double().T @ out.double()], 1e-5)
    assert_near([matmul.inner_product(out, a)], [out.double().T @ a.double()], 1e-5)
    assert_near([matmul.column_sums(before)], [before.double().sum(0)], 1e-5)
    assert_near([matmul.product(a, b, bias)], [product + bias], 1e-5)
    matmul.product_into(out, a, b, accumulate=True)
    before[:, margin : margin + columns] += product
    assert_near([whole], [before], 1e-5)


def test_a_nan_among_zeros_is_not_skipped():
    a, b = torch.zeros(100, 70), torch.ones(100, 64)
    a[93, 66] = torch.nan
    assert torch.equal(matmul.product(a, b[:70]).isnan(), (a @ b[:70]).isnan())
    assert torch.equal(matmul.inner_product(a, b).isnan(), (a.T @ b).isnan())


@given(st.integers(1, 200), st.integers(1, 64), st.integers(1, 256))
def test_narrow_maps_and_their_gradients_match_float64(rows, depth, columns):
    shapes = (rows, depth), (columns, 2 * depth), (columns,)
    inputs = [randn(*shape, dtype=torch.float32) for shape in shapes]

    def ours(x, weight, bias):
        assert narrow.is_narrow(x, weight[:, :depth])
        return add_linear(linear(x, weight[:, :depth], bias), x.square(), weight[:, depth:])

    def plain(x, weight, bias):
        return torch.cat([x, x.square()], 1) @ weight.T + bias

    expected = with_gradients(plain, *(x.double() for x in inputs))
    assert_near(with_gradients(ours, *inputs), expected, 1e-5)
