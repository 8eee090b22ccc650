"""The passes of `gpu/norm.py` in torch, for a worker whose Triton cannot be trusted."""

import torch
from torch import Tensor

from distgnn.kernels.random import Dropout

Floors = tuple[float, float]


def moments(x: Tensor, before: float) -> Tensor:
    """Σ and Σ² of each column of max(x, before), in float64."""
    values = x.clamp_min(before).double()
    return torch.stack([values.sum(0), values.square_().sum(0)])


def forward(x: Tensor, affine: Tensor, floors: Floors, dropout: Dropout) -> Tensor:
    y = (x.clamp_min(floors[0]) - affine[0]) * affine[1] + affine[2]
    return dropout.reference(y.clamp_min_(floors[1]))


def backward_sums(
    x: Tensor, grad: Tensor, affine: Tensor, floors: Floors, dropout: Dropout
) -> Tensor:
    """Σ g and Σ g (x − mean) in float64, where g is the gradient of the affine map's result."""
    centred, g = _gated(x, grad, affine, floors, dropout)
    return torch.stack([g.sum(0), (g * centred).sum(0)]).double()


def backward_input(
    x: Tensor, grad: Tensor, affine: Tensor, floors: Floors, dropout: Dropout, correction: Tensor
) -> Tensor:
    """scale (g − correction₀ − correction₁ (x − mean)), where x passed its floor."""
    centred, g = _gated(x, grad, affine, floors, dropout)
    return (affine[1] * (g - correction[0] - correction[1] * centred)).where(x > floors[0], 0)


def _gated(
    x: Tensor, grad: Tensor, affine: Tensor, floors: Floors, dropout: Dropout
) -> tuple[Tensor, Tensor]:
    centred = x.clamp_min(floors[0]) - affine[0]
    return centred, dropout.reference(grad).where(centred * affine[1] + affine[2] > floors[1], 0)
