"""Shape functions of a weighted sum of tables, which is never held as a whole.

A filtered word or category is close to 0 on nearly every node. There, each curve is one polynomial,
which runs on whole vectors of features. Only the few far values go through the curves' tables.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import pad

from distgnn.kernels.additive import ShapeFunctions
from distgnn.kernels.adjacency import Array
from distgnn.kernels.backend import array, threads
from distgnn.kernels.dense import linear
from distgnn.kernels.per_feature import padded_product
from distgnn.kernels.sparse import SparseMatrix, SparseRows
from distgnn.kernels.wide import loops
from distgnn.kernels.wide.loops import DEGREE, LANES

# How far a polynomial reaches, in radians of a feature's fastest wave. That wave is then off by at
# most 0.5⁶ / (6! 2⁵) = 7e-7, and its slope by 5e-5, which is less than in the tables.
_REACH = 0.5
_VALUES_FOR_A_THREAD = 1 << 19

Term = tuple[Array | SparseMatrix, Array]
"""A table, and which of its rows each row of the sum takes."""


def is_wide(nodes: int, features: int) -> bool:
    """Whether the polynomials pay. On less data, the time goes into the curves' weights."""
    return features >= 2048 or nodes * features >= 1 << 25


class WideCurves:
    """Σₖ fₖ(scalesₖ uᵢₖ), where uᵢ = Σₜ weightsₜᵢ tableₜ[rowsₜᵢ]."""

    def __init__(self, shapes: ShapeFunctions) -> None:
        self.shapes, a, b = shapes, shapes.a.double(), shapes.b.double()
        unit = (a.abs().amax(1) / _REACH).clamp_min(1e-3)
        nodes = torch.from_numpy(np.polynomial.chebyshev.chebpts1(DEGREE + 1))
        waves = torch.addcmul(b[:, None], (nodes / unit[:, None])[:, :, None], a[:, None]).cos_()
        self._basis = (torch.linalg.vander(nodes).inverse() @ waves).to(shapes.a.dtype)
        self._unit = unit.to(shapes.a.dtype)
        self._spans = torch.tensor([[0], [DEGREE + 1]]).repeat(1, len(a))

    def __call__(self, terms: Sequence[Term], weights: Tensor, scales: Tensor, w: Tensor) -> Tensor:
        """[T, n], [D], [D, M, C] → [n, C]"""
        features, _, outputs = w.shape
        if any(table.shape[1] > features or len(rows) != weights.shape[1] for table, rows in terms):
            raise ValueError("the tables do not fit the curves")  # the loops check no index
        # With an odd number of vectors in a row, a column's values spread over the whole cache.
        padding = (-(-features // LANES) | 1) * LANES - features
        coefficients = padded_product(self._basis, self._spans, w, outputs)
        constants, powers = coefficients[:, 0], pad(coefficients[:, 1:], (0, 0, 0, 0, 0, padding))
        powers = powers.unflatten(0, (-1, LANES)).permute(0, 3, 2, 1).contiguous()
        mixture = _Mixture(terms, array(pad(self._unit * scales, (0, padding))))
        near, values, indptr, indices = _Near.apply(weights, powers, mixture)
        places = SparseMatrix(array(indptr), array(indices), np.ones_like(array(values)), features)
        far = self.shapes.at_entries(places, values * scales.index_select(0, indices), w)
        return near + far - linear(SparseRows(places, w.device), constants.T, -constants.sum(0))


@dataclass(frozen=True)
class _Mixture:
    terms: Sequence[Term]
    unit: Array

    def buffer(self, dtype: Any = None) -> Array:
        rows = threads() * max(16, _VALUES_FOR_A_THREAD // len(self.unit) // 16 * 16)
        return np.empty((rows, len(self.unit)), dtype or self.unit.dtype)

    def runs(self, weights: Array) -> Iterator[tuple[slice, Array]]:
        """Yield u for a run of rows after another, which is small enough to stay in the cache."""
        buffer, count = self.buffer(), weights.shape[1]
        for start in range(0, count, len(buffer)):
            span, u = slice(start, start + len(buffer)), buffer[: count - start]
            u.fill(0)
            for (table, rows), factors in zip(self.terms, weights, strict=True):
                if isinstance(table, SparseMatrix):
                    loops.add_sparse(table.lists, rows[span], factors[span], u)
                else:
                    loops.add_dense(table, rows[span], factors[span], u)
            yield span, u

    def backward(self, span: slice, u_grad: Array, weight_grads: Array) -> None:
        for (table, rows), out in zip(self.terms, weight_grads, strict=True):
            if isinstance(table, SparseMatrix):
                loops.dot_sparse(table.lists, rows[span], u_grad, out[span])
            else:
                loops.dot_dense(table, rows[span], u_grad, out[span])


class _Near(torch.autograd.Function):
    """The near values' polynomials without their constants, and the far values as sparse rows."""

    @staticmethod
    def forward(ctx: Any, weights: Tensor, powers: Tensor, mixture: _Mixture) -> tuple[Tensor, ...]:
        out = powers.new_empty(weights.shape[1], powers.shape[1])
        indptr, unit = np.zeros(len(out) + 1, np.int64), mixture.unit
        buffers = mixture.buffer(np.int32), mixture.buffer()
        found = [[buffer[0, :0]] for buffer in buffers]
        for span, u in mixture.runs(array(weights)):
            loops.take_far(u, unit, counts := indptr[1:][span], *buffers)
            loops.polynomials(u, unit, array(powers), out.numpy()[span])
            for parts, buffer in zip(found, buffers, strict=True):
                parts.append(loops.fronts(buffer, counts))
        ctx.save_for_backward(weights, powers)
        indices, values = map(np.concatenate, found)
        ctx.mixture, ctx.places = mixture, (indptr.cumsum(), indices)
        return out, *map(torch.from_numpy, (values, *ctx.places))

    @staticmethod
    def backward(ctx: Any, grad: Tensor, far_grad: Tensor, *_: Any) -> tuple[Tensor | None, ...]:
        (weights, powers), (indptr, indices) = map(array, ctx.saved_tensors), ctx.places
        weight_grads, power_grads = np.empty_like(weights), np.zeros_like(powers)
        mixture, grads, far_grads = ctx.mixture, array(grad), array(far_grad)
        nothing = np.zeros_like(far_grads)
        for span, u in mixture.runs(weights):
            loops.put(indptr[span.start :], indices, nothing, u)
            loops.polynomials_backward(u, mixture.unit, powers, grads[span], power_grads)
            loops.put(indptr[span.start :], indices, far_grads, u)
            mixture.backward(span, u, weight_grads)
        return torch.from_numpy(weight_grads), torch.from_numpy(power_grads), None
