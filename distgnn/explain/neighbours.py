"""Which nodes supplied a node's filtered values:  x̃ᵢₖ = Σₕ Σⱼ αₕ (Sʰ)ᵢⱼ xⱼₖ.

Row i of Sʰ comes from that of Sʰ⁻¹, so only the edges and features within R hops are read.
"""

from collections.abc import Iterator

import numpy as np
import pyarrow as pa
import torch

from distgnn.explain.additive import Additive
from distgnn.kernels.adjacency import Array, Operator
from distgnn.prepare.formats import read_adjacency, user_ids
from distgnn.runs.tables import as_table

_ROWS_AT_ONCE, _VALUES_AT_ONCE = 1 << 11, 1 << 19


def neighbours(model: Additive, numbers: Array, features: Array, top: int) -> Iterator[pa.Table]:
    """List the `top` contributors to each feature and hop. A row without a node sums the rest.

    A row without a hop holds the baseline, so that a feature's rows sum to its value.
    """
    operator = Operator(read_adjacency(model.entry), "symmetric", torch.float64)
    for number in numbers:
        shifted = np.flatnonzero(model.baselines[features])
        none = np.full(len(shifted), -1)
        baselines = model.baselines[features[shifted]]
        parts: list[tuple[Array, ...]] = [(shifted, none, none, none * np.nan, baselines)]
        for hop, (nodes, reach) in enumerate(_walk(model, operator, number)):
            weights = reach * (model.filter.hops[hop] / model.filter.gain)
            feature, *rest = _suppliers(model, nodes, weights, features, top)
            parts.append((feature, np.full(len(feature), hop), *rest))
        joined = [np.concatenate(column) for column in zip(*parts, strict=True)]
        order = np.argsort(joined[0], kind="stable")
        feature, hops, node, value, supplied = (column[order] for column in joined)
        named = np.where(node < 0, -1, np.arange(len(node)))
        columns = {
            "id": np.full(len(node), number),
            "feature": (features[feature], model.names),
            "hop": (hops, np.arange(len(model.filter.hops))),
            "node": (named, user_ids(model.entry, node.clip(0))),
            "value": (named, value),
            "supplied": supplied,
        }
        yield as_table(columns, model.entry)


def _walk(model: Additive, operator: Operator, number: int) -> Iterator[tuple[Array, Array]]:
    """Yield the columns and values of the node's row of Sʰ, for h = 0 to R."""
    size, nodes, reach = model.entry.info["nodes"], np.array([number]), np.ones(1)
    yield nodes, reach
    for _ in model.filter.hops[1:]:
        row = np.zeros(size)
        for start in range(0, len(nodes), _ROWS_AT_ONCE):
            some = slice(start, start + _ROWS_AT_ONCE)
            block = operator.block(nodes[some], 0, size)
            passed = block.values * np.repeat(reach[some], np.diff(block.indptr))
            np.add.at(row, block.indices, passed)
        nodes = np.flatnonzero(row)
        reach = row[nodes]
        yield nodes, reach


def _suppliers(
    model: Additive, nodes: Array, weights: Array, features: Array, top: int
) -> tuple[Array, Array, Array, Array]:
    """Rank one hop's contributors: the place in `features`, node or −1, value and amount."""
    best, amounts = np.empty((len(features), 0), np.int64), np.empty((len(features), 0))
    others, step = np.zeros(len(features)), max(1, _VALUES_AT_ONCE // len(model.names))
    for start in range(0, len(nodes), step):
        rows = np.arange(start, min(start + step, len(nodes)))
        x = model.hop(0, nodes[rows])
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
    supplied = np.column_stack([amounts, others]) * model.scales[features, None]
    feature, rank = np.nonzero(supplied)
    row = np.column_stack([best, np.full(len(features), -1)])[feature, rank]
    supplied = supplied[feature, rank]
    value = model.baselines[features[feature]] + supplied / weights[row]
    return feature, np.where(row < 0, -1, nodes[row]), value, supplied
