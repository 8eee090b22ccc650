"""G-NAMRFF's sum of shape functions:  yᵢ = Σₖ Σₘ cos(aₖₘ xᵢₖ + bₖₘ) wₖₘ.

Each shape function is smooth and has one variable. So it is evaluated exactly at evenly spaced
knots, and interpolated in between: four table rows for a value, instead of M cosines.
"""

import math
from typing import Any

import torch
from torch import Tensor
from torch.nn.functional import pad
from torch.utils.checkpoint import checkpoint

from distgnn.kernels import buffers
from distgnn.kernels.backend import array, threads, uses_numba, uses_triton
from distgnn.kernels.cpu import additive as cpu
from distgnn.kernels.gpu.additive import FusedSum
from distgnn.kernels.gpu.choose import fused_sum_works

# Knot spacing h, in radians of a feature's fastest wave. That wave is then off by at most
# 3h⁴/128 = 2e-6, and its slope by h³/12 = 8e-5.
_SPACING = 0.1
_BASIS_ELEMENTS = 1 << 26
_REFERENCE_BLOCK_ELEMENTS = 1 << 24


def literal(x: Tensor, a: Tensor, b: Tensor, w: Tensor) -> Tensor:
    """The formula as it stands.  [n, D], [D, M], [D, M], [D, M, C] → [n, C]"""
    return torch.addcmul(b, x[:, :, None], a).cos().flatten(1) @ w.flatten(0, 1)


class ShapeFunctions:
    """The sum for fixed frequencies a and phases b. It keeps their waves at the knots."""

    def __init__(self, a: Tensor, b: Tensor) -> None:
        self.a, self.b, self._edits = a, b, (a._version, b._version)
        self.density = (a.abs().amax(1) / _SPACING).clamp_min(1e-3)
        # The knots and their reach depend on the model alone, never on a worker's rows.
        self._reach = min(max(_BASIS_ELEMENTS // (2 * a.numel()), 32), 512)
        self._first = self._last = 0
        self._basis = a.new_empty(0)

    def are_for(self, a: Tensor, b: Tensor) -> bool:
        return a is self.a and b is self.b and self._edits == (a._version, b._version)

    def __call__(self, x: Tensor, w: Tensor) -> Tensor:
        if uses_triton(x) and fused_sum_works(w, literal):
            return FusedSum.apply(x, self.a, self.b, w)
        if uses_triton(x) or not uses_numba(x):
            # Recomputing each block in backward bounds the memory.
            blocks = x.split(max(1, _REFERENCE_BLOCK_ELEMENTS // self.a.numel()))
            return torch.cat(
                [
                    checkpoint(literal, block, self.a, self.b, w, use_reentrant=False)
                    for block in blocks
                ]
            )
        beyond = self._cover(x.detach())
        table = pad(torch.bmm(self._basis, w), (0, -w.shape[2] % cpu.lanes_for(w.shape[2])))
        grid = (array(self.density), self._first)
        sums = _Interpolate.apply(x, table, w, self.a, self.b, grid, beyond)
        return sums[:, : w.shape[2]]

    def _cover(self, x: Tensor) -> bool:
        """Extend the knots over x, as far as they reach. Returns whether values may lie beyond."""
        low, high = (float(end * self.density.max()) for end in x.aminmax()) if len(x) else (0, 0)
        if not math.isfinite(high - low):
            low, high = -self._reach, self._reach
        # Two knots of margin serve the cubic, one covers rounding; steps of 4 avoid rebuilding.
        first = min(self._first, math.floor((min(low, 0) - 3) / 4) * 4)
        last = max(self._last, math.ceil((max(high, 0) + 3) / 4) * 4)
        span = max(first, -self._reach), min(last, self._reach)
        if span != (self._first, self._last):
            self._first, self._last = span
            knots = torch.arange(self._first, self._last + 1) / self.density[:, None]
            self._basis = torch.addcmul(self.b[:, None], knots[:, :, None], self.a[:, None]).cos_()
        return span != (first, last)


class _Interpolate(torch.autograd.Function):
    @staticmethod
    def forward(
        ctx: Any, x: Tensor, table: Tensor, w: Tensor, a: Tensor, b: Tensor, grid: Any, beyond: bool
    ) -> Tensor:
        ctx.save_for_backward(x, table, w, a, b)
        ctx.grid, ctx.beyond = grid, beyond
        out = buffers.empty((len(x), table.shape[2]), x)
        cpu.forward(cpu.lanes_for(w.shape[2]))(array(x), grid, array(table), out.numpy())
        if beyond:
            series = array(a), array(b), array(w)
            cpu.forward_beyond(array(x), grid, table.shape[1], series, out.numpy())
        return out

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor | None, ...]:
        x, table, w, a, b = ctx.saved_tensors
        x_grad, w_grad = buffers.empty(x.shape, x), None
        table_grads = buffers.empty((threads(), *table.shape), x).zero_()
        inputs, grads = (array(x), ctx.grid), (array(grad), x_grad.numpy())
        cpu.backward(cpu.lanes_for(w.shape[2]))(*inputs, array(table), *grads, table_grads.numpy())
        if ctx.beyond:
            w_grad, series = torch.zeros_like(w), (array(a), array(b), array(w))
            cpu.backward_beyond(*inputs, table.shape[1], series, *grads, w_grad.numpy())
        return x_grad, table_grads.sum(0), w_grad, None, None, None, None
