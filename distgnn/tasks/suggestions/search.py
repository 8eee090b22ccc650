"""Ways to find a source's best targets. The workers share out the sources, by original id."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Sequence

import numpy as np
import torch
from torch import Tensor

from distgnn.graph.pairs import PairLoader
from distgnn.graph.view import Graph
from distgnn.kernels.adjacency import Adjacency, Array
from distgnn.kernels.chunks import row_limit
from distgnn.kernels.mapped import upload
from distgnn.kernels.paths import PairFeatures
from distgnn.models.links.model import Grid, PairModel
from distgnn.tasks.suggestions.lists import Lists, Query, best_in_grid

Finite = Callable[[Tensor], Tensor]
"""Passes scores or vectors on, after a check that all workers make together."""

MOST_SOURCES, PAIRS_AT_ONCE = 128, 1 << 14
_GRID_AT_ONCE, _PATHS_AT_ONCE, _KEPT_AT_ONCE = 1 << 25, 1 << 22, 1 << 20


class Search(ABC):
    def __init__(self, graph: Graph) -> None:
        assert graph.partition is not None
        self.graph, self._partition = graph, graph.partition

    def run(self, sources: Array, lengths: Array, known: Sequence[Adjacency]) -> Iterator[Lists]:
        """Yield this worker's lists of each round. By round and then by rank, they are sorted."""
        comm = self.graph.comm
        blocks = np.split(np.arange(len(sources)), self._cuts(sources, int(lengths.max())))
        blocks += [blocks[0][:0]] * (-len(blocks) % comm.world_size)
        for block in blocks[comm.rank :: comm.world_size]:
            query = Query(sources[block], lengths[block], known)
            yield self.find(query).best(query)

    @abstractmethod
    def find(self, query: Query) -> Lists:
        """Return lists that hold the best targets. All workers call it together, if with none."""

    def _cuts(self, sources: Array, longest: int) -> Array:
        """Say where each block of sources but the first starts."""
        size = row_limit(min(MOST_SOURCES, _GRID_AT_ONCE // len(self.graph.sides.targets)))
        return np.arange(size, len(sources), size)


class GridSearch(Search):
    """Scores every target."""

    def __init__(self, graph: Graph, grid: Grid) -> None:
        super().__init__(graph)
        self._grid = grid

    def find(self, query: Query) -> Lists:
        sides, grid = self.graph.sides, self._grid(query.sources)
        columns, nodes = query.excluded()
        rows = sides.target_place[nodes]
        grid[tuple(upload(places[rows >= 0], grid.device) for places in (rows, columns))] = -np.inf
        columns, rows, scores = best_in_grid(grid, query.lengths)
        return Lists(query.sources[columns], sides.targets[rows], scores)


class PairScores:
    """Scores any pairs one by one. The workers call it together, each with pairs of its own."""

    def __init__(self, loader: PairLoader, model: PairModel, finite: Finite) -> None:
        self._loader, self._scorer, self._finite = loader, model(loader.graph), finite

    def __call__(self, source: Array, target: Array) -> Tensor:
        ends, step = np.column_stack([source, target]), row_limit(PAIRS_AT_ONCE)
        most = max(1, *self._loader.graph.comm.all_gather_object(len(ends)))
        pieces = (self._loader(ends[start : start + step]) for start in range(0, most, step))
        return self._finite(torch.cat([self._scorer(pairs).clone() for pairs in pieces]))

    def lists(self, source: Array, target: Array) -> Lists:
        return Lists(source, target, self(source, target).cpu().numpy())

    def grid(self, sources: Array) -> Tensor:
        targets = self._loader.graph.sides.targets
        rows = np.array_split(targets, 1 + len(targets) * MOST_SOURCES // _PATHS_AT_ONCE)
        parts = [self(np.tile(sources, len(some)), np.repeat(some, len(sources))) for some in rows]
        return torch.cat(parts).view(len(targets), len(sources))


class NearSearch(Search):
    """Scores only the nodes that share a neighbour with the source."""

    def __init__(self, graph: Graph, scores: PairScores) -> None:
        super().__init__(graph)
        self._scores = scores

    def find(self, query: Query) -> Lists:
        partition, nodes = self._partition, self.graph.nodes
        places, middle = partition.adjacency.neighbours(partition.position[query.sources])
        paths, ends = partition.adjacency.neighbours(middle)
        excluded_places, excluded = query.excluded()
        keys = places[paths] * nodes + partition.order[ends]
        place, target = np.divmod(np.setdiff1d(keys, excluded_places * nodes + excluded), nodes)
        return self._scores.lists(query.sources[place], target)

    def _cuts(self, sources: Array, longest: int) -> Array:
        edges = self._partition.adjacency
        before = np.append(0, np.diff(edges.indptr)[edges.indices].cumsum())[edges.indptr]
        paths = np.diff(before)[self._partition.position[sources]]
        return np.flatnonzero(np.diff(paths.cumsum() // _PATHS_AT_ONCE)) + 1


class NeighbourSearch(Search):
    """For a score that is a sum over the common neighbours: one of the first pair features."""

    def __init__(self, graph: Graph, feature: int) -> None:
        super().__init__(graph)
        by_id = self._partition.adjacency.renumbered(self._partition.position)  # for the ties
        self._features, self._feature = PairFeatures(by_id, 1, graph.comm.device), feature

    def find(self, query: Query) -> Lists:
        longest = min(int(query.lengths.max(initial=1)), self.graph.nodes)
        found = Lists(*self._features.best(self._feature, query.sources, query.excluded(), longest))
        return found.take(self.graph.sides.target_place[found.target] >= 0)

    def _cuts(self, sources: Array, longest: int) -> Array:
        size = row_limit(min(64 * MOST_SOURCES, _KEPT_AT_ONCE // longest))
        return np.arange(size, len(sources), size)
