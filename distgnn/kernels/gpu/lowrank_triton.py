"""The passes of `lowrank.py`. Each works in place, and sums the columns of its rows."""

import triton.language as tl

from distgnn.kernels.gpu.common_triton import block, floor_at, kernel, load_tile, places, within


@kernel
def activate_kernel(
    maps: tl.tensor,
    sums: tl.tensor,
    bias: tl.tensor,
    n: int,
    width: int,
    UNIT: tl.constexpr,
    ROWS: tl.constexpr,
    COLUMNS: tl.constexpr,
    TILES: tl.constexpr,
) -> None:
    width, columns = width * UNIT, tl.program_id(1) * COLUMNS + tl.arange(0, COLUMNS)
    shift = tl.load(bias + columns, columns < width, other=0.0)[None, :]
    total = tl.zeros((ROWS, COLUMNS), tl.float32)
    for step in range(TILES):
        rows = block(tl.program_id(0) * TILES + step, ROWS)
        results, inside = places(maps, rows, columns, width), within(rows, columns, n, width)
        values = floor_at(tl.load(results, inside, other=0.0) + shift, 0.0)
        tl.store(results, values, inside)
        total += tl.where(inside, values, 0.0)
    tl.store(sums + tl.program_id(0) * width + columns, tl.sum(total, 0), columns < width)


@kernel
def deactivate_kernel(
    grad: tl.tensor,
    sums: tl.tensor,
    maps: tl.tensor,
    left_half: tl.tensor,
    offsets: tl.tensor,
    n: int,
    half: int,
    left_stride: int,
    UNIT: tl.constexpr,
    ROWS: tl.constexpr,
    COLUMNS: tl.constexpr,
    TILES: tl.constexpr,
) -> None:
    half, width = half * UNIT, 2 * half * UNIT
    columns = tl.program_id(1) * COLUMNS + tl.arange(0, COLUMNS)
    shift = tl.load(offsets + columns, columns < width, other=0.0)[None, :]
    total = tl.zeros((ROWS, COLUMNS), tl.float32)
    for step in range(TILES):
        rows = block(tl.program_id(0) * TILES + step, ROWS)
        results, inside = places(grad, rows, columns, width), within(rows, columns, n, width)
        values = tl.load(results, inside & ~(columns < half)[None, :], other=0.0) + shift
        values += load_tile(left_half, rows, columns, n, half, left_stride * UNIT)
        values = tl.where(load_tile(maps, rows, columns, n, width, width) > 0, values, 0.0)
        tl.store(results, values, inside)
        total += values
    tl.store(sums + tl.program_id(0) * width + columns, tl.sum(total, 0), columns < width)
