"""The self-checks, and what each GPU kernel runs on as a result."""

from collections.abc import Callable
from functools import partial
from importlib import import_module
from types import ModuleType

import torch
from torch import Tensor

from distgnn.kernels.gpu import norm_torch
from distgnn.kernels.gpu.additive import FusedSum
from distgnn.kernels.gpu.norm import FusedNorm, FusedReluDropout
from distgnn.kernels.gpu.self_check import compare, samples, trusted
from distgnn.kernels.population import Moments, Population
from distgnn.kernels.random import Dropout

# More than one tile of each kernel, and no whole number of them.
_ROWS = 300

NormReference = Callable[..., tuple[Tensor, Moments]]


def fused_sum_works(w: Tensor, literal: Callable[..., Tensor]) -> bool:
    return trusted("shape functions", w.device, w.shape[2], partial(_check_sum, literal))


def norm_passes(x: Tensor, reference: NormReference) -> ModuleType:
    works = trusted("norm, ReLU and dropout", x.device, x.shape[1], partial(_check_norm, reference))
    return _norm_triton() if works else norm_torch


def _norm_triton() -> ModuleType:
    return import_module("distgnn.kernels.gpu.norm_triton")


def _check_sum(literal: Callable[..., Tensor], device: torch.device, outputs: int) -> None:
    x, a, b, w = samples(device, (_ROWS // 4, 3), (3, 37), (3, 37), (3, 37, outputs))
    compare(
        lambda x, w: FusedSum.apply(x, a, b, w),
        lambda x, w: literal(x, a.double(), b.double(), w),
        4 * x,
        w,
    )


def _check_norm(reference: NormReference, device: torch.device, width: int) -> None:
    passes, everyone = _norm_triton(), Population(_ROWS, lambda sums: sums)
    dropout = Dropout(0.6, 2**32 - 5, torch.arange(_ROWS, device=device) * 1_000_003)
    x, weight, bias = samples(device, (_ROWS, width), (width,), (width,))
    # Whole numbers of mean 0 stay clear of the ReLU's kink, where rounding could flip a gradient.
    half = (4 * x[: _ROWS // 2]).round()
    x, bias = torch.cat([half, -half]), bias.sign() * weight.abs() / 16

    def both(relu_first: bool) -> None:
        compare(
            lambda *given: FusedNorm.apply(passes, *given, everyone, dropout, relu_first)[0],
            lambda *given: reference(*given, everyone, dropout, relu_first)[0],
            x,
            weight,
            bias,
        )

    both(relu_first=False)
    both(relu_first=True)
    compare(
        lambda x: FusedReluDropout.apply(passes, x, dropout),
        lambda x: dropout.reference(x.relu()),
        x,
    )
