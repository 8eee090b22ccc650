"""The 3xTF32 products of `matmul.py`."""

import triton
import triton.language as tl

from distgnn.kernels.gpu.common_triton import block, kernel, load_tile, places, within


@triton.jit
def _split(x: tl.tensor) -> tuple[tl.tensor, tl.tensor]:
    """x rounded to TF32, and the remainder."""
    high = ((x.to(tl.int32, bitcast=True) + 0x1000) & -0x2000).to(tl.float32, bitcast=True)
    return high, x - high


@kernel
def split_kernel(
    halves: tl.tensor,
    b: tl.tensor,
    depth: int,
    width: int,
    row_stride: int,
    column_stride: int,
    COLUMNS: tl.constexpr,
    DEPTH: tl.constexpr,
) -> None:
    """Both parts of bᵀ, padded with zeros to whole tiles."""
    columns, inner = block(tl.program_id(0), COLUMNS), block(tl.program_id(1), DEPTH)
    given = places(b, columns, inner * row_stride, column_stride)
    high, low = _split(tl.load(given, within(columns, inner, width, depth), other=0.0))
    padded = tl.num_programs(1) * DEPTH
    tl.store(places(halves, columns, inner, padded), high)
    tl.store(places(halves, columns + tl.num_programs(0) * COLUMNS, inner, padded), low)


@kernel
def product_kernel(
    out: tl.tensor,
    a: tl.tensor,
    halves: tl.tensor,
    bias: tl.tensor,
    n: int,
    has_bias: int,
    accumulate: int,
    depth: int,
    a_stride: int,
    A_UNIT: tl.constexpr,
    width: int,
    out_stride: int,
    OUT_UNIT: tl.constexpr,
    ROWS: tl.constexpr,
    COLUMNS: tl.constexpr,
    DEPTH: tl.constexpr,
) -> None:
    depth, width = depth * A_UNIT, width * OUT_UNIT
    across, steps = tl.cdiv(width, COLUMNS), tl.cdiv(depth, DEPTH)
    rows = block(tl.program_id(0) // across, ROWS)
    columns = tl.program_id(0) % across * COLUMNS + tl.arange(0, COLUMNS)
    total = tl.zeros((ROWS, COLUMNS), tl.float32)
    for step in range(steps):
        inner = step * DEPTH + tl.arange(0, DEPTH)
        high, low = _split(load_tile(a, rows, inner, n, depth, a_stride * A_UNIT))
        right = halves + (columns[None, :] * (steps * DEPTH) + inner[:, None])
        right_high = tl.load(right)
        right_low = tl.load(right + across * steps * (COLUMNS * DEPTH))
        part = tl.dot(low, right_high, input_precision="tf32")
        part = tl.dot(high, right_low, part, input_precision="tf32")
        # Tensor cores round towards zero, so long sums are kept outside them.
        total += tl.dot(high, right_high, part, input_precision="tf32")
    results = places(out, rows, columns, out_stride * OUT_UNIT)
    inside = within(rows, columns, n, width)
    if has_bias != 0:
        total += tl.load(bias + columns[None, :], columns[None, :] < width, other=0.0)
    if accumulate != 0:
        total += tl.load(results, inside, other=0.0)
    tl.store(results, total, inside)


@kernel
def inner_kernel(
    parts: tl.tensor,
    a: tl.tensor,
    b: tl.tensor,
    n: int,
    span: int,
    height: int,
    a_stride: int,
    A_UNIT: tl.constexpr,
    width: int,
    b_stride: int,
    B_UNIT: tl.constexpr,
    LEFT: tl.constexpr,
    RIGHT: tl.constexpr,
    DEPTH: tl.constexpr,
) -> None:
    height, width, part = height * A_UNIT, width * B_UNIT, tl.program_id(2).to(tl.int64)
    lefts = tl.program_id(0) * LEFT + tl.arange(0, LEFT)
    rights = tl.program_id(1) * RIGHT + tl.arange(0, RIGHT)
    total = tl.zeros((LEFT, RIGHT), tl.float32)
    for step in range(span):
        rows = block(part * span + step, DEPTH)
        left = tl.trans(load_tile(a, rows, lefts, n, height, a_stride * A_UNIT))
        right = load_tile(b, rows, rights, n, width, b_stride * B_UNIT)
        total = tl.dot(left, right, total, input_precision="tf32x3")
    results = places(parts, part * height + lefts, rights, width)
    tl.store(results, total, within(lefts, rights, height, width))
