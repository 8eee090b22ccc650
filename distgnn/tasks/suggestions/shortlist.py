"""For a decoder that scores pairs one by one: pick likely targets cheaply, and score only those.

Half of a shortlist is the best by the graph alone. The other half is the best by a weighted dot
product of the model's node vectors, which is fitted to the decoder's scores on a sample.
"""

import numpy as np
import torch
from torch import Tensor

from distgnn.graph.pairs import PairLoader, all_rows
from distgnn.graph.view import Graph
from distgnn.kernels.adjacency import Adjacency, Array
from distgnn.kernels.chunks import row_limit
from distgnn.kernels.mapped import upload
from distgnn.kernels.matmul import product
from distgnn.models.links.filter import GraphFilter
from distgnn.models.links.heuristics import HEURISTICS
from distgnn.models.links.model import PairModel
from distgnn.tasks.suggestions.lists import Lists, Query
from distgnn.tasks.suggestions.search import (
    Finite,
    GridSearch,
    NeighbourSearch,
    PairScores,
    Search,
)

EXACT_PAIRS = 1 << 20
"""Up to so many pairs are all scored."""
_SPARE, _FITTED_SOURCES, _FITTED_TARGETS, _RIDGE = 80, 256, 32, 1e-3


def choose_search(
    loader: PairLoader, model: PairModel, finite: Finite, sources: int, exact: bool = False
) -> Search:
    """Return the quickest exact search for so many sources or, if that is slow, a shortlist."""
    graph = loader.graph
    if model.pair_feature is not None:
        return NeighbourSearch(graph, model.pair_feature)
    if grid := model.grid(graph, finite):
        return GridSearch(graph, grid)
    scores = PairScores(loader, model, finite)
    if exact or sources * len(graph.sides.targets) <= row_limit(EXACT_PAIRS):
        return GridSearch(graph, scores.grid)
    return ShortlistSearch(graph, scores, finite(model.node_vectors(graph)))


class ShortlistSearch(Search):
    def __init__(self, graph: Graph, scores: PairScores, vectors: Tensor) -> None:
        super().__init__(graph)
        self._scores = scores
        self._by_graph: Search
        self._by_vectors: Search
        if graph.sides.bipartite:
            self._by_graph = GridSearch(graph, GraphFilter(graph).grid)
        else:
            self._by_graph = NeighbourSearch(graph, HEURISTICS.index("ra"))
        degrees = np.diff(self._partition.adjacency.indptr)[self._partition.position]
        z = all_rows(graph, vectors)
        self._z = torch.cat([z, upload(np.log1p(degrees), z.device).to(z.dtype)[:, None]], dim=1)
        self._fit()

    def find(self, query: Query) -> Lists:
        return self._scores.lists(*self._candidates(query))

    def recall(self, sources: Array, k: int, known: list[Adjacency]) -> float:
        """Return the share of these sources' exact top K that is on their shortlists."""
        lengths, comm, nodes = np.full(len(sources), k), self.graph.comm, self.graph.nodes
        exact, counts = GridSearch(self.graph, self._scores.grid), np.zeros(2)
        for best in exact.run(sources, lengths, known):
            mine = np.unique(best.source)
            source, target = self._candidates(Query(mine, lengths[: len(mine)], known))
            found = np.isin(best.source * nodes + best.target, source * nodes + target)
            counts += found.sum(), len(found)
        listed, wanted = np.sum(comm.all_gather_object(counts), axis=0)
        return float(listed / wanted) if wanted else 1.0

    def _candidates(self, query: Query, spare: int = _SPARE) -> tuple[Array, Array]:
        query, nodes = query._replace(lengths=2 * query.lengths + spare), self.graph.nodes
        halves = (s.find(query).best(query) for s in (self._by_graph, self._by_vectors))
        return np.divmod(np.unique(np.hstack([h.source * nodes + h.target for h in halves])), nodes)

    def _fit(self) -> None:
        """Fit score(u, v) ≈ (w ∘ zᵤ + a) · zᵥ + cᵤ, and again with the pairs that it then favours.

        Every worker fits the same sample, so the shortlists do not depend on their number.
        """
        sides, random, z = self.graph.sides, np.random.default_rng(0), self._z
        count = min(len(sides.sources), row_limit(_FITTED_SOURCES))
        sources = np.sort(random.choice(sides.sources, count, replace=False))
        known = [self._partition.adjacency.renumbered(self._partition.position)]
        of_targets = z[upload(sides.targets, z.device)]
        source = np.repeat(sources, _FITTED_TARGETS)
        target = random.choice(sides.targets, len(source))
        equations = z.new_zeros(2 * z.shape[1], 2 * z.shape[1] + 1, dtype=torch.float64)
        for again in (False, True):
            if again:
                query = Query(sources, np.ones(count, np.int64), known)
                source, target = self._candidates(query, _FITTED_TARGETS)
            equations += self._normal_equations(source, target)
            gram, moments = equations[:, :-1], equations[:, -1]
            ridge = (_RIDGE * gram.diagonal() + 1e-12 * (1 + gram.trace())).diag()
            w, a = torch.linalg.solve(gram + ridge, moments).to(z.dtype).chunk(2)

            def grid(some: Array, w: Tensor = w, a: Tensor = a) -> Tensor:
                return product(of_targets, (z[upload(some, z.device)] * w + a).T)

            self._by_vectors = GridSearch(self.graph, grid)

    def _normal_equations(self, source: Array, target: Array) -> Tensor:
        """Return [XᵀX, Xᵀy], after taking each source's means out of X and y."""
        z, places = self._z, np.unique(source, return_inverse=True)[1]
        u, v, group = (upload(x, z.device) for x in (source, target, places))
        rows = torch.cat([z[u] * z[v], z[v], self._scores(source, target)[:, None]], 1).double()
        sizes = upload(np.bincount(places), z.device)[:, None]
        rows -= (rows.new_zeros(len(sizes), rows.shape[1]).index_add_(0, group, rows) / sizes)[
            group
        ]
        return rows[:, :-1].T @ rows
