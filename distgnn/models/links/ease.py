"""EASE, Steck's linear autoencoder, with the penalty of his later EDLAE. It has a closed form."""

from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from distgnn.errors import Diverged, JobError, require
from distgnn.graph.pairs import Pairs
from distgnn.graph.view import Graph
from distgnn.kernels.adjacency import Array
from distgnn.kernels.mapped import upload
from distgnn.models.links.filter import (
    ClosedForm,
    PopularityConfig,
    faint_popularity,
    sources_by_targets,
)
from distgnn.models.links.model import PairModel

MOST_TARGETS = 30_000
"""Solving holds two square matrices of this side, which take 7.2 GB in float32."""
_SOURCES_AT_ONCE = 256


@dataclass(frozen=True, kw_only=True)
class EaseConfig(PopularityConfig):
    l2: float = 10.0
    """λ, the penalty on each squared weight."""
    degree_l2: float = 1.5
    """μ, the further penalty for each link of the target that a weight starts from."""

    title = "EASE"
    search_space = {  # noqa: RUF012
        "model.l2": {"log": [1.0, 1000.0]},
        "model.degree_l2": {"log": [0.03, 10.0]},
    }

    def __post_init__(self) -> None:
        require(0 < self.l2 <= 1e9, "model.l2", self.l2, "above 0, and at most 1e9")
        require(0 <= self.degree_l2 <= 1e6, "model.degree_l2", self.degree_l2, "from 0 to 1e6")

    def solver_values(self, targets: int) -> int:
        return 2 * targets**2

    def link_model(self, graph: Graph) -> PairModel:
        if (targets := len(graph.sides.targets)) > MOST_TARGETS:
            raise JobError(
                f"model.name is ease, which takes at most {MOST_TARGETS:,} targets, but the graph "
                f"has {targets:,}. Leave model.name out, or use filter."
            )
        return ClosedForm(lambda view: Ease(view, self))


class Ease:
    """R B, plus its transpose on a graph of one kind of node.

    R is the adjacency matrix of sources by targets. B minimises ‖R − R B‖² + ‖Λ^½ B‖² with a zero
    diagonal, where Λ = λ + μ diag(RᵀR). So each link is predicted from its source's other links.
    """

    def __init__(self, graph: Graph, config: EaseConfig) -> None:
        self._sides, self._r = graph.sides, sources_by_targets(graph)
        self._popularity = faint_popularity(graph)
        gram = torch.from_numpy(self._r.transposed.times_sparse(self._r)).to(graph.comm.device)
        gram.diagonal().mul_(1 + config.degree_l2).add_(config.l2)
        if not gram.diagonal().isfinite().all():
            raise Diverged("The edge weights are too large for EASE. Set data.scaling=auto.")
        factor, failed = torch.linalg.cholesky_ex(gram)
        if failed:
            raise Diverged("model.l2 is too small to solve for EASE's weights. Raise it.")
        # The inverse P is symmetric, so LAPACK may fill the transpose, and needs no third matrix.
        torch.cholesky_inverse(factor, out=gram.T)
        del factor
        self._matrix = gram.div_(-gram.diagonal()).fill_diagonal_(0)
        """B or, on a graph of one kind of node, all scores."""
        if not self._sides.bipartite:
            one_way = self._r.times(self._matrix)
            torch.add(one_way, one_way.T, out=self._matrix)

    def grid(self, sources: Array) -> Tensor:
        return self._rows(sources).T.contiguous()

    def scores(self, pairs: Pairs) -> Tensor:
        distinct, row = np.unique(pairs.ends[:, 0], return_inverse=True)
        out, targets = self._matrix.new_empty(len(row)), self._sides.target_place[pairs.ends[:, 1]]
        for start in range(0, len(distinct), _SOURCES_AT_ONCE):
            some = np.flatnonzero((row >= start) & (row < start + _SOURCES_AT_ONCE))
            here, *at = (upload(x, out.device) for x in (some, row[some] - start, targets[some]))
            out[here] = self._rows(distinct[start : start + _SOURCES_AT_ONCE])[tuple(at)]
        return out

    def _rows(self, sources: Array) -> Tensor:
        places = self._sides.source_place[sources]
        if not self._sides.bipartite:
            return self._matrix[upload(places, self._matrix.device)]
        links = self._r.take(places)
        rows, unlinked = links.times(self._matrix), np.flatnonzero(np.diff(links.indptr) == 0)
        rows[upload(unlinked, rows.device)] = self._popularity
        return rows
