"""The passes of  y = dropout(max((max(x, before) − mean) scale + shift, after))  on a GPU."""

from functools import cache
from typing import Any

import torch
from torch import Tensor

from distgnn.kernels.gpu.launch import aligned, launch, tiles
from distgnn.kernels.population import EPSILON, Moments
from distgnn.kernels.random import Dropout

_ROWS, _COLUMNS, _TILES_IN_A_SUM = 16, 64, 16


class TorchPasses:
    """For a worker whose Triton failed its self-check."""

    def __init__(self, floors: tuple[float, float], dropout: Dropout) -> None:
        self._floors, self._dropout = floors, dropout
        self._given: Tensor | None = None

    def sums(self, x: Tensor) -> Tensor:
        """Σ and Σ² of each column of max(x, before), in float64."""
        values = x.clamp_min(self._floors[0]).double()
        return torch.stack([values.sum(0), values.square_().sum(0)])

    def moments_of(self, sums: Tensor, count: int) -> Moments:
        """The mean and the biased variance."""
        mean = sums[0] / count
        return mean, (sums[1] / count).addcmul_(mean, mean, value=-1).clamp_min_(0)

    def set_affine(self, mean: Tensor, variance: Tensor, weight: Tensor, bias: Tensor) -> None:
        """Until this is called, the affine map is the identity."""
        self._inverse = (variance + EPSILON).rsqrt_()
        self._given = torch.stack([mean.float(), weight * self._inverse.float(), bias])

    def forward(self, x: Tensor) -> Tensor:
        mean, scale, shift = self._affine(x)
        y = (x.clamp_min(self._floors[0]) - mean) * scale + shift
        return self._dropout.reference(y.clamp_min_(self._floors[1]))

    def gate(self, y: Tensor, grad: Tensor) -> Tensor:
        """The gradient of dropout(relu(x)), read off its result y."""
        return self._x_grad(y, grad, _constants(y.shape[1], y.device)[3:])

    def backward_sums(self, x: Tensor, grad: Tensor) -> tuple[Tensor, Tensor]:
        """Σ g and Σ g (x − mean) in float64, and what `gradients` takes in place of `grad`.

        g is the gradient of the affine map's result.
        """
        centred, g = self._gated(x, grad)
        return torch.stack([g.sum(0), (g * centred).sum(0)]).double(), grad

    def gradients(
        self, x: Tensor, grad: Tensor, own: Tensor, whole: Tensor, count: int
    ) -> tuple[Tensor, Tensor, Tensor]:
        """Those of x, the weight and the bias, from this worker's and all `backward_sums`."""
        correction = whole / count
        correction[1].mul_(self._inverse.square())
        x_grad = self._x_grad(x, grad, correction.float())
        return x_grad, (own[1] * self._inverse).float(), own[0].float()

    def _x_grad(self, x: Tensor, grad: Tensor, correction: Tensor) -> Tensor:
        centred, g = self._gated(x, grad)
        g = self._affine(x)[1] * (g - correction[0] - correction[1] * centred)
        return g.where(x > self._floors[0], 0)

    def _gated(self, x: Tensor, grad: Tensor) -> tuple[Tensor, Tensor]:
        (mean, scale, shift), (before, after) = self._affine(x), self._floors
        centred = x.clamp_min(before) - mean
        return centred, self._dropout.reference(grad).where(centred * scale + shift > after, 0)

    def _affine(self, x: Tensor) -> Tensor:
        return _constants(x.shape[1], x.device)[:3] if self._given is None else self._given


class TritonPasses(TorchPasses):
    """Each pass over x is one kernel."""

    def sums(self, x: Tensor) -> Tensor:
        grid = _grid(x, _TILES_IN_A_SUM)
        parts = x.new_empty((grid[0], 2, x.shape[1]), dtype=torch.float64)
        given = x.contiguous(), self._floors[0], *_sizes(x), _TILES_IN_A_SUM
        launch("norm.sums", grid, (parts,), *given)
        return parts.sum(0)

    def forward(self, x: Tensor) -> Tensor:
        y = x.new_empty(x.shape)
        launch("norm.forward", _grid(x), (y,), *self._arguments(x))
        return y

    def backward_sums(self, x: Tensor, grad: Tensor) -> tuple[Tensor, Tensor]:
        grid, grad = _grid(x, _TILES_IN_A_SUM), grad.contiguous()
        parts = x.new_empty((grid[0], 2, x.shape[1]), dtype=torch.float64)
        launch("norm.backward_sums", grid, (parts,), grad, *self._arguments(x), _TILES_IN_A_SUM)
        return parts.sum(0), grad

    def _x_grad(self, x: Tensor, grad: Tensor, correction: Tensor) -> Tensor:
        out = x.new_empty(x.shape)
        launch("norm.x_grad", _grid(x), (out,), grad.contiguous(), correction, *self._arguments(x))
        return out

    def _arguments(self, x: Tensor) -> tuple[Any, ...]:
        dropout = self._dropout
        # A kernel's keys are the exclusive or of those on the device and those that it is given.
        held, given = dropout.device_keys, (0, 0)
        if held is None:
            held, given = _no_keys(x.device), dropout.keys
        # Triton types an integer by its value. The same bits as signed numbers are always int32.
        signed = ((word + 2**31) % 2**32 - 2**31 for word in (*given, dropout.threshold))
        mask = dropout.ids.long().contiguous(), held, *signed, dropout.gain
        return x.contiguous(), self._affine(x), *self._floors, *mask, *_sizes(x)


def _grid(x: Tensor, repeats: int = 1) -> tuple[int, int]:
    return tiles(x.shape[0], _ROWS * repeats), tiles(x.shape[1], _COLUMNS)


def _sizes(x: Tensor) -> tuple[int, ...]:
    return x.shape[0], *aligned(x.shape[1]), _ROWS, _COLUMNS


@cache
def _no_keys(device: torch.device) -> Tensor:
    return torch.zeros(2, dtype=torch.int64, device=device)


@cache
def _constants(width: int, device: torch.device) -> Tensor:
    """The identity's mean, scale and shift, and then two rows of no correction."""
    rows = torch.zeros(5, width, device=device)
    rows[1].fill_(1)
    return rows
