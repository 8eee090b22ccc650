"""The passes of `TritonPasses`. `TorchPasses` says what each one computes."""

import triton
import triton.language as tl

from distgnn.kernels.cpu.hashing import MULTIPLIERS
from distgnn.kernels.gpu.common_triton import block, floor_at, kernel, load_tile, places, within

_FIRST, _SECOND = tl.constexpr(MULTIPLIERS[0]), tl.constexpr(MULTIPLIERS[1])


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
    keys: tl.tensor,
    key: tl.tensor,
    salt: tl.tensor,
    threshold: tl.tensor,
) -> tl.tensor:
    of_rows = tl.load(keys).to(tl.uint32) ^ key.to(tl.uint32)
    of_columns = tl.load(keys + 1).to(tl.uint32) ^ salt.to(tl.uint32)
    seeds = _mix(tl.load(ids + rows, rows < n, other=0).to(tl.uint32) ^ of_rows)
    salts = _mix(_mix(columns.to(tl.uint32)) + of_columns)
    return _mix(seeds[:, None] + salts[None, :]) >= threshold.to(tl.uint32)


@triton.jit
def _row(matrix: tl.tensor, row: tl.constexpr, columns: tl.tensor, width: tl.tensor) -> tl.tensor:
    return tl.load(matrix + row * width + columns[None, :], columns[None, :] < width, other=0.0)


@triton.jit
def _normed(
    values: tl.tensor, affine: tl.tensor, columns: tl.tensor, width: tl.tensor, before: tl.tensor
) -> tuple[tl.tensor, tl.tensor]:
    centred = floor_at(values, before) - _row(affine, 0, columns, width)
    return centred, centred * _row(affine, 1, columns, width) + _row(affine, 2, columns, width)


@triton.jit
def _store_sums(
    parts: tl.tensor, first: tl.tensor, second: tl.tensor, columns: tl.tensor, width: tl.tensor
) -> None:
    results = parts + tl.program_id(0).to(tl.int64) * 2 * width + columns
    tl.store(results, tl.sum(first, 0), columns < width)
    tl.store(results + width, tl.sum(second, 0), columns < width)


@kernel
def sums_kernel(
    parts: tl.tensor,
    x: tl.tensor,
    before: float,
    n: int,
    width: int,
    UNIT: tl.constexpr,
    ROWS: tl.constexpr,
    COLUMNS: tl.constexpr,
    TILES: tl.constexpr,
) -> None:
    width, columns = width * UNIT, tl.program_id(1) * COLUMNS + tl.arange(0, COLUMNS)
    # In float64, since the variance is a difference of these sums.
    plain, squared = tl.zeros((ROWS, COLUMNS), tl.float64), tl.zeros((ROWS, COLUMNS), tl.float64)
    for step in range(TILES):
        rows = block(tl.program_id(0) * TILES + step, ROWS)
        values = floor_at(load_tile(x, rows, columns, n, width, width), before).to(tl.float64)
        plain += values
        squared += values * values
    _store_sums(parts, plain, squared, columns, width)


@kernel
def forward_kernel(
    out: tl.tensor,
    x: tl.tensor,
    affine: tl.tensor,
    before: float,
    after: float,
    ids: tl.tensor,
    keys: tl.tensor,
    key: int,
    salt: int,
    threshold: int,
    gain: float,
    n: int,
    width: int,
    UNIT: tl.constexpr,
    ROWS: tl.constexpr,
    COLUMNS: tl.constexpr,
) -> None:
    width, columns = width * UNIT, tl.program_id(1) * COLUMNS + tl.arange(0, COLUMNS)
    rows = block(tl.program_id(0), ROWS)
    _, y = _normed(load_tile(x, rows, columns, n, width, width), affine, columns, width, before)
    kept = _kept(ids, rows, columns, n, keys, key, salt, threshold)
    y = floor_at(y, after) * tl.where(kept, gain, 0.0)
    tl.store(places(out, rows, columns, width), y, within(rows, columns, n, width))


@kernel
def backward_sums_kernel(
    parts: tl.tensor,
    grad: tl.tensor,
    x: tl.tensor,
    affine: tl.tensor,
    before: float,
    after: float,
    ids: tl.tensor,
    keys: tl.tensor,
    key: int,
    salt: int,
    threshold: int,
    gain: float,
    n: int,
    width: int,
    UNIT: tl.constexpr,
    ROWS: tl.constexpr,
    COLUMNS: tl.constexpr,
    TILES: tl.constexpr,
) -> None:
    width, columns = width * UNIT, tl.program_id(1) * COLUMNS + tl.arange(0, COLUMNS)
    plain, weighted = tl.zeros((ROWS, COLUMNS), tl.float32), tl.zeros((ROWS, COLUMNS), tl.float32)
    for step in range(TILES):
        rows = block(tl.program_id(0) * TILES + step, ROWS)
        values = load_tile(x, rows, columns, n, width, width)
        centred, y = _normed(values, affine, columns, width, before)
        passes = _kept(ids, rows, columns, n, keys, key, salt, threshold) & (y > after)
        g = load_tile(grad, rows, columns, n, width, width) * tl.where(passes, gain, 0.0)
        plain += g
        weighted += g * centred
    _store_sums(parts, plain, weighted, columns, width)


@kernel
def x_grad_kernel(
    out: tl.tensor,
    grad: tl.tensor,
    correction: tl.tensor,
    x: tl.tensor,
    affine: tl.tensor,
    before: float,
    after: float,
    ids: tl.tensor,
    keys: tl.tensor,
    key: int,
    salt: int,
    threshold: int,
    gain: float,
    n: int,
    width: int,
    UNIT: tl.constexpr,
    ROWS: tl.constexpr,
    COLUMNS: tl.constexpr,
) -> None:
    width, columns = width * UNIT, tl.program_id(1) * COLUMNS + tl.arange(0, COLUMNS)
    rows = block(tl.program_id(0), ROWS)
    values = load_tile(x, rows, columns, n, width, width)
    centred, y = _normed(values, affine, columns, width, before)
    passes = _kept(ids, rows, columns, n, keys, key, salt, threshold) & (y > after)
    g = load_tile(grad, rows, columns, n, width, width) * tl.where(passes, gain, 0.0)
    g -= _row(correction, 0, columns, width) + _row(correction, 1, columns, width) * centred
    g = tl.where(values > before, g * _row(affine, 1, columns, width), 0.0)
    tl.store(places(out, rows, columns, width), g, within(rows, columns, n, width))
