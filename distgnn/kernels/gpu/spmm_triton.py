"""Sums of weighted rows, a segment of entries at a time. `spmm.py` describes the segments."""

import triton.language as tl

from distgnn.kernels.gpu.common_triton import block, kernel, places


@kernel
def multiply_kernel(
    out: tl.tensor,
    parts: tl.tensor,
    segments: tl.tensor,
    indices: tl.tensor,
    values: tl.tensor,
    x: tl.tensor,
    bias: tl.tensor,
    count: int,
    has_bias: int,
    accumulate: int,
    width: int,
    x_stride: int,
    out_stride: int,
    UNIT: tl.constexpr,
    SEGMENTS: tl.constexpr,
    COLUMNS: tl.constexpr,
    UNROLL: tl.constexpr,
) -> None:
    mine = block(tl.program_id(0), SEGMENTS)
    columns = tl.program_id(1) * COLUMNS + tl.arange(0, COLUMNS)
    real, inside = mine < count, (columns < width * UNIT)[None, :]
    starts = tl.load(segments + mine, real, other=0)
    lengths = tl.load(segments + count + mine, real, other=0).to(tl.int32)
    total = tl.zeros((SEGMENTS, COLUMNS), tl.float32)
    for first in range(0, tl.max(lengths, 0), UNROLL):
        for step in tl.static_range(UNROLL):  # several rows are on their way at once
            entries, more = starts + (first + step), first + step < lengths
            sources = tl.load(indices + entries, more, other=0).to(tl.int64)
            weights = tl.load(values + entries, more, other=0.0)
            rows = places(x, sources, columns, x_stride * UNIT)
            total += weights[:, None] * tl.load(rows, more[:, None] & inside, other=0.0)
    targets = tl.load(segments + count + count + mine, real, other=0)
    is_part, is_row = (targets < 0)[:, None] & inside, (real & (targets >= 0))[:, None] & inside
    tl.store(places(parts, -1 - targets, columns, width * UNIT), total, is_part)
    results = places(out, targets, columns, out_stride * UNIT)
    if has_bias != 0:
        total += tl.load(bias + columns[None, :], inside, other=0.0)
    if accumulate != 0:
        total += tl.load(results, is_row, other=0.0)
    tl.store(results, total, is_row)
