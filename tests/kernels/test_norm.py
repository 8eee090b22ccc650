from contextlib import nullcontext

import pytest
import torch
from torch.nn.functional import batch_norm, layer_norm

from distgnn.kernels.backend import reference_kernels
from distgnn.kernels.norm import (
    Population,
    drop,
    layer_norm_relu_dropout,
    norm_relu_dropout,
    relu_dropout,
)
from distgnn.kernels.random import Dropout, random_key
from tests.kernels.gradients import assert_near, randn, with_gradients

ROWS, WIDTH = 1500, 37
IDS = torch.arange(ROWS) * 7


def mask(rate, key, ids=IDS, width=WIDTH):
    return relu_dropout(torch.ones(len(ids), width, dtype=torch.float64), Dropout(rate, key, ids))


@pytest.mark.parametrize("kernels", [nullcontext, reference_kernels])
@pytest.mark.parametrize(("dtype", "tolerance"), [(torch.float32, 1e-5), (torch.float64, 1e-12)])
@pytest.mark.parametrize("relu_first", [False, True])
@pytest.mark.parametrize("training", [False, True])
def test_matches_torchs_batch_norm(kernels, dtype, tolerance, relu_first, training):
    x, weight, bias = randn(ROWS, WIDTH) * 2 + 1, randn(WIDTH), randn(WIDTH, seed=1)
    running = randn(WIDTH, seed=2), randn(WIDTH, seed=3).exp()

    def plain(x, weight, bias):
        statistics = (None, None) if training else running
        y = batch_norm(x.relu() if relu_first else x, *statistics, weight, bias, training)
        return (y if relu_first else y.relu()) * mask(0.3, 5)

    def ours(x, weight, bias):
        given = tuple(moment.to(dtype) for moment in running)
        statistics = Population(ROWS, lambda sums: sums) if training else given
        return norm_relu_dropout(x, weight, bias, statistics, Dropout(0.3, 5, IDS), relu_first)[0]

    with kernels():
        actual = with_gradients(ours, x.to(dtype), weight.to(dtype), bias.to(dtype))
    assert_near(actual, with_gradients(plain, x, weight, bias), tolerance)


@pytest.mark.parametrize(("dtype", "tolerance"), [(torch.float32, 1e-5), (torch.float64, 1e-12)])
@pytest.mark.parametrize(("relu_first", "rate"), [(False, 0.3), (False, 0), (True, 0.3)])
def test_matches_torchs_layer_norm(dtype, tolerance, relu_first, rate):
    given = randn(ROWS, WIDTH) * 2 + 1, randn(WIDTH), randn(WIDTH, seed=1)

    def plain(x, weight, bias):
        y = layer_norm(x.relu() if relu_first else x, [WIDTH], weight, bias)
        return (y if relu_first else y.relu()) * mask(rate, 5)

    def ours(x, weight, bias):
        return layer_norm_relu_dropout(x, weight, bias, Dropout(rate, 5, IDS), relu_first)

    actual = with_gradients(ours, *(part.to(dtype) for part in given))
    assert_near(actual, with_gradients(plain, *given), tolerance)


@pytest.mark.parametrize("rate", [0, 0.5])
def test_relu_dropout_matches_its_reference(rate):
    x, dropout = randn(ROWS, WIDTH), Dropout(rate, 2**32 - 1, IDS)
    expected = with_gradients(lambda x: dropout.reference(x.relu()), x)
    assert_near(with_gradients(lambda x: relu_dropout(x, dropout), x), expected, 1e-15)


def test_dropout_alone_matches_its_reference():
    x, dropout = randn(ROWS, WIDTH), Dropout(0.7, 3, IDS)
    expected = with_gradients(dropout.reference, x)
    assert_near(with_gradients(lambda x: drop(x, dropout), x), expected, 1e-15)


def test_a_rows_mask_depends_on_its_id_and_not_its_place():
    order = torch.randperm(ROWS, generator=torch.Generator().manual_seed(0))[:100]
    assert torch.equal(mask(0.5, 1, IDS[order]), mask(0.5, 1)[order])


def test_masks_have_their_rate_and_are_unrelated_across_rows_columns_and_steps():
    now, then = (mask(0.3, random_key(9, step), torch.arange(4000), 64) for step in (1, 2))
    assert (now == 0).double().mean() == pytest.approx(0.3, abs=0.004)
    assert now.mean() == pytest.approx(1, abs=0.006)
    for a, b in [(now, then), (now[1:], now[:-1]), (now[:, 1:], now[:, :-1])]:
        assert torch.corrcoef(torch.stack([a.flatten(), b.flatten()]))[0, 1].abs() < 0.008


def test_nan_is_not_swallowed():
    x = torch.full((ROWS, 8), torch.nan)
    assert relu_dropout(x, Dropout(0.5, 1, IDS)).isnan().all()
