"""Each node's best new links.

The sources are taken in blocks. Every worker scores a block against the nodes that it owns, and
keeps the best K of each source, so the main worker merges only K from each worker.
"""

import time
from collections.abc import Callable, Iterator, Sequence
from functools import cached_property, partial
from typing import Any, NamedTuple

import numpy as np
from torch import Tensor

from distgnn.graph.pairs import PairLoader
from distgnn.kernels.adjacency import Adjacency, Array
from distgnn.kernels.mapped import upload
from distgnn.kernels.paths import PairFeatures
from distgnn.models.links.decoders import dot
from distgnn.models.links.model import PairModel
from distgnn.progress import Progress

MOST_SOURCES, PAIRS_AT_ONCE = 256, 1 << 14
_PRODUCTS_AT_ONCE = _PATHS_AT_ONCE = 1 << 22
_KEPT_AT_ONCE = 1 << 20
_MOST_BASELINE_SOURCES = 1 << 13
_SECONDS_BETWEEN_NOTES = 10


class _Links(NamedTuple):
    source: Array
    target: Array
    score: Array


def top_links(
    loader: PairLoader,
    model: PairModel,
    known: Sequence[Adjacency],
    k: int,
    near: bool,
    finite: Callable[[Tensor], Tensor],
    progress: Progress,
) -> Iterator[dict[str, Any]]:
    """Yield the top K of each source on the main worker, leaving out the `known` links."""
    graph, baseline = loader.graph, model.pair_feature is not None
    search = (_BaselineSearch if baseline else _Search)(
        loader, model, known, k := min(k, graph.nodes), finite
    )
    near |= baseline
    start, noted = 0, time.monotonic()
    while start < graph.nodes:
        sources = search.block_from(start, near)
        kept: list[_Links] = []
        for found in search.near(sources) if near else search.everywhere(sources):
            kept = [_best(_Links(*map(np.concatenate, zip(*kept, found, strict=True))), k)]
        comm = graph.comm
        parts = [comm.gather(upload(column, comm.device)).cpu().numpy() for column in kept[0]]
        if comm.is_main:
            source, target, score = _best(_Links(*parts), k)
            yield {"source": source, "target": target, "rank": _ranks(source) + 1, "score": score}
        start += len(sources)
        if time.monotonic() - noted > _SECONDS_BETWEEN_NOTES:
            hint = "" if near else " (--near is much quicker)"
            progress.note(f"  {start:,} of {graph.nodes:,} nodes{hint}")
            noted = time.monotonic()


class _Search:
    """A worker's part of the search, by original id. All workers call the scorer equally often."""

    def __init__(
        self,
        loader: PairLoader,
        model: PairModel,
        known: Sequence[Adjacency],
        k: int,
        finite: Callable[[Tensor], Tensor],
    ) -> None:
        graph = loader.graph
        assert graph.partition is not None
        self._loader, self._model, self._finite = loader, model, finite
        self._graph, self._partition, self._known, self._k = graph, graph.partition, known, k
        self._low, self._high = graph.bounds[graph.comm.rank : graph.comm.rank + 2]
        self._z = model.node_vectors(graph) if model.is_dot_product else None
        """The node vectors, if one matrix product of them gives a block of scores."""
        self._scorer = model(graph) if self._z is None else partial(dot, z=self._z)

    def block_from(self, start: int, near: bool) -> Array:
        count = max(1, min(MOST_SOURCES, _KEPT_AT_ONCE // self._k))
        sources = np.arange(start, min(start + count, self._graph.nodes))
        if not near:
            return sources
        edges = self._partition.adjacency
        rows, middle = edges.neighbours(self._partition.position[sources])
        paths = np.bincount(rows, edges.indptr[middle + 1] - edges.indptr[middle], len(sources))
        return sources[: max(1, np.searchsorted(paths.cumsum(), _PATHS_AT_ONCE))]

    def everywhere(self, sources: Array) -> Iterator[_Links]:
        width = max(1, (PAIRS_AT_ONCE if self._z is None else _PRODUCTS_AT_ONCE) // len(sources))
        rows, excluded = self._excluded(sources)
        for start in range(0, max(np.diff(self._graph.bounds)), width):
            targets = self._graph.host_ids[start : start + width]
            scores = self._grid(sources, start, targets).cpu()
            columns = excluded - self._low - start
            inside = (columns >= 0) & (columns < len(targets))
            scores.numpy()[rows[inside], columns[inside]] = -np.inf
            # All that tie with the Kth, since ties go to the lower id, wherever that is.
            least = scores.topk(min(self._k, len(targets))).values[:, -1:]
            row, column = ((scores >= least) & scores.isfinite()).numpy().nonzero()
            yield _Links(
                sources[row], targets[column].astype(np.int64), scores.numpy()[row, column]
            )

    def near(self, sources: Array) -> Iterator[_Links]:
        """Score only the nodes that share a neighbour with the source."""
        edges, nodes = self._partition.adjacency, self._graph.nodes
        rows, middle = edges.neighbours(self._partition.position[sources])
        paths, ends = edges.neighbours(middle)
        mine = (ends >= self._low) & (ends < self._high)
        excluded_rows, excluded = self._excluded(sources)
        keys = np.setdiff1d(
            rows[paths[mine]] * nodes + ends[mine], excluded_rows * nodes + excluded
        )
        for start in range(
            0, max(1, *self._graph.comm.all_gather_object(len(keys))), PAIRS_AT_ONCE
        ):
            row, position = np.divmod(keys[start : start + PAIRS_AT_ONCE], nodes)
            source, target = sources[row], self._partition.order[position].astype(np.int64)
            yield _Links(source, target, self._score(source, target).cpu().numpy())

    def _excluded(self, sources: Array) -> tuple[Array, Array]:
        """List each source itself and its known links, as rows and positions in the partition."""
        found = [
            (np.arange(len(sources)), sources),
            *(a.neighbours(sources) for a in self._known),
        ]
        rows, targets = map(np.concatenate, zip(*found, strict=True))
        return rows, self._partition.position[targets]

    def _grid(self, sources: Array, start: int, targets: Array) -> Tensor:
        """Score [sources, targets], where the targets are the owned rows from `start` on."""
        if self._z is None:
            scores = self._score(np.repeat(sources, len(targets)), np.tile(targets, len(sources)))
            return scores.reshape(len(sources), len(targets))
        z, rows = self._z, self._partition.position[sources].astype(np.int64) - self._low
        mine = np.flatnonzero((rows >= 0) & (rows < len(z)))
        share = z.new_zeros(len(sources), z.shape[1])
        share[upload(mine, z.device)] = z[upload(rows[mine], z.device)]
        return self._finite(self._graph.total(share) @ z[start : start + len(targets)].T)

    def _score(self, source: Array, target: Array) -> Tensor:
        ends = np.column_stack([source, target])
        return self._finite(self._scorer(self._loader(ends)))


class _BaselineSearch(_Search):
    """For a score that is a sum over the common neighbours. The workers share out the sources."""

    def block_from(self, start: int, near: bool) -> Array:
        count = max(1, min(_MOST_BASELINE_SOURCES, _KEPT_AT_ONCE // self._k))
        return np.arange(start, min(start + count, self._graph.nodes))

    def near(self, sources: Array) -> Iterator[_Links]:
        assert self._model.pair_feature is not None
        mine = sources[self._graph.comm.share(len(sources))]
        rows, excluded = self._excluded(mine)
        by_id = rows, self._partition.order[excluded]
        yield _Links(*self._features.best(self._model.pair_feature, mine, by_id, self._k))

    @cached_property
    def _features(self) -> PairFeatures:
        by_id = self._partition.adjacency.renumbered(self._partition.position)  # for the ties
        return PairFeatures(by_id, self._loader.feature_count, self._graph.comm.device)


def _best(links: _Links, k: int) -> _Links:
    order = np.lexsort((links.target, -links.score, links.source))
    order = order[_ranks(links.source[order]) < k]
    return _Links(*(column[order] for column in links))


def _ranks(source: Array) -> Array:
    """Number the entries of each source from 0. `source` is sorted."""
    return np.arange(len(source)) - np.searchsorted(source, source)
