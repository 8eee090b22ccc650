"""The work on each edge of `attention.py` and `gated.py`, from source j to target i."""

import triton
import triton.language as tl

from distgnn.kernels.gpu.common_triton import block, kernel, places, within


@triton.jit
def _ends(
    sources: tl.tensor, targets: tl.tensor, edges: tl.tensor, count: tl.tensor
) -> tuple[tl.tensor, tl.tensor]:
    real = edges < count
    return tl.load(sources + edges, real, other=0), tl.load(targets + edges, real, other=0)


@kernel
def products_kernel(
    out: tl.tensor,
    left: tl.tensor,
    sources: tl.tensor,
    right: tl.tensor,
    targets: tl.tensor,
    count: int,
    width: int,
    left_stride: int,
    right_stride: int,
    UNIT: tl.constexpr,
    EDGES: tl.constexpr,
    COLUMNS: tl.constexpr,
) -> None:
    edges = block(tl.program_id(0), EDGES)
    j, i = _ends(sources, targets, edges, count)
    total = tl.zeros((EDGES, COLUMNS), tl.float32)
    for step in range(tl.cdiv(width * UNIT, COLUMNS)):
        columns = step * COLUMNS + tl.arange(0, COLUMNS)
        inside = within(edges, columns, count, width * UNIT)
        first = tl.load(places(left, j, columns, left_stride * UNIT), inside, other=0.0)
        total += first * tl.load(places(right, i, columns, right_stride * UNIT), inside, other=0.0)
    tl.store(out + edges, tl.sum(total, 1), edges < count)


@kernel
def gate_kernel(
    values: tl.tensor,
    total: tl.tensor,
    mass: tl.tensor,
    maps: tl.tensor,
    sources: tl.tensor,
    targets: tl.tensor,
    count: int,
    width: int,
    UNIT: tl.constexpr,
    EDGES: tl.constexpr,
    COLUMNS: tl.constexpr,
) -> None:
    """A row of `maps` is [b, d, a, e]."""
    width, columns = width * UNIT, tl.program_id(1) * COLUMNS + tl.arange(0, COLUMNS)
    edges = block(tl.program_id(0), EDGES)
    j, i = _ends(sources, targets, edges, count)
    own, inside = places(values, edges, columns, width), within(edges, columns, count, width)
    source, target = places(maps, j, columns, 4 * width), places(maps, i, columns, 4 * width)
    value = tl.load(own, inside, other=0.0) + tl.load(source + width, inside, other=0.0)
    value += tl.load(target + 3 * width, inside, other=0.0)
    tl.store(own, value, inside)
    gate = tl.sigmoid(value)
    message = gate * tl.load(source, inside, other=0.0)
    tl.atomic_add(places(total, i, columns, width), message, inside, sem="relaxed")
    tl.atomic_add(places(mass, i, columns, width), gate, inside, sem="relaxed")


@kernel
def gate_backward_kernel(
    value_grad: tl.tensor,
    maps_grad: tl.tensor,
    maps: tl.tensor,
    values: tl.tensor,
    mean: tl.tensor,
    pull: tl.tensor,
    later: tl.tensor,
    has_later: int,
    sources: tl.tensor,
    targets: tl.tensor,
    count: int,
    width: int,
    UNIT: tl.constexpr,
    EDGES: tl.constexpr,
    COLUMNS: tl.constexpr,
) -> None:
    """`pull` is the mean's gradient over its gates' sum; `later` is ê's from its other uses."""
    width, columns = width * UNIT, tl.program_id(1) * COLUMNS + tl.arange(0, COLUMNS)
    edges = block(tl.program_id(0), EDGES)
    j, i = _ends(sources, targets, edges, count)
    inside = within(edges, columns, count, width)
    gate = tl.sigmoid(tl.load(places(values, edges, columns, width), inside, other=0.0))
    passed = gate * tl.load(places(pull, i, columns, width), inside, other=0.0)
    excess = tl.load(places(maps, j, columns, 4 * width), inside, other=0.0)
    excess -= tl.load(places(mean, i, columns, width), inside, other=0.0)
    slope = passed * (1 - gate) * excess
    if has_later != 0:
        slope += tl.load(places(later, edges, columns, width), inside, other=0.0)
    tl.store(places(value_grad, edges, columns, width), slope, inside)
    source = places(maps_grad, j, columns, 4 * width)
    tl.atomic_add(source, passed, inside, sem="relaxed")
    tl.atomic_add(source + width, slope, inside, sem="relaxed")
    tl.atomic_add(
        places(maps_grad, i, columns, 4 * width) + 3 * width, slope, inside, sem="relaxed"
    )
