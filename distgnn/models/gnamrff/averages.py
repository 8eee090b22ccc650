"""The inputs of the centred forms: each feature's weighted averages around a node.

The rows of Sʰ do not sum to 1, so SʰX grows with a node's degree whatever X holds. Dividing by Sʰ1
removes that, and the degree becomes one more feature, the last.
"""

from dataclasses import dataclass, field

import numpy as np
import torch
from torch import Tensor

from distgnn.graph.hops import Hops
from distgnn.graph.view import Graph
from distgnn.kernels import buffers
from distgnn.kernels.adjacency import Array, Norm
from distgnn.kernels.mapped import upload
from distgnn.kernels.sparse import SparseMatrix
from distgnn.kernels.wide.curves import Term

# Beside a node's own weight, neighbours that weigh less are lost to rounding, and count as none.
_LEAST_WEIGHT = 1e-5
_MOST_STRETCH = 8
_VALUES_AT_ONCE = 1 << 18


@dataclass(frozen=True)
class Averages(Hops):
    """Hop h is (mₕ − centre) × scaleₕ, or 0 where there is nothing to average.  [n, D + 1]

    m₀ is the node's own value, m₁ the average over its neighbours without itself, and from then on
    mₕ = SʰX / Sʰ1.
    """

    source: Hops = field(kw_only=True)
    centre: Tensor = field(kw_only=True)
    scales: Tensor = field(kw_only=True)

    @classmethod
    def of(cls, hops: Hops, centre: Tensor, scales: Tensor) -> "Averages":
        return cls(hops.features, hops.filtered, source=hops, centre=centre, scales=scales)

    @property
    def width(self) -> int:
        return len(self.centre)

    def read(self, norm: Norm, hop: int, ids: Array, out: Tensor) -> None:
        own_weight, total, degree = (
            upload(column, out.device).to(out.dtype) for column in self.structure(hop, ids)
        )
        sums = self._sums(hop, ids, out)
        if hop == 1:
            sums.addcmul_(self._sums(0, ids, out), own_weight, value=-1)
        out[:, :-1], out[:, -1:] = sums, degree
        out.addcmul_(total, self.centre.to(out), value=-1)
        out.mul_(torch.where(total > 0, 1 / total, 0)).mul_(self.scales[hop].to(out))

    def mixed(self, hops: list[Term], ids: Array, alpha: Tensor) -> tuple[list[Term], Tensor]:
        """Write Σₕ αₕ (mₕ − centre) as a weighted sum of the stored `hops`, and two fixed rows."""
        parts = np.stack([self.structure(hop, ids)[:, :, 0] for hop in range(len(alpha))], axis=1)
        own_weight, total, degree = torch.from_numpy(parts).to(alpha.dtype)
        weights = alpha[:, None] * torch.where(total > 0, 1 / total, 0)
        own = weights[0] - (weights[1:2] * own_weight[1:2]).sum(0)
        fixed = -(weights * total).sum(0), (weights * degree).sum(0)
        first, last = np.zeros(len(ids), np.int64), np.zeros((1, self.width), np.float32)
        last[0, -1] = 1
        rows: list[Term] = [(self.centre.numpy()[None], first), (SparseMatrix.of(last), first)]
        return rows + hops, torch.vstack([*fixed, own, weights[1:]])

    def structure(self, hop: int, ids: Array) -> Array:
        """Return Sᵢᵢ, the hop's total weight, and its weighted sum of log degrees.  [3, n, 1]"""
        assert self.source.degree_hops is not None
        rows = self.source.degree_hops[ids]
        own_weight, sums = np.exp(-rows[:, 1:2]), rows[:, 2 * hop : 2 * hop + 2]
        if hop == 1:
            sums = sums - own_weight * rows[:, :2]
            sums *= sums[:, :1] > _LEAST_WEIGHT * own_weight
        return np.stack([own_weight, sums[:, :1], sums[:, 1:]])

    def _sums(self, hop: int, ids: Array, like: Tensor) -> Tensor:
        sums = buffers.empty((len(ids), self.source.width), like)
        self.source.read("symmetric", hop, ids, sums)
        return sums


@dataclass(frozen=True)
class SideBySide(Averages):
    """All hops as one wide hop 0.  [n, (R + 1) (D + 1)]"""

    @property
    def width(self) -> int:
        return self.scales.numel()

    def read(self, norm: Norm, hop: int, ids: Array, out: Tensor) -> None:
        for each, part in enumerate(out.split(len(self.centre), dim=1)):
            super().read(norm, each, ids, part)


def measure(graph: Graph, hops: int) -> tuple[Tensor, Tensor]:
    """Find the centre, and the scales of the first `hops` hops. All workers call this together.

    A feature's unit is its deviation over the root of its share of non-zero values: a rare word or
    category stays about 1 high. Averages vary less, and are stretched towards a deviation of 1.
    """
    zeros = torch.zeros(graph.hops.width + 1, dtype=torch.float64)
    centre, spread, share = _moments(graph, zeros, 0)
    spreads = torch.stack([spread, *(_moments(graph, centre, hop)[1] for hop in range(1, hops))])
    own = share.sqrt() / spread
    scales = torch.cat([own[None], torch.minimum(1 / spreads[1:], _MOST_STRETCH * own)])
    # A constant, whose spread is rounding error, can teach nothing and is silenced.
    return centre, torch.where(spread > 1e-6 * centre.abs(), scales, 0)


def _moments(graph: Graph, centre: Tensor, hop: int) -> tuple[Tensor, Tensor, Tensor]:
    """Return each centred input's mean, deviation and share of non-zero values at this hop."""
    unscaled = Averages.of(graph.hops, centre, centre.new_ones(hop + 1, 1))
    ids, step = np.sort(graph.host_ids), max(1, _VALUES_AT_ONCE // len(centre))
    sums = np.zeros((3, len(centre)))
    if graph.hops.sparse and not (hop or centre.any()):
        own = graph.hops.read_sparse("symmetric", 0, ids, np.float64)
        degrees = unscaled.structure(0, ids)[2, :, 0]
        columns = np.append(own.indices, np.full(len(ids), own.columns))
        x, ids = np.append(own.values, degrees), ids[:0]
        sums += [np.bincount(columns, power, len(centre)) for power in (x, x * x, x != 0)]
    for some in np.split(ids, range(step, len(ids), step)):
        unscaled.read("symmetric", hop, some, rows := centre.new_empty(len(some), len(centre)))
        x = rows.numpy()
        sums += x.sum(0), np.einsum("ij,ij->j", x, x), np.count_nonzero(x, axis=0)
    totals = torch.from_numpy(np.sum(graph.comm.all_gather_object(sums), axis=0))
    mean, square, share = totals / sum(graph.comm.all_gather_object(len(graph.host_ids)))
    return mean, (square - mean.square()).clamp_min(0).sqrt(), share
