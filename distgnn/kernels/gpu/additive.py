"""G-NAMRFF's sum of shape functions on a GPU.

Near 0, a feature's M waves are polynomials of degree 15, so the sum is a matrix product with 16
terms for each feature. The few values farther out take the waves themselves. Unlike the CPU's
table, this needs no range of x on the host.
"""

import math
from typing import Any

import torch
from torch import Tensor

from distgnn.kernels.gpu.launch import has_fast_tf32, launch, tile_for, tiles

TERMS = 16
_REACH = 6.0
"""In radians of a feature's fastest wave, which is then off by at most 2 J₁₆(6) = 2.4e-6."""
# Each kernel's tile, in rows and features.
_SUM_TILE, _X_GRAD_TILE, _W_GRAD_TILE, _FAR_TILE = (64, 2), (64, 4), (32, 4), (64, 32)
_ENOUGH_PROGRAMS = 1024


class Polynomials:
    """The waves cos(a x + b) and their slopes, interpolated at Chebyshev's points.

    With u = x `scale`, term j is the product of T₁(u), T₂(u), T₄(u) and T₈(u), each if j has
    that bit. Like Chebyshev's own polynomials they are bounded by 1, but need no recurrence.
    """

    def __init__(self, a: Tensor, b: Tensor) -> None:
        self.a, self.b = a.contiguous(), b.contiguous()
        self.scale = (a.abs().amax(1) / _REACH).clamp_min(1e-6)
        angles = (torch.arange(TERMS, dtype=torch.float64) + 0.5) * math.pi / TERMS
        bits = torch.arange(TERMS)[:, None] & 2 ** torch.arange(4)
        inverse = (angles[:, None, None] * bits).cos().prod(2).inverse().to(a.device)
        points = angles.cos().to(a.device) / self.scale[:, None]
        phases = points[:, :, None] * a[:, None] + b[:, None]
        self.fit = torch.cat([inverse @ phases.cos(), inverse @ phases.sin() * -a[:, None]], 1)
        self.fit = self.fit.float()
        """From weights to the coefficients of a shape function, then of its slope. [D, 32, M]"""


class PolynomialSum(torch.autograd.Function):
    """x [n, D], w [D, M, C] → [n, C]"""

    @staticmethod
    def forward(ctx: Any, x: Tensor, w: Tensor, waves: Polynomials) -> Tensor:
        if x.shape[1:] != waves.a.shape[:1] or waves.a.shape != w.shape[:2]:
            raise ValueError(f"cannot apply weights {tuple(w.shape)} to {tuple(x.shape)}")
        x, w, (n, features), outputs = x.contiguous(), w.contiguous(), x.shape, w.shape[2]
        coefficients, out = torch.bmm(waves.fit, w), x.new_empty(n, outputs)
        sizes, columns = (n, features, outputs), tile_for(outputs, 64)
        grid = tiles(n, _SUM_TILE[0]), tiles(outputs, columns)
        near = x, waves.scale, coefficients, *sizes, *_SUM_TILE, columns, _precision(x)
        launch("additive.sum", grid, (out,), *near, num_stages=2)
        far = x, waves.scale, waves.a, waves.b, w, *sizes, w.shape[1], *_FAR_TILE, columns
        launch("additive.far_sum", (tiles(n, _FAR_TILE[0]), grid[1]), (out,), *far, num_stages=1)
        ctx.save_for_backward(x, w, coefficients)
        ctx.waves = waves
        return out

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor, Tensor, None]:
        (x, w, coefficients), waves, grad = ctx.saved_tensors, ctx.waves, grad.contiguous()
        x_grad, sizes, columns = (
            torch.empty_like(x),
            (*x.shape, w.shape[2]),
            tile_for(w.shape[2], 64),
        )
        near = x, waves.scale, coefficients, grad, *sizes, *_X_GRAD_TILE, _precision(x)
        launch("additive.x_grad", _covering(x, _X_GRAD_TILE), (x_grad,), *near, num_stages=2)
        w_grad = torch.bmm(waves.fit[:, :TERMS].mT, _coefficient_grad(x, waves.scale, grad))
        far = x, waves.scale, waves.a, waves.b, w, grad, *sizes, w.shape[1], *_FAR_TILE, columns
        launch("additive.far_grads", _covering(x, _FAR_TILE), (x_grad, w_grad), *far, num_stages=1)
        return x_grad, w_grad, None


def _covering(x: Tensor, tile: tuple[int, int]) -> tuple[int]:
    return (tiles(x.shape[0], tile[0]) * tiles(x.shape[1], tile[1]),)


def _coefficient_grad(x: Tensor, scale: Tensor, grad: Tensor) -> Tensor:
    """Runs of rows are summed apart, which fills the device and needs no atomics."""
    (n, features), outputs = x.shape, grad.shape[1]
    columns, steps = tile_for(outputs, 64), tiles(n, _W_GRAD_TILE[0])
    grid = tiles(features, _W_GRAD_TILE[1]), tiles(outputs, columns)
    span = max(1, tiles(steps, tiles(_ENOUGH_PROGRAMS, math.prod(grid))))
    parts = x.new_empty(tiles(steps, span), features, TERMS, outputs)
    given = x, scale, grad, n, features, outputs, span, *_W_GRAD_TILE, columns, _precision(x)
    launch("additive.coefficient_grad", (*grid, len(parts)), (parts,), *given, num_stages=2)
    return parts.sum(0)


def _precision(x: Tensor) -> str:
    return "tf32x3" if has_fast_tf32(x.device) else "ieee"
