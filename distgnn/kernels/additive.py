"""G-NAMRFF's sum of shape functions:  yᵢ = Σₖ Σₘ cos(aₖₘ xᵢₖ + bₖₘ) wₖₘ.

Each shape function is smooth and has one variable. So on the CPU it is evaluated exactly at evenly
spaced knots, and interpolated in between: four table rows for a value, instead of M cosines.
"""

from functools import cached_property
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.utils.checkpoint import checkpoint

from distgnn.kernels import buffers
from distgnn.kernels.backend import array, threads, uses_numba, uses_triton
from distgnn.kernels.chunks import row_limit
from distgnn.kernels.cpu import additive as cpu
from distgnn.kernels.cpu import mixture
from distgnn.kernels.dense import weighted_sum
from distgnn.kernels.gpu.additive import Polynomials, PolynomialSum
from distgnn.kernels.gpu.self_check import triton_serves
from distgnn.kernels.per_feature import padded_product
from distgnn.kernels.sparse import SparseMatrix

# Knot spacing h, in radians of a feature's fastest wave. That wave is then off by at most
# 3h⁴/128 = 2e-6, and its slope by h³/12 = 8e-5.
_SPACING = 0.1
_BASIS_ELEMENTS = 1 << 26
_ROWS_AT_ONCE = 1 << 13  # for each thread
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
        if triton_serves("shape functions", x, w.shape[2]):
            return PolynomialSum.apply(x, w, self._polynomials)
        if uses_triton(x) or not uses_numba(x):
            # Recomputing each block in backward bounds the memory.
            blocks = x.split(max(1, _REFERENCE_BLOCK_ELEMENTS // self.a.numel()))
            return torch.cat(
                [
                    checkpoint(literal, block, self.a, self.b, w, use_reentrant=False)
                    for block in blocks
                ]
            )
        return self._interpolated(x, x.detach(), None, w)

    def of_mixture(self, coefficients: Tensor, stack: Tensor, w: Tensor) -> Tensor:
        """The sum at x = Σₕ cₕ stackₕ, for a constant stack. The CPU never holds x's gradient."""
        if uses_triton(stack) or not uses_numba(stack):
            return self(weighted_sum(coefficients, stack), w)
        if coefficients.shape != stack.shape[:1] or stack.shape[2] != len(w):  # no loop checks it
            raise ValueError(f"cannot mix {tuple(stack.shape)} for {len(w)} curves")
        return self._interpolated(
            coefficients, buffers.empty(stack.shape[1:], stack), stack.contiguous(), w
        )

    def _interpolated(self, source: Tensor, x: Tensor, stack: Tensor | None, w: Tensor) -> Tensor:
        table, grid, beyond = self._table(_ends(x, source, stack), w)
        sums = _Interpolate.apply(source, table, w, (x, stack, self.a, self.b), grid, beyond)
        return sums[:, : w.shape[2]]

    def at_entries(self, places: SparseMatrix, values: Tensor, w: Tensor) -> Tensor:
        """The sum over only the entries of `places`, which have these values. For the CPU."""
        ends, columns = values.new_zeros(2, len(w)), torch.from_numpy(places.indices).long()
        for end, which in zip(ends, ("amin", "amax"), strict=True):
            end.scatter_reduce_(0, columns, values.detach(), which, include_self=False)
        table, grid, _ = self._table(ends, w)
        return _InterpolateEntries.apply(values, table, w, self.a, self.b, grid, places)

    def _table(self, ends: Tensor, w: Tensor) -> tuple[Tensor, Any, bool]:
        """Return the table between the ends, its grid, and whether a value lies beyond it."""
        spans = self._spans(ends)
        beyond, width = self._cover(spans), w.shape[2] + -w.shape[2] % cpu.lanes_for(w.shape[2])
        table = padded_product(self._basis, spans - self._first, w, width)
        return table, (array(self.density), self._first), beyond

    @cached_property
    def _polynomials(self) -> Polynomials:
        return Polynomials(self.a, self.b)

    def _spans(self, ends: Tensor) -> Tensor:
        """For each feature, the first knot that it needs and the one after the last.  [2, D]"""
        far = self._reach + 1
        low = (ends[0] * self.density).nan_to_num(-far).clamp(-far, far)
        high = (ends[1] * self.density).nan_to_num(far).clamp(-far, far)
        # The cubic takes one knot before its cell, and two after the cell's start.
        return torch.stack([low.floor() - 1, high.floor() + 3]).long()

    def _cover(self, spans: Tensor) -> bool:
        """Extend the knots over the spans, as far as they reach. True if they fall short."""
        low, high = (int(end) for end in spans.aminmax())
        # Steps of 8 avoid rebuilding.
        first, last = min(self._first, low // 8 * 8, -8), max(self._last, -(-high // 8) * 8, 8)
        span = max(first, -self._reach), min(last, self._reach)
        if span != (self._first, self._last):
            self._first, self._last = span
            knots = torch.arange(self._first, self._last + 1) / self.density[:, None]
            self._basis = self.a.new_empty(0)  # its memory can serve again
            self._basis = torch.addcmul(self.b[:, None], knots[:, :, None], self.a[:, None]).cos_()
        return span != (first, last)


def _ends(x: Tensor, coefficients: Tensor, stack: Tensor | None) -> Tensor:
    """Return each column's least and greatest value. Given a stack, first fill x from it."""
    if not len(x):
        return x.new_zeros(2, x.shape[1])
    if stack is None:
        coefficients, stack = x.new_empty(0), x.new_empty(0, 0, 0)
    ends = mixture.mix(array(coefficients), array(stack), array(x), threads())
    return torch.from_numpy(np.stack([ends[0].min(0), ends[1].max(0)]))


class _Interpolate(torch.autograd.Function):
    """`source` takes x's gradient. It is x itself, or the coefficients that made x of a stack."""

    @staticmethod
    def forward(
        ctx: Any, source: Tensor, table: Tensor, w: Tensor, constants: Any, grid: Any, beyond: bool
    ) -> Tensor:
        x, _, a, b = constants
        ctx.save_for_backward(table, w, *constants)
        ctx.grid, ctx.beyond, ctx.sizes = grid, beyond, (cpu.lanes_for(w.shape[2]), table.shape[2])
        out = buffers.empty((len(x), table.shape[2]), x)
        cpu.forward(*ctx.sizes)(array(x), grid, array(table), out.numpy(), threads())
        if beyond:
            series = array(a), array(b), array(w)
            cpu.forward_beyond(array(x), grid, table.shape[1], series, out.numpy())
        return out

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor | None, ...]:
        table, w, x, stack, a, b = ctx.saved_tensors
        table_grads = buffers.empty((threads(), *table.shape), x).zero_()
        w_grad, sloped = torch.zeros_like(w) if ctx.beyond else None, ctx.needs_input_grad[0]

        def x_grad(rows: slice) -> Tensor:
            out = buffers.empty(x[rows].shape, x)
            inputs, grads = (array(x[rows]), ctx.grid), (array(grad[rows]), out.numpy())
            cpu.backward(*ctx.sizes)(*inputs, array(table), *grads, table_grads.numpy(), sloped)
            if w_grad is not None:
                series = array(a), array(b), array(w)
                cpu.backward_beyond(*inputs, table.shape[1], series, *grads, w_grad.numpy())
            return out

        if stack is None:
            source_grad = x_grad(slice(None))
        else:
            sums, step = np.zeros(len(stack)), row_limit(_ROWS_AT_ONCE * threads())
            for first in range(0, len(x), step):
                part = x_grad(slice(first, first + step)).numpy()
                sums += mixture.coefficient_grads(array(stack), first, part, threads()).sum(0)
            source_grad = x.new_tensor(sums)
        table_grad = table_grads[0] if len(table_grads) == 1 else table_grads.sum(0)
        return source_grad if sloped else None, table_grad, w_grad, None, None, None


class _InterpolateEntries(torch.autograd.Function):
    @staticmethod
    def forward(
        ctx: Any, x: Tensor, table: Tensor, w: Tensor, a: Tensor, b: Tensor, grid: Any, places: Any
    ) -> Tensor:
        entries, out = (
            (places.indptr, places.indices, array(x)),
            x.new_zeros(len(places), w.shape[2]),
        )
        ctx.given = entries, grid, array(table), (array(a), array(b), array(w))
        ctx.save_for_backward(x, table, w)
        cpu.forward_entries(*ctx.given, out.numpy())
        return out

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor | None, ...]:
        grads = [buffers.empty(x.shape, x).zero_() for x in ctx.saved_tensors]
        cpu.backward_entries(*ctx.given, array(grad), tuple(map(array, grads)), threads())
        return *grads, None, None, None, None
