"""The products of `additive.py`, whose left side exists one tile at a time.

`coefficients` is [D, 32, C]: 16 rows for a shape function, then 16 for its slope.
"""

import triton
import triton.language as tl

from distgnn.kernels.gpu.common_triton import block, kernel, load_tile, places, within

TERMS = tl.constexpr(16)
WAVES = tl.constexpr(16)


@triton.jit
def _scaled(
    x: tl.tensor,
    scale: tl.tensor,
    rows: tl.tensor,
    group: tl.tensor,
    n: tl.tensor,
    width: tl.tensor,
) -> tl.tensor:
    factors = tl.load(scale + group, group < width, other=0.0)
    return load_tile(x, rows, group, n, width, width) * factors[None, :]


@triton.jit
def _terms(u: tl.tensor) -> tl.tensor:
    """The polynomials at each value, or zeros if it is far.  [rows, group] → [rows, group, 16]"""
    near, bits = tl.abs(u) <= 1, tl.arange(0, TERMS)[None, None, :]
    chebyshev, terms = tl.where(near, u, 0.0)[:, :, None], near.to(tl.float32)[:, :, None]
    for bit in tl.static_range(4):
        terms = terms * tl.where((bits & (1 << bit)) != 0, chebyshev, 1.0)
        chebyshev = 2 * chebyshev * chebyshev - 1
    return terms


@triton.jit
def _coefficient_rows(index: tl.tensor, GROUP: tl.constexpr) -> tl.tensor:
    terms = block(index, GROUP * TERMS)
    return terms + terms // TERMS * TERMS


@kernel
def sum_kernel(
    out: tl.tensor,
    x: tl.tensor,
    scale: tl.tensor,
    coefficients: tl.tensor,
    n: int,
    features: int,
    outputs: int,
    ROWS: tl.constexpr,
    GROUP: tl.constexpr,
    COLUMNS: tl.constexpr,
    PRECISION: tl.constexpr,
) -> None:
    rows, columns = block(tl.program_id(0), ROWS), block(tl.program_id(1), COLUMNS)
    total = tl.zeros((ROWS, COLUMNS), tl.float32)
    for index in range(tl.cdiv(features, GROUP)):
        terms = _terms(_scaled(x, scale, rows, block(index, GROUP), n, features))
        wanted = _coefficient_rows(index, GROUP)
        right = load_tile(coefficients, wanted, columns, features * 2 * TERMS, outputs, outputs)
        left = tl.reshape(terms, (ROWS, GROUP * TERMS))
        total = tl.dot(left, right, total, input_precision=PRECISION)
    tl.store(places(out, rows, columns, outputs), total, within(rows, columns, n, outputs))


@kernel
def coefficient_grad_kernel(
    parts: tl.tensor,
    x: tl.tensor,
    scale: tl.tensor,
    grad: tl.tensor,
    n: int,
    features: int,
    outputs: int,
    span: int,
    ROWS: tl.constexpr,
    GROUP: tl.constexpr,
    COLUMNS: tl.constexpr,
    PRECISION: tl.constexpr,
) -> None:
    group, columns = block(tl.program_id(0), GROUP), block(tl.program_id(1), COLUMNS)
    part, height = tl.program_id(2).to(tl.int64), features * TERMS
    total = tl.zeros((GROUP * TERMS, COLUMNS), tl.float32)
    for step in range(span):
        rows = block(part * span + step, ROWS)
        terms = _terms(_scaled(x, scale, rows, group, n, features))
        left = tl.trans(tl.reshape(terms, (ROWS, GROUP * TERMS)))
        right = load_tile(grad, rows, columns, n, outputs, outputs)
        total = tl.dot(left, right, total, input_precision=PRECISION)
    mine = block(tl.program_id(0), GROUP * TERMS)
    results = places(parts, part * height + mine, columns, outputs)
    tl.store(results, total, within(mine, columns, height, outputs))


@kernel
def x_grad_kernel(
    out: tl.tensor,
    x: tl.tensor,
    scale: tl.tensor,
    coefficients: tl.tensor,
    grad: tl.tensor,
    n: int,
    features: int,
    outputs: int,
    ROWS: tl.constexpr,
    GROUP: tl.constexpr,
    PRECISION: tl.constexpr,
) -> None:
    groups = tl.cdiv(features, GROUP)
    rows, index = block(tl.program_id(0) // groups, ROWS), tl.program_id(0) % groups
    group, wanted = block(index, GROUP), _coefficient_rows(index, GROUP) + TERMS
    pull = tl.zeros((ROWS, GROUP * TERMS), tl.float32)
    for step in range(tl.cdiv(outputs, 16)):
        columns = block(step, 16)
        left = load_tile(grad, rows, columns, n, outputs, outputs)
        right = load_tile(coefficients, wanted, columns, features * 2 * TERMS, outputs, outputs)
        pull = tl.dot(left, tl.trans(right), pull, input_precision=PRECISION)
    terms = _terms(_scaled(x, scale, rows, group, n, features))
    slopes = tl.sum(terms * tl.reshape(pull, (ROWS, GROUP, TERMS)), 2)
    tl.store(places(out, rows, group, features), slopes, within(rows, group, n, features))


@triton.jit
def _far_features(u: tl.tensor, GROUP: tl.constexpr) -> tl.tensor:
    """A bit for each feature of the group that has a far value. NaN is far."""
    far = tl.max(tl.where(tl.abs(u) <= 1, 0, 1), 0).to(tl.int64)
    return tl.sum(far << tl.arange(0, GROUP).to(tl.int64), 0)


@triton.jit
def _far_values(
    x: tl.tensor, scale: tl.tensor, rows: tl.tensor, k: tl.tensor, n: tl.tensor, width: tl.tensor
) -> tuple[tl.tensor, tl.tensor]:
    values = tl.load(x + rows * width + k, rows < n, other=0.0)
    return values, ~(tl.abs(values * tl.load(scale + k)) <= 1)


@kernel
def far_sum_kernel(
    out: tl.tensor,
    x: tl.tensor,
    scale: tl.tensor,
    a: tl.tensor,
    b: tl.tensor,
    w: tl.tensor,
    n: int,
    features: int,
    outputs: int,
    frequencies: int,
    ROWS: tl.constexpr,
    GROUP: tl.constexpr,
    COLUMNS: tl.constexpr,
) -> None:
    """Add the terms of the far values."""
    rows, columns = block(tl.program_id(0), ROWS), block(tl.program_id(1), COLUMNS)
    results, inside = places(out, rows, columns, outputs), within(rows, columns, n, outputs)
    total = tl.load(results, inside, other=0.0)
    for index in range(tl.cdiv(features, GROUP)):
        found = _far_features(_scaled(x, scale, rows, block(index, GROUP), n, features), GROUP)
        k = tl.cast(index, tl.int64) * GROUP
        while found != 0:
            if (found & 1) != 0:
                values, far = _far_values(x, scale, rows, k, n, features)
                end = (k + 1) * frequencies
                for first in range(0, frequencies, WAVES):
                    waves = k * frequencies + first + tl.arange(0, WAVES)
                    angles = values[:, None] * tl.load(a + waves, waves < end, other=0.0)[None, :]
                    angles += tl.load(b + waves, waves < end, other=0.0)[None, :]
                    cosines = tl.where(far[:, None], tl.cos(angles), 0.0)
                    weights = load_tile(w, waves, columns, end, outputs, outputs)
                    total = tl.dot(cosines, weights, total, input_precision="ieee")
            found, k = found >> 1, k + 1
    tl.store(results, total, inside)


@kernel
def far_grads_kernel(
    x_grad: tl.tensor,
    w_grad: tl.tensor,
    x: tl.tensor,
    scale: tl.tensor,
    a: tl.tensor,
    b: tl.tensor,
    w: tl.tensor,
    grad: tl.tensor,
    n: int,
    features: int,
    outputs: int,
    frequencies: int,
    ROWS: tl.constexpr,
    GROUP: tl.constexpr,
    COLUMNS: tl.constexpr,
) -> None:
    """Set the gradients of the far values, and add their part of the weights'."""
    groups = tl.cdiv(features, GROUP)
    rows, index = block(tl.program_id(0) // groups, ROWS), tl.program_id(0) % groups
    found = _far_features(_scaled(x, scale, rows, block(index, GROUP), n, features), GROUP)
    k = tl.cast(index, tl.int64) * GROUP
    while found != 0:
        if (found & 1) != 0:
            values, far = _far_values(x, scale, rows, k, n, features)
            end, total = (k + 1) * frequencies, tl.zeros((ROWS,), tl.float32)
            for first in range(0, frequencies, WAVES):
                waves = k * frequencies + first + tl.arange(0, WAVES)
                slopes = tl.load(a + waves, waves < end, other=0.0)[None, :]
                angles = values[:, None] * slopes
                angles += tl.load(b + waves, waves < end, other=0.0)[None, :]
                cosines = tl.trans(tl.where(far[:, None], tl.cos(angles), 0.0))
                pull = tl.zeros((ROWS, WAVES), tl.float32)
                for step in range(tl.cdiv(outputs, COLUMNS)):
                    columns = block(step, COLUMNS)
                    grads = load_tile(grad, rows, columns, n, outputs, outputs)
                    weights = load_tile(w, waves, columns, end, outputs, outputs)
                    pull = tl.dot(grads, tl.trans(weights), pull, input_precision="ieee")
                    share = tl.dot(cosines, grads, input_precision="ieee")
                    sums = places(w_grad, waves, columns, outputs)
                    tl.atomic_add(sums, share, within(waves, columns, end, outputs), sem="relaxed")
                total -= tl.sum(tl.sin(angles) * slopes * pull, 1)
            tl.store(x_grad + rows * features + k, total, far)
        found, k = found >> 1, k + 1
