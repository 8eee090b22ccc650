"""The passes of `gpu/norm.py` in Triton. `norm_torch.py` says what each one computes."""

from typing import Any

import torch
import triton
import triton.language as tl
from torch import Tensor

from distgnn.kernels.cpu.hashing import MULTIPLIERS
from distgnn.kernels.gpu.norm_torch import Floors
from distgnn.kernels.random import Dropout, columns_key

ROWS = tl.constexpr(32)
COLUMNS = tl.constexpr(64)
TILES_IN_A_SUM = tl.constexpr(8)
_FIRST, _SECOND = tl.constexpr(MULTIPLIERS[0]), tl.constexpr(MULTIPLIERS[1])
# Triton would compile again whenever one of these happened to be 1 or a multiple of 16.
_VARYING = ["n", "key", "salt", "threshold"]


@triton.jit
def _mix(x: tl.tensor) -> tl.tensor:
    x = (x ^ (x >> 16)) * _FIRST
    x = (x ^ (x >> 15)) * _SECOND
    return x ^ (x >> 16)


@triton.jit
def _kept(
    ids: tl.tensor,
    rows: tl.tensor,
    columns: tl.tensor,
    n: tl.tensor,
    key: tl.tensor,
    salt: tl.tensor,
    threshold: tl.tensor,
) -> tl.tensor:
    seeds = _mix(tl.load(ids + rows, rows < n, other=0).to(tl.uint32) ^ key.to(tl.uint32))
    salts = _mix(_mix(columns.to(tl.uint32)) + salt.to(tl.uint32))
    return _mix(seeds[:, None] + salts[None, :]) >= threshold.to(tl.uint32)


@triton.jit
def _floor(x: tl.tensor, floor: tl.tensor) -> tl.tensor:
    return tl.where(x < floor, floor, x)  # unlike maximum, this keeps NaN


@triton.jit
def _tile(index: tl.tensor, n: tl.tensor, width: tl.tensor) -> tuple[tl.tensor, ...]:
    """Its rows and columns, its places in the matrix, and which of those exist."""
    rows = index.to(tl.int64) * ROWS + tl.arange(0, ROWS)
    columns = tl.program_id(1) * COLUMNS + tl.arange(0, COLUMNS)
    inside = (rows < n)[:, None] & (columns < width)[None, :]
    return rows, columns, rows[:, None] * width + columns[None, :], inside


@triton.jit
def _row(matrix: tl.tensor, row: tl.constexpr, columns: tl.tensor, width: tl.tensor) -> tl.tensor:
    return tl.load(matrix + row * width + columns, columns < width, other=0.0)[None, :]


@triton.jit
def _normed(
    values: tl.tensor, affine: tl.tensor, columns: tl.tensor, width: tl.tensor, before: tl.tensor
) -> tuple[tl.tensor, ...]:
    centred = _floor(values, before) - _row(affine, 0, columns, width)
    return centred, centred * _row(affine, 1, columns, width) + _row(affine, 2, columns, width)


@triton.jit
def _store_sums(out: tl.tensor, first: tl.tensor, second: tl.tensor, width: tl.tensor) -> None:
    columns = tl.program_id(1) * COLUMNS + tl.arange(0, COLUMNS)
    places = out + tl.program_id(0).to(tl.int64) * 2 * width + columns
    tl.store(places, tl.sum(first, 0), columns < width)
    tl.store(places + width, tl.sum(second, 0), columns < width)


@triton.jit(do_not_specialize=["n"])
def moments_kernel(
    x: tl.tensor, out: tl.tensor, n: tl.tensor, width: tl.tensor, before: tl.tensor
) -> None:
    # In float64, since the variance is a difference of these sums.
    plain, squared = tl.zeros((ROWS, COLUMNS), tl.float64), tl.zeros((ROWS, COLUMNS), tl.float64)
    for step in range(TILES_IN_A_SUM):
        _, _, places, inside = _tile(tl.program_id(0) * TILES_IN_A_SUM + step, n, width)
        values = _floor(tl.load(x + places, inside, other=0.0), before).to(tl.float64)
        plain += values
        squared += values * values
    _store_sums(out, plain, squared, width)


@triton.jit(do_not_specialize=_VARYING)
def forward_kernel(
    x: tl.tensor,
    out: tl.tensor,
    affine: tl.tensor,
    ids: tl.tensor,
    n: tl.tensor,
    width: tl.tensor,
    before: tl.tensor,
    after: tl.tensor,
    key: tl.tensor,
    salt: tl.tensor,
    threshold: tl.tensor,
    gain: tl.tensor,
) -> None:
    rows, columns, places, inside = _tile(tl.program_id(0), n, width)
    _, y = _normed(tl.load(x + places, inside, other=0.0), affine, columns, width, before)
    kept = _kept(ids, rows, columns, n, key, salt, threshold)
    tl.store(out + places, _floor(y, after) * tl.where(kept, gain, 0.0), inside)


@triton.jit(do_not_specialize=_VARYING)
def backward_sums_kernel(
    x: tl.tensor,
    grad: tl.tensor,
    out: tl.tensor,
    affine: tl.tensor,
    ids: tl.tensor,
    n: tl.tensor,
    width: tl.tensor,
    before: tl.tensor,
    after: tl.tensor,
    key: tl.tensor,
    salt: tl.tensor,
    threshold: tl.tensor,
    gain: tl.tensor,
) -> None:
    plain, weighted = tl.zeros((ROWS, COLUMNS), tl.float32), tl.zeros((ROWS, COLUMNS), tl.float32)
    for step in range(TILES_IN_A_SUM):
        rows, columns, places, inside = _tile(tl.program_id(0) * TILES_IN_A_SUM + step, n, width)
        centred, y = _normed(tl.load(x + places, inside, other=0.0), affine, columns, width, before)
        passes = _kept(ids, rows, columns, n, key, salt, threshold) & (y > after)
        g = tl.load(grad + places, inside, other=0.0) * tl.where(passes, gain, 0.0)
        plain += g
        weighted += g * centred
    _store_sums(out, plain, weighted, width)


@triton.jit(do_not_specialize=_VARYING)
def backward_input_kernel(
    x: tl.tensor,
    grad: tl.tensor,
    correction: tl.tensor,
    out: tl.tensor,
    affine: tl.tensor,
    ids: tl.tensor,
    n: tl.tensor,
    width: tl.tensor,
    before: tl.tensor,
    after: tl.tensor,
    key: tl.tensor,
    salt: tl.tensor,
    threshold: tl.tensor,
    gain: tl.tensor,
) -> None:
    rows, columns, places, inside = _tile(tl.program_id(0), n, width)
    values = tl.load(x + places, inside, other=0.0)
    centred, y = _normed(values, affine, columns, width, before)
    passes = _kept(ids, rows, columns, n, key, salt, threshold) & (y > after)
    g = tl.load(grad + places, inside, other=0.0) * tl.where(passes, gain, 0.0)
    g -= _row(correction, 0, columns, width) + _row(correction, 1, columns, width) * centred
    g *= _row(affine, 1, columns, width)
    tl.store(out + places, tl.where(values > before, g, 0.0), inside)


def moments(x: Tensor, before: float) -> Tensor:
    grid = _grid(x, TILES_IN_A_SUM.value)
    out = x.new_empty((grid[0], 2, x.shape[1]), dtype=torch.float64)
    if x.numel():
        moments_kernel[grid](x, out, *x.shape, before, enable_fp_fusion=True)
    return out.sum(0)


def forward(x: Tensor, affine: Tensor, floors: Floors, dropout: Dropout) -> Tensor:
    out = torch.empty_like(x)
    if x.numel():
        forward_kernel[_grid(x)](
            x, out, *_constants(x, affine, floors, dropout), enable_fp_fusion=True
        )
    return out


def backward_sums(
    x: Tensor, grad: Tensor, affine: Tensor, floors: Floors, dropout: Dropout
) -> Tensor:
    grid = _grid(x, TILES_IN_A_SUM.value)
    out = x.new_empty((grid[0], 2, x.shape[1]))
    if x.numel():
        backward_sums_kernel[grid](
            x, grad, out, *_constants(x, affine, floors, dropout), enable_fp_fusion=True
        )
    return out.sum(0, dtype=torch.float64)


def backward_input(
    x: Tensor, grad: Tensor, affine: Tensor, floors: Floors, dropout: Dropout, correction: Tensor
) -> Tensor:
    out = torch.empty_like(x)
    if x.numel():
        constants = _constants(x, affine, floors, dropout)
        backward_input_kernel[_grid(x)](x, grad, correction, out, *constants, enable_fp_fusion=True)
    return out


def _grid(x: Tensor, tiles: int = 1) -> tuple[int, int]:
    return triton.cdiv(len(x), ROWS.value * tiles), triton.cdiv(x.shape[1], COLUMNS.value)


def _constants(x: Tensor, affine: Tensor, floors: Floors, dropout: Dropout) -> tuple[Any, ...]:
    # Triton types an integer by its value. The same bits as signed numbers are always int32.
    words = (dropout.key, columns_key(dropout.key), dropout.threshold)
    signed = ((word + 2**31) % 2**32 - 2**31 for word in words)
    return affine, dropout.ids.long().contiguous(), *x.shape, *floors, *signed, dropout.gain
