"""Which nodes supplied a node's filtered values:  x̃ᵢₖ = Σₕ Σⱼ αₕ (Sʰ)ᵢⱼ xⱼₖ.

Row i of Sʰ comes from that of Sʰ⁻¹, so only the edges and features within R hops are read.
"""

from collections.abc import Iterator
from itertools import pairwise

import numpy as np
import pyarrow as pa
import torch

from distgnn.explain.additive import Additive
from distgnn.kernels.adjacency import Array, Operator
from distgnn.prepare.formats import read_adjacency, user_ids
from distgnn.runs.tables import as_table

_ROWS_AT_ONCE, _VALUES_AT_ONCE = 1 << 11, 1 << 19
Walk = list[tuple[Array, Array]]


def neighbours(model: Additive, numbers: Array, inputs: Array, top: int) -> Iterator[pa.Table]:
    """List the `top` contributors to each input and hop. A row without a node sums the rest.

    A row without a weight holds the baseline, so that a curve's rows sum to its filtered value.
    """
    operator = Operator(read_adjacency(model.entry), "symmetric", torch.float64)
    for number in numbers:
        walk = list(_walk(model, operator, number))
        parts = [
            _of_curve(model, walk, inputs, top, hop, mixture)
            for hop, mixture in zip(model.hops, model.mixture, strict=True)
        ]
        joined = [np.concatenate(column) for column in zip(*parts, strict=True)]
        order = np.argsort(joined[0], kind="stable")
        place, hops, node, weight, value, supplied = (column[order] for column in joined)
        named = np.where(node < 0, -1, np.arange(len(node)))
        columns = {
            "id": np.full(len(node), number),
            "feature": (inputs[place], model.features.inputs),
            "hop": (hops, np.arange(len(walk))),
            "node": (named, user_ids(model.entry, node.clip(0))),
            "weight": pa.array(weight, from_pandas=True),
            "value": (named, value),
            "supplied": supplied,
        }
        yield as_table(columns, model.entry)


def _of_curve(
    model: Additive, walk: Walk, inputs: Array, top: int, own_hop: int | None, mixture: Array
) -> list[Array]:
    """Return the columns for one curve of each input, in the user's units."""
    hops = [hop for hop in np.flatnonzero(mixture) if len(walk[hop][0])]
    places, none = np.arange(len(inputs)), np.full(len(inputs), -1)
    bases = model.centre[inputs] * (1 - mixture[hops].sum())
    label = none if own_hop is None else np.full(len(inputs), own_hop)
    parts: list[tuple[Array, ...]] = [(places, label, none, none * np.nan, bases, 0 * bases)]
    for hop in hops:
        nodes, reach = walk[hop]
        place, *rest = _suppliers(model, nodes, reach * mixture[hop], inputs, top)
        parts.append((place, np.full(len(place), hop), *rest))
    joined = [np.concatenate(column) for column in zip(*parts, strict=True)]
    order = np.argsort(joined[0], kind="stable")
    place, *_, value, supplied = joined = [column[order] for column in joined]
    starts = np.searchsorted(place, np.arange(len(inputs) + 1))
    for at, (base, stop) in zip(inputs, pairwise(starts), strict=True):
        moved = supplied[base:stop].sum()
        ends = model.features.decode(at, value[base] + np.array([0, moved]))
        # Units need not be linear, so the nodes share the whole move as they do in the model.
        supplied[base:stop] *= (ends[1] - ends[0]) / moved if moved else 0
        supplied[base], value[base:stop] = ends[0], model.features.decode(at, value[base:stop])
    return [column[(supplied != 0) | (joined[2] >= 0)] for column in joined]


def _walk(model: Additive, operator: Operator, number: int) -> Iterator[tuple[Array, Array]]:
    """Yield the nodes that each hop from 0 to R reads, and their weights."""
    size, nodes, reach = model.entry.info["nodes"], np.array([number]), np.ones(1)
    yield nodes, reach
    for hop in range(1, model.mixture.shape[1]):
        row = np.zeros(size)
        for start in range(0, len(nodes), _ROWS_AT_ONCE):
            some = slice(start, start + _ROWS_AT_ONCE)
            block = operator.block(nodes[some], 0, size)
            passed = block.values * np.repeat(reach[some], np.diff(block.indptr))
            np.add.at(row, block.indices, passed)
        nodes = np.flatnonzero(row)
        reach = row[nodes]
        if not model.averaged:
            yield nodes, reach
            continue
        kept = ((nodes != number) | (hop > 1)) & ~model.is_empty(hop, np.array([number]))
        yield nodes[kept], reach[kept] / reach[kept].sum()


def _suppliers(
    model: Additive, nodes: Array, weights: Array, features: Array, top: int
) -> tuple[Array, ...]:
    """Rank a hop's contributors: the place in `features`, node or −1, weight, value, amount."""
    best, amounts = np.empty((len(features), 0), np.int64), np.empty((len(features), 0))
    others, step = np.zeros(len(features)), max(1, _VALUES_AT_ONCE // len(model.centre))
    for start in range(0, len(nodes), step):
        rows = np.arange(start, min(start + step, len(nodes)))
        x = model.own(nodes[rows])
        x = x if np.array_equal(features, np.arange(x.shape[1])) else x[:, features]
        if best.shape[1] == top:  # few nodes displace one of the largest, and only they are sorted
            scales = weights[rows].astype(x.dtype)
            sizes = x * scales[:, None]
            rivals = (np.abs(sizes, out=sizes) > np.abs(amounts[:, -1]).astype(x.dtype)).any(1)
            others += np.where(rivals, 0, scales) @ x
            rows, x = rows[rivals], x[rivals]
        amounts = np.hstack([amounts, x.T * weights[rows]])
        best = np.hstack([best, np.broadcast_to(rows, x.T.shape)])
        kept = torch.from_numpy(amounts).abs().topk(min(top, best.shape[1])).indices.numpy()
        best, all_amounts = np.take_along_axis(best, kept, axis=1), amounts
        amounts = np.take_along_axis(all_amounts, kept, axis=1)
        np.put_along_axis(all_amounts, kept, 0, axis=1)
        others += all_amounts.sum(1)
    supplied = np.column_stack([amounts, others])
    feature, rank = np.nonzero(supplied)
    row = np.column_stack([best, np.full(len(features), -1)])[feature, rank]
    supplied = supplied[feature, rank]
    rest = weights.sum() - (weights[best] * (amounts != 0)).sum(1)
    weight = np.where(row < 0, rest[feature], weights[row])
    value = np.where(row < 0, 0, supplied / weights[row])
    return feature, np.where(row < 0, -1, nodes[row]), weight, value, supplied
