"""Untrained recommenders: popularity, and a linear graph filter."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import TYPE_CHECKING, Protocol

import numpy as np
import torch
from torch import Tensor

from distgnn.errors import require
from distgnn.graph.pairs import Pairs
from distgnn.graph.view import Graph
from distgnn.kernels import buffers
from distgnn.kernels.adjacency import Array, Operator
from distgnn.kernels.mapped import upload
from distgnn.kernels.matmul import inner_product, product, product_into
from distgnn.kernels.precision import mixed_precision
from distgnn.kernels.sparse import SparseMatrix
from distgnn.models.base import DataInfo, ModelConfig
from distgnn.models.links.model import Grid, PairModel, Scorer
from distgnn.progress import Progress

if TYPE_CHECKING:
    from distgnn.config.job import Job

_ITERATIONS, _SPARE_VECTORS, _SOURCES_AT_ONCE = 4, 32, 128
_POPULARITY = 1e-6


@dataclass(frozen=True, kw_only=True)
class PopularityConfig(ModelConfig):
    tasks = ("link",)
    title = "Popularity"

    def resolve(self, job: "Job", data: DataInfo, progress: Progress) -> "Job":
        return job.with_values("train", epochs=1, runs=1)  # every run has the same split

    def link_model(self, graph: Graph) -> PairModel:
        return Popularity()


@dataclass(frozen=True, kw_only=True)
class FilterConfig(PopularityConfig):
    rank: int = 256
    """The number of singular vectors, which are the columns of V."""
    low_pass: float = 0.2
    """α, the weight of the term that those vectors give."""

    title = "Linear filter"
    search_space = {  # noqa: RUF012
        "model.rank": [8, 16, 32, 64, 128, 256, 512],
        "model.low_pass": {"range": [0.0, 1.0]},
    }

    def __post_init__(self) -> None:
        require(0 <= self.rank <= 4096, "model.rank", self.rank, "from 0 to 4096")
        require(0 <= self.low_pass <= 1000, "model.low_pass", self.low_pass, "from 0 to 1000")

    def link_model(self, graph: Graph) -> PairModel:
        return ClosedForm(lambda view: GraphFilter(view, self.rank, self.low_pass))


class Popularity(PairModel):
    """The target's degree."""

    def forward(self, graph: Graph) -> Scorer:
        degrees = _degrees(graph)
        return lambda pairs: degrees[upload(pairs.ends[:, 1].astype(np.int64), degrees.device)]

    def grid(self, graph: Graph, finite: Callable[[Tensor], Tensor]) -> Grid:
        degrees = _degrees(graph)[upload(graph.sides.targets, graph.comm.device), None]
        return lambda sources: degrees.repeat(1, len(sources))


class Solution(Protocol):
    def scores(self, pairs: Pairs) -> Tensor: ...
    def grid(self, sources: Array) -> Tensor: ...


class ClosedForm(PairModel):
    """A model that stores no weights, and is solved for each graph that it scores."""

    def __init__(self, solve: Callable[[Graph], Solution]) -> None:
        super().__init__()
        self._solve, self._solutions = solve, dict[Graph, Solution]()

    def forward(self, graph: Graph) -> Scorer:
        return self._on(graph).scores

    def grid(self, graph: Graph, finite: Callable[[Tensor], Tensor]) -> Grid:
        return self._on(graph).grid

    def _on(self, graph: Graph) -> Solution:
        if graph not in self._solutions:
            with mixed_precision(False):
                self._solutions[graph] = self._solve(graph)
        return self._solutions[graph]


class GraphFilter:
    """R (ÑᵀÑ + low_pass D^-½ V Vᵀ D^½): GF-CF, of Shen et al.

    R is the adjacency matrix of sources by targets, Ñ is R over the roots of both ends' degrees,
    and D has the targets' degrees. V holds Ñ's first `rank` right singular vectors.
    """

    def __init__(self, graph: Graph, rank: int = 0, low_pass: float = 0.0) -> None:
        self._sides = graph.sides
        self._like = torch.empty(0, dtype=graph.dtype, device=graph.comm.device)
        self._r = r = sources_by_targets(graph)
        degrees = _degrees(graph).cpu().numpy()
        scales = np.where(degrees > 0, degrees, 1) ** -0.5
        left, right = scales[self._sides.sources], scales[self._sides.targets]
        values = r.values * np.repeat(left, np.diff(r.indptr)) * right[r.indices]
        self._n = SparseMatrix(r.indptr, r.indices, values.astype(r.values.dtype), r.columns)
        v, shrink = self._singular_vectors(rank), self._tensor(right)[:, None]
        self._popularity = faint_popularity(graph)[:, None]
        self._of_sources = r.times(v * shrink) * low_pass if v.shape[1] else v.new_empty(r.rows, 0)
        self._of_targets = v / shrink

    def grid(self, sources: Array) -> Tensor:
        places = self._sides.source_place[sources]
        out = buffers.empty((self._n.columns, len(places)), self._like).copy_(self._popularity)
        if (low := self._of_sources[upload(places, out.device)]).numel():
            product_into(out, self._of_targets, low.T, accumulate=True)
        return self._n.transposed.add_times(self._two_steps(places), out) if len(places) else out

    def scores(self, pairs: Pairs) -> Tensor:
        """Score pairs of a source and a target, without a whole grid."""
        sides, device = self._sides, self._like.device
        u, v = sides.source_place[pairs.ends[:, 0]], sides.target_place[pairs.ends[:, 1]]
        distinct, column = np.unique(u, return_inverse=True)
        out = self._like.new_empty(len(u))
        for start in range(0, len(distinct), _SOURCES_AT_ONCE):
            rows = np.flatnonzero((column >= start) & (column < start + _SOURCES_AT_ONCE))
            middle = self._two_steps(distinct[start : start + _SOURCES_AT_ONCE])
            pair, before, weights = _entries(self._n.transposed, v[rows])
            places = rows, u[rows], v[rows], pair, before, column[rows][pair] - start
            here, source, target, sums, *at = (upload(x, device) for x in places)
            low = (self._of_sources[source] * self._of_targets[target]).sum(1)
            low += self._popularity[target, 0]
            out[here] = low.index_add_(0, sums, middle[tuple(at)] * self._tensor(weights))
        return out

    def _two_steps(self, places: Array) -> Tensor:
        """Return Ñ Rᵀ for these sources, as [all sources, these]."""
        columns, rows, weights = _entries(self._r, places)
        own = buffers.empty((self._r.columns, len(places)), self._like).zero_()
        own[upload(rows, own.device), upload(columns, own.device)] = self._tensor(weights)
        return self._n.times(own)

    def _singular_vectors(self, rank: int) -> Tensor:
        """Find V by subspace iteration from a fixed start. A rank beyond Ñ's own is lowered."""
        targets = self._n.columns
        if not rank:
            return self._like.new_empty(targets, 0)
        shape = targets, min(rank + _SPARE_VECTORS, targets)
        v = torch.randn(shape, generator=torch.Generator().manual_seed(0)).to(self._like)
        for _ in range(_ITERATIONS):
            v = self._n.transposed.times(self._n.times(v))
            values, vectors = torch.linalg.eigh(inner_product(v, v).double())
            kept = values > values[-1] * 16 * torch.finfo(v.dtype).eps
            v = product(v, (vectors[:, kept] * values[kept].rsqrt()).to(v.dtype))
        return v[:, -rank:].contiguous()

    def _tensor(self, values: Array) -> Tensor:
        return upload(values, self._like.device).to(self._like.dtype)


def sources_by_targets(graph: Graph) -> SparseMatrix:
    partition, sides = graph.partition, graph.sides
    assert partition is not None
    rows = partition.position[sides.sources].astype(np.int64)
    block = Operator(partition.adjacency, "sum", graph.dtype).block(rows, 0, graph.nodes)
    columns = sides.target_place[partition.order].astype(np.int32)[block.indices]
    unsorted = SparseMatrix(block.indptr, columns, block.values, len(sides.targets))
    return unsorted.transposed.transposed  # which sorts each row


def faint_popularity(graph: Graph) -> Tensor:
    """Return a score for each target, to order those that a model leaves at 0."""
    counts = _degrees(graph).cpu().numpy()[graph.sides.targets]
    return upload(_POPULARITY * counts / (counts.max() or 1), graph.comm.device).to(graph.dtype)


def _entries(matrix: SparseMatrix, rows: Array) -> tuple[Array, Array, Array]:
    """List the entries of these rows: places in `rows`, columns and values."""
    starts = matrix.indptr[rows]
    places = np.repeat(np.arange(len(rows)), counts := matrix.indptr[rows + 1] - starts)
    at = np.arange(len(places)) + (starts - (np.cumsum(counts) - counts))[places]
    return places, matrix.indices[at].astype(np.int64), matrix.values[at]


def _degrees(graph: Graph) -> Tensor:
    """Return every node's degree, by original id."""
    assert graph.partition is not None
    return upload(graph.partition.adjacency.degrees[graph.partition.position], graph.comm.device)
