"""float32 matrix products on tensor cores, in which one side has a row for each node.

Each operand is split into a TF32 number and a remainder, and three products of those parts are
as accurate as one in float32 (3xTF32).
"""

from torch import Tensor

from distgnn.kernels.gpu.launch import aligned, dense_rows, launch, tile_for, tiles

_TILE, _DEPTH, _WARPS, _STAGES = 128, 32, 8, 3
_ENOUGH_PROGRAMS = 264
# With shorter runs of rows, their partial sums would outweigh the operands.
_FEWEST_STEPS = 16


def product_into(out: Tensor, a: Tensor, b: Tensor, bias: Tensor | None, accumulate: bool) -> None:
    """out = a b + bias, or out += a b."""
    (depth, width), a = b.shape, dense_rows(a)
    columns = tile_for(width, _TILE)
    across, steps = tiles(width, columns), tiles(depth, _DEPTH)
    halves = b.new_empty(2, across * columns, steps * _DEPTH)
    given = b, *b.shape, *b.stride(), 16, _DEPTH
    launch("matmul.split", (across * columns // 16, steps), (halves,), *given)
    launch(
        "matmul.product",
        (tiles(len(a), _TILE) * across,),
        (out,),
        *(a, halves, a if bias is None else bias.contiguous()),
        *(len(a), int(bias is not None), int(accumulate)),
        *aligned(depth, a.stride(0)),
        *aligned(width, out.stride(0)),
        *(_TILE, columns, _DEPTH),
        num_warps=_WARPS,
        num_stages=_STAGES,
    )


def inner_product(a: Tensor, b: Tensor) -> Tensor:
    """aᵀ b. Runs of rows are summed apart, which fills the device and needs no atomics."""
    a, b = dense_rows(a), dense_rows(b)
    left, right = max(64, tile_for(a.shape[1], _TILE)), tile_for(b.shape[1], _TILE)
    grid, steps = (tiles(a.shape[1], left), tiles(b.shape[1], right)), tiles(len(a), _DEPTH)
    span = max(_FEWEST_STEPS, tiles(steps, tiles(_ENOUGH_PROGRAMS, grid[0] * grid[1])))
    parts = a.new_empty(tiles(steps, span), a.shape[1], b.shape[1])
    launch(
        "matmul.inner",
        (*grid, len(parts)),
        (parts,),
        *(a, b, len(a), span),
        *aligned(a.shape[1], a.stride(0)),
        *aligned(b.shape[1], b.stride(0)),
        *(left, right, _DEPTH),
        num_warps=_WARPS if left > 64 else 4,
        num_stages=_STAGES,
    )
    return parts.sum(0)
