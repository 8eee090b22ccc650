"""The self-checks: each operation in float32, which takes its kernel, against itself in float64."""

from collections.abc import Callable, Sequence

import numpy as np
import torch
from torch import Tensor

from distgnn.kernels.additive import ShapeFunctions, literal
from distgnn.kernels.attention import attended_mean
from distgnn.kernels.backend import reference_kernels
from distgnn.kernels.edge_lists import EdgeLists
from distgnn.kernels.gated import gated_mean
from distgnn.kernels.gpu import matmul
from distgnn.kernels.lowrank import attention_maps
from distgnn.kernels.norm import drop, norm_relu_dropout, relu_dropout
from distgnn.kernels.population import Population
from distgnn.kernels.random import Dropout
from distgnn.kernels.sparse import SparseMatrix

TOLERANCE = 1e-4
"""Relative to the largest value. Plain TF32 would be off by several times this."""
_ROWS = 150
"""More than one tile of each kernel, and no whole number of them."""


def _aggregation(device: torch.device, width: int = 256) -> None:
    lists, (x, bias) = _edges(), _samples(device, (_ROWS, width), (width,))
    values = np.cos(np.arange(len(lists.sources), dtype=np.float32))
    matrix = SparseMatrix(lists.indptr, lists.sources, values, _ROWS)
    dense = np.zeros((lists.rows, _ROWS))
    dense[lists.targets, lists.sources] = values
    expected = 2 * torch.from_numpy(dense).to(device) @ x.double() + bias
    _assert_close(matrix.add_times(x, matrix.times(x, bias)), expected)


def _products(device: torch.device, depth: int = 256, width: int = 256) -> None:
    a, b, bias = _samples(device, (_ROWS, depth), (depth, width), (width,))
    out = a.new_empty(_ROWS, width)
    matmul.product_into(out, a, b, bias, False)
    matmul.product_into(out, a, b, None, True)
    _assert_close(out, 2 * a.double() @ b.double() + bias)
    _assert_close(matmul.inner_product(a, out), a.double().T @ out.double())


def _norm(device: torch.device, width: int = 256) -> None:
    everyone = Population(_ROWS, lambda sums: sums)
    dropout = Dropout(0.6, 2**32 - 5, torch.arange(_ROWS, device=device) * 1_000_003)
    x, weight, bias = _samples(device, (_ROWS // 2, width), (width,), (width,))
    # Whole numbers of mean 0 stay clear of the ReLU's kink, where rounding could flip a gradient.
    x, bias = torch.cat([4 * x, -4 * x]).round(), bias.sign() * weight.abs() / 16

    def arrangements(x: Tensor, weight: Tensor, bias: Tensor) -> list[Tensor]:
        given = x, weight, bias, everyone, dropout
        normed = [norm_relu_dropout(*given, relu_first)[0] for relu_first in (False, True)]
        return [*normed, relu_dropout(x, dropout), drop(x, dropout)]

    _compare(arrangements, x, weight, bias)


def _low_rank(device: torch.device, rank: int = 50) -> None:
    x, weight, bias = _samples(device, (_ROWS, 3), (4 * rank, 3), (4 * rank,))
    _compare(attention_maps, x.round(), weight.round(), bias.round() + 0.5)


def _shape_functions(device: torch.device, outputs: int = 40) -> None:
    x, a, b, w = _samples(device, (_ROWS // 2, 5), (5, 19), (5, 19), (5, 19, outputs))
    shapes = ShapeFunctions(a, b)

    def either(x: Tensor, w: Tensor) -> list[Tensor]:
        return [shapes(x, w) if x.dtype == a.dtype else literal(x, a.double(), b.double(), w)]

    _compare(either, 2 * x, w)  # some of these values are far


def _edge_attention(device: torch.device, each: int = 64) -> None:
    lists, (maps,) = _edges(), _samples(device, (_ROWS, 2 * each + 4))
    _compare(lambda maps: [attended_mean(lists, maps, 2)], maps)


def _edge_gates(device: torch.device, width: int = 64) -> None:
    lists = _edges()
    maps, edges = _samples(device, (_ROWS, 4 * width), (len(lists.sources), width))
    _compare(lambda maps, edges: gated_mean(lists, maps, edges.clone()), maps, edges)


CHECKS: dict[str, Callable[..., None]] = {
    "aggregation": _aggregation,
    "matrix products": _products,
    "norm and dropout": _norm,
    "low-rank attention": _low_rank,
    "shape functions": _shape_functions,
    "edge attention": _edge_attention,
    "edge gates": _edge_gates,
}
"""Each takes a device and any widths, and raises if the kernel is wrong."""


def _edges() -> EdgeLists:
    """Into a few nodes, among them a hub and one without neighbours."""
    degrees = [3, 0, _ROWS - 1, 1, 7]
    sources = np.concatenate(
        [np.arange(_ROWS - degree, _ROWS, dtype=np.int32) for degree in degrees]
    )
    return EdgeLists(np.cumsum([0, *degrees]), sources, _ROWS)


def _samples(device: torch.device, *shapes: Sequence[int]) -> list[Tensor]:
    """Normal draws, the same each time, which leave torch's own generator as it was."""
    generator = torch.Generator().manual_seed(len(shapes))
    return [torch.randn(shape, generator=generator).to(device) for shape in shapes]


def _compare(operation: Callable[..., Sequence[Tensor]], *given: Tensor) -> None:
    def with_gradients(dtype: torch.dtype) -> list[Tensor]:
        inputs = [x.detach().to(dtype).requires_grad_() for x in given]
        results = operation(*inputs)
        directions = _samples(given[0].device, *(result.shape for result in results))
        grads = torch.autograd.grad(results, inputs, [d.to(dtype) for d in directions])
        return [*(result.detach() for result in results), *grads]

    actual = with_gradients(torch.float32)
    with reference_kernels():
        for pair in zip(actual, with_gradients(torch.float64), strict=True):
            _assert_close(*pair)


def _assert_close(actual: Tensor, expected: Tensor) -> None:
    error, scale = float((actual - expected).abs().max()), float(expected.abs().max())
    if not error <= TOLERANCE * scale:
        raise ArithmeticError(f"it is off by {error:.1e} in values of up to {scale:.1e}")
