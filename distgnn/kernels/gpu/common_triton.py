"""What the Triton kernels share."""

from collections.abc import Callable
from typing import Any

import triton
import triton.language as tl


def kernel(function: Callable[..., None]) -> Any:
    """`triton.jit`, without compiling again whenever an integer is 1 or a multiple of 16."""
    integers = [name for name, kind in function.__annotations__.items() if kind is int]
    return triton.jit(function, do_not_specialize=integers)


@triton.jit
def block(index: tl.tensor, size: tl.constexpr) -> tl.tensor:
    """The `index`-th run of `size` numbers. A matrix may have more than 2³¹ values."""
    return tl.cast(index, tl.int64) * size + tl.arange(0, size)


@triton.jit
def within(rows: tl.tensor, columns: tl.tensor, height: tl.tensor, width: tl.tensor) -> tl.tensor:
    return (rows < height)[:, None] & (columns < width)[None, :]


@triton.jit
def places(matrix: tl.tensor, rows: tl.tensor, columns: tl.tensor, stride: tl.tensor) -> tl.tensor:
    return matrix + (rows[:, None] * stride + columns[None, :])


@triton.jit
def load_tile(
    matrix: tl.tensor,
    rows: tl.tensor,
    columns: tl.tensor,
    height: tl.tensor,
    width: tl.tensor,
    stride: tl.tensor,
) -> tl.tensor:
    """Part of a matrix, with zeros past its edges."""
    inside = within(rows, columns, height, width)
    return tl.load(places(matrix, rows, columns, stride), inside, other=0.0)


@triton.jit
def floor_at(x: tl.tensor, floor: tl.tensor) -> tl.tensor:
    return tl.where(x < floor, floor, x)  # unlike maximum, this keeps NaN
