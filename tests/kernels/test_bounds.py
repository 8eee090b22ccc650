"""The loops on raw pointers, at awkward sizes, with a forbidden page beside every matrix.

A read or a write outside a matrix ends the process with a segmentation fault.
"""

import ctypes
import math
import mmap

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from distgnn.kernels import buffers, edge_lists, narrow
from distgnn.kernels.attention import attended_mean
from distgnn.kernels.backend import reference_kernels
from distgnn.kernels.dense import add_linear, linear
from distgnn.kernels.gated import gated_mean
from distgnn.kernels.lowrank_within import attend_within
from distgnn.kernels.norm import Population, norm_relu_dropout
from distgnn.kernels.random import Dropout
from distgnn.models.layers.hop_attention import HopAttention
from tests.kernels.gradients import randn, with_gradients

TOLERANCES = {torch.float32: 1e-4, torch.float64: 1e-11}
DTYPES = st.sampled_from(list(TOLERANCES))
WIDTHS = st.sampled_from([1, 2, 7, 8, 9, 15, 16, 17, 31, 32, 33, 45, 47, 48, 49, 64])


@pytest.fixture(autouse=True, scope="module", params=["after", "before"])
def fences(request):
    def empty(shape, like):
        size, page = math.prod(shape) * like.dtype.itemsize, mmap.PAGESIZE
        room = -(-size // page) * page
        memory = np.frombuffer(mmap.mmap(-1, room + 2 * page), np.uint8)
        memory[:] = 255  # NaN, so that a value which was never written shows too
        for start in (0, page + room):
            address = ctypes.c_void_p(memory.ctypes.data + start)
            assert ctypes.CDLL(None).mprotect(address, ctypes.c_size_t(page), 0) == 0
        start = page + (room - size if request.param == "after" else 0)
        kind = "d" if like.dtype == torch.float64 else "f"
        return torch.from_numpy(memory[start : start + size].view(kind).reshape(shape))

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(buffers, "empty", empty)
        patch.setattr(narrow, "_pays", lambda: True)
        patch.setattr(narrow, "_FEWEST_ROWS", 1)
        patch.setattr(edge_lists, "threads", lambda: 3)
        yield


class Fenced(torch.autograd.Function):
    """A copy between forbidden pages, and the same for its gradient."""

    @staticmethod
    def forward(ctx, x):
        return buffers.empty(x.shape, x).copy_(x)

    @staticmethod
    def backward(ctx, grad):
        return buffers.empty(grad.shape, grad).copy_(grad)


def assert_as_in_torch(function, shapes, dtype, oracle=None):
    def fenced(*inputs):
        results = function(*map(Fenced.apply, inputs))
        return tuple(map(Fenced.apply, results if isinstance(results, tuple) else [results]))

    inputs = [randn(*shape, dtype=dtype, seed=seed) for seed, shape in enumerate(shapes)]
    with reference_kernels():
        expected = with_gradients(oracle or function, *(x.double() for x in inputs))
    for ours, theirs in zip(with_gradients(fenced, *inputs), expected, strict=True):
        scale = max(1, theirs.abs().max().item()) if theirs.numel() else 1
        torch.testing.assert_close(ours.double(), theirs, rtol=0, atol=TOLERANCES[dtype] * scale)


@st.composite
def edges(draw):
    """Targets without edges, and sources that are no targets."""
    rows, further = draw(st.integers(0, 12)), draw(st.integers(0, 3))
    chance, shape = draw(st.sampled_from([0.4, 0, 0.05, 1])), (rows, rows + further)
    linked = (np.random.default_rng(rows).random(shape) < chance) & ~np.eye(*shape, dtype=bool)
    indptr, sources = np.append(0, linked.sum(1).cumsum()), linked.nonzero()[1].astype(np.int32)
    return edge_lists.EdgeLists(indptr, sources, rows + further)


@given(edges(), WIDTHS, DTYPES)
def test_gates(lists, width, dtype):
    shapes = (lists.columns, 4 * width), (len(lists.sources), width)
    assert_as_in_torch(lambda maps, edges: gated_mean(lists, maps, edges), shapes, dtype)


@given(edges(), st.integers(1, 3), WIDTHS, DTYPES)
def test_attention_on_edges(lists, heads, each, dtype):
    shapes = [(lists.columns, heads * (each + 2))]
    assert_as_in_torch(lambda maps: attended_mean(lists, maps, heads), shapes, dtype)


@pytest.mark.parametrize("rows", [0, 300])
def test_attention_over_hops(rows):
    def attend(scores, *hops):
        return torch.func.functional_call(HopAttention(45), {"scores": scores}, hops)

    assert_as_in_torch(attend, [(2, 45), *[(rows, 45)] * 3], torch.float32)


@given(st.lists(st.integers(1, 9), max_size=4), WIDTHS, DTYPES)
def test_attention_within_graphs(sizes, rank, dtype):
    starts = np.cumsum([0, *sizes])

    def attend(maps):
        return attend_within(starts, Fenced.apply(maps + 1))  # so that η is seldom near 0

    assert_as_in_torch(attend, [(sum(sizes), 4 * rank)], dtype)


@given(
    st.sampled_from([0, 1, 2, 3, 4, 5, 1023, 1024, 1025, 2051]),
    WIDTHS,
    DTYPES,
    st.booleans(),
    st.sampled_from([0, 0.3]),
)
def test_batch_norm(rows, width, dtype, relu_first, rate):
    def norm(x, weight, bias):
        statistics = Population(rows, lambda sums: sums)
        statistics = statistics if rows > 5 else (x.new_zeros(width), x.new_ones(width))
        dropout = Dropout(rate, 5, torch.arange(rows))
        return norm_relu_dropout(x, weight, bias, statistics, dropout, relu_first)[0]

    assert_as_in_torch(norm, [(rows, width), (width,), (width,)], dtype)


@given(st.sampled_from([1, 2, 3, 5, 63, 64, 65, 130]), WIDTHS, WIDTHS | st.integers(65, 256))
def test_narrow_products(rows, inputs, outputs):
    assert_as_in_torch(
        lambda x, weight, bias: add_linear(linear(x, weight, bias), x, weight),
        [(rows, inputs), (outputs, inputs), (outputs,)],
        torch.float32,
        lambda x, weight, bias: 2 * x @ weight.T + bias,
    )
