"""The loops of `cpu/norm.py` on tensors. `gpu/norm.py` says what each pass computes.

The small sums are compiled too: in a batch of small graphs, each call into torch counts.
"""

from functools import cache
from typing import Any

import numpy as np
import torch
from torch import Tensor

from distgnn.kernels import buffers
from distgnn.kernels.backend import array
from distgnn.kernels.cpu import layer_norm as by_row
from distgnn.kernels.cpu import norm as loops
from distgnn.kernels.population import Moments
from distgnn.kernels.random import Dropout, column_salts

_NO_MASK = np.empty(0, np.int64), 0, np.empty(0, np.uint32)


class NumbaPasses:
    def __init__(self, x: Tensor, floors: tuple[float, float], dropout: Dropout) -> None:
        real: Any = np.float64 if x.dtype == torch.float64 else np.float32
        self._floors, self._affine = np.array(floors, real), _identity(x.shape[1], real)
        draw = _NO_MASK
        if dropout.rate:
            salts = column_salts(dropout.key, x.shape[1], x.device).numpy().astype(np.uint32)
            draw = array(dropout.ids), dropout.key, salts
        self._mask = *draw, np.uint32(dropout.threshold), real(dropout.gain)

    def sums(self, x: Tensor) -> Tensor:
        return torch.from_numpy(loops.moments(array(x), self._floors[0]))

    def moments_of(self, sums: Tensor, count: int) -> Moments:
        mean, variance = loops.moments_of(sums.numpy(), count)
        return torch.from_numpy(mean), torch.from_numpy(variance)

    def set_affine(self, mean: Tensor, variance: Tensor, weight: Tensor, bias: Tensor) -> None:
        self._affine, self._inverse = loops.affine_of(*map(array, (mean, variance, weight, bias)))

    def forward(self, x: Tensor) -> Tensor:
        y = buffers.empty(x.shape, x)
        loops.forward(array(x), self._affine, self._floors, self._mask, y.numpy())
        return y

    def gate(self, y: Tensor, grad: Tensor) -> Tensor:
        out = buffers.empty(grad.shape, grad)
        loops.gate(array(y), array(grad), self._mask[-1], out.numpy())
        return out

    def backward_sums(self, x: Tensor, grad: Tensor) -> tuple[Tensor, Tensor]:
        constants, gated = (self._affine, self._floors, self._mask), buffers.empty(x.shape, grad)
        sums = loops.backward_sums(array(x), array(grad), *constants, gated.numpy())
        return torch.from_numpy(sums), gated

    def gradients(
        self, x: Tensor, gated: Tensor, own: Tensor, whole: Tensor, count: int
    ) -> tuple[Tensor, Tensor, Tensor]:
        small = np.empty((4, x.shape[1]), self._affine.dtype)
        loops.gradients_of(own.numpy(), whole.numpy(), count, self._inverse, small)
        loops.backward_input(array(x), self._affine, self._floors[0], small[:2], gated.numpy())
        return gated, torch.from_numpy(small[2]), torch.from_numpy(small[3])

    def layer_norm(self, x: Tensor, weight: Tensor, bias: Tensor, moments: Tensor) -> Tensor:
        """The forward pass with layer norm. It fills `moments` for the backward one."""
        y, given = buffers.empty(x.shape, x), map(array, (x, weight, bias))
        by_row.forward(*given, self._floors, self._mask, moments.numpy(), y.numpy())
        return y

    def layer_norm_gradients(
        self, grad: Tensor, x: Tensor, weight: Tensor, bias: Tensor, moments: Tensor
    ) -> tuple[Tensor, ...]:
        out, given = buffers.empty(x.shape, x), map(array, (x, grad, weight, bias))
        sums = by_row.backward(*given, self._floors, self._mask, array(moments), out.numpy())
        return out, *map(torch.from_numpy, sums.sum(0))


@cache
def _identity(width: int, real: Any) -> Any:
    return np.array([[0], [1], [0]], real).repeat(width, 1)
