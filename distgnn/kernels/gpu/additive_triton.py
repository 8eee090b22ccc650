"""y = cos(a x + b) w as a matrix product whose left side exists one tile at a time.

A *wave* is one of the D × M pairs of a feature and a frequency. Long sums are cut into parts that
torch adds up: that fills the device whatever the shape, and needs no atomics.
"""

from typing import Any

import torch
import triton
import triton.language as tl
from torch import Tensor

ROWS = tl.constexpr(64)
WAVES = tl.constexpr(32)
_ENOUGH_PROGRAMS = 1024
_SIZES = ["n", "features", "frequencies", "span"]


@triton.jit
def _block(index: tl.tensor, size: tl.constexpr) -> tl.tensor:
    return index.to(tl.int64) * size + tl.arange(0, size)


@triton.jit
def _tile(
    matrix: tl.tensor, rows: tl.tensor, columns: tl.tensor, height: tl.tensor, width: tl.tensor
) -> tl.tensor:
    inside = (rows < height)[:, None] & (columns < width)[None, :]
    return tl.load(matrix + (rows[:, None] * width + columns[None, :]), inside, other=0.0)


@triton.jit
def _cosines(
    x: tl.tensor,
    a: tl.tensor,
    b: tl.tensor,
    rows: tl.tensor,
    waves: tl.tensor,
    n: tl.tensor,
    features: tl.tensor,
    frequencies: tl.tensor,
) -> tl.tensor:
    """Past either edge they are finite, and meet zeros in the product."""
    real = waves < features * frequencies
    values = _tile(x, rows, waves.to(tl.int32) // frequencies, n, features)
    slope, phase = tl.load(a + waves, real, other=0.0), tl.load(b + waves, real, other=0.0)
    return tl.cos(values * slope[None, :] + phase[None, :])


@triton.jit(do_not_specialize=_SIZES)
def sum_kernel(
    x: tl.tensor,
    a: tl.tensor,
    b: tl.tensor,
    w: tl.tensor,
    out: tl.tensor,
    n: tl.tensor,
    features: tl.tensor,
    frequencies: tl.tensor,
    outputs: tl.tensor,
    span: tl.tensor,
    COLUMNS: tl.constexpr,
) -> None:
    rows, columns = _block(tl.program_id(0), ROWS), _block(tl.program_id(1), COLUMNS)
    part = tl.program_id(2).to(tl.int64)
    total = tl.zeros((ROWS, COLUMNS), tl.float32)
    for step in range(span):
        waves = _block(part * span + step, WAVES)
        cosines = _cosines(x, a, b, rows, waves, n, features, frequencies)
        weights = _tile(w, waves, columns, features * frequencies, outputs)
        total = tl.dot(cosines, weights, total, input_precision="ieee")
    inside = (rows < n)[:, None] & (columns < outputs)[None, :]
    tl.store(out + (part * n + rows[:, None]) * outputs + columns[None, :], total, inside)


@triton.jit(do_not_specialize=_SIZES)
def w_grad_kernel(
    x: tl.tensor,
    a: tl.tensor,
    b: tl.tensor,
    grad: tl.tensor,
    out: tl.tensor,
    n: tl.tensor,
    features: tl.tensor,
    frequencies: tl.tensor,
    outputs: tl.tensor,
    span: tl.tensor,
    COLUMNS: tl.constexpr,
) -> None:
    waves, columns = _block(tl.program_id(0), WAVES), _block(tl.program_id(1), COLUMNS)
    part, count = tl.program_id(2).to(tl.int64), features * frequencies
    total = tl.zeros((WAVES, COLUMNS), tl.float32)
    for step in range(span):
        rows = _block(part * span + step, ROWS)
        cosines = _cosines(x, a, b, rows, waves, n, features, frequencies)
        grads = _tile(grad, rows, columns, n, outputs)
        total = tl.dot(tl.trans(cosines), grads, total, input_precision="ieee")
    inside = (waves < count)[:, None] & (columns < outputs)[None, :]
    tl.store(out + (part * count + waves[:, None]) * outputs + columns[None, :], total, inside)


@triton.jit(do_not_specialize=_SIZES[:3])
def x_grad_kernel(
    x: tl.tensor,
    a: tl.tensor,
    b: tl.tensor,
    w: tl.tensor,
    grad: tl.tensor,
    out: tl.tensor,
    n: tl.tensor,
    features: tl.tensor,
    frequencies: tl.tensor,
    outputs: tl.tensor,
    COLUMNS: tl.constexpr,
) -> None:
    rows = _block(tl.program_id(0) // features, ROWS)
    feature = (tl.program_id(0) % features).to(tl.int64)
    values = tl.load(x + rows * features + feature, rows < n, other=0.0)
    end = (feature + 1) * frequencies
    total = tl.zeros((ROWS,), tl.float32)
    for start in range(0, frequencies, WAVES):
        waves = feature * frequencies + start + tl.arange(0, WAVES)
        pull = tl.zeros((ROWS, WAVES), tl.float32)
        for first in range(0, outputs, COLUMNS):
            columns = first + tl.arange(0, COLUMNS)
            grads = _tile(grad, rows, columns, n, outputs)
            weights = _tile(w, waves, columns, end, outputs)
            pull = tl.dot(grads, tl.trans(weights), pull, input_precision="ieee")
        slope = tl.load(a + waves, waves < end, other=0.0)[None, :]
        phase = tl.load(b + waves, waves < end, other=0.0)[None, :]
        total -= tl.sum(tl.sin(values[:, None] * slope + phase) * slope * pull, 1)
    tl.store(out + rows * features + feature, total, rows < n)


def forward(x: Tensor, a: Tensor, b: Tensor, w: Tensor) -> Tensor:
    tiles, steps = triton.cdiv(len(x), ROWS.value), triton.cdiv(a.numel(), WAVES.value)
    return _product(sum_kernel, (x, a, b, w), len(x), tiles, steps)


def w_grad(x: Tensor, a: Tensor, b: Tensor, grad: Tensor) -> Tensor:
    tiles, steps = triton.cdiv(a.numel(), WAVES.value), triton.cdiv(len(x), ROWS.value)
    return _product(w_grad_kernel, (x, a, b, grad), a.numel(), tiles, steps).unflatten(0, a.shape)


def x_grad(x: Tensor, a: Tensor, b: Tensor, w: Tensor, grad: Tensor) -> Tensor:
    out, outputs = torch.empty_like(x), w.shape[2]
    if x.numel():
        grid = (triton.cdiv(len(x), ROWS.value) * len(a),)
        x_grad_kernel[grid](
            x,
            a,
            b,
            w,
            grad,
            out,
            len(x),
            *a.shape,
            outputs,
            _columns(outputs),
            enable_fp_fusion=True,
        )
    return out


def _product(kernel: Any, given: tuple[Tensor, ...], height: int, tiles: int, steps: int) -> Tensor:
    """Run a kernel whose result has `tiles` runs of rows, each a sum over `steps` blocks."""
    x, a, outputs = given[0], given[1], given[3].shape[-1]
    if not x.numel():
        return x.new_zeros(height, outputs)
    across = triton.cdiv(outputs, _columns(outputs))
    span = triton.cdiv(steps, triton.cdiv(_ENOUGH_PROGRAMS, tiles * across))
    out = x.new_empty(triton.cdiv(steps, span), height, outputs)
    kernel[tiles, across, len(out)](
        *given, out, len(x), *a.shape, outputs, span, _columns(outputs), enable_fp_fusion=True
    )
    return out.sum(0)


def _columns(outputs: int) -> int:
    # A product's tile is at least 16 wide; past 64, it crowds the registers.
    return int(min(max(triton.next_power_of_2(outputs), 16), 64))
