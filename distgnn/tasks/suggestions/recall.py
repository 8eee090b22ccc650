"""recall@K and ndcg@K: each source ranks all targets but its known ones."""

import math
from collections.abc import Mapping

import numpy as np
from torch import Tensor

from distgnn.data.dataset import LinkSplit
from distgnn.graph.pairs import PairLoader
from distgnn.kernels.adjacency import Adjacency, Array
from distgnn.models.links.model import PairModel
from distgnn.tasks.ranking import LIST_METRICS
from distgnn.tasks.suggestions.lists import Lists
from distgnn.tasks.suggestions.shortlist import choose_search


class ListMetrics:
    """Means over the sources that have a link in the part. For testing, valid links are known."""

    def __init__(
        self, training: Adjacency, split: LinkSplit, loaders: Mapping[str, PairLoader]
    ) -> None:
        self._training, self._loaders = training, loaders
        self._links = {p: Adjacency.from_edges(getattr(split, p), training.nodes) for p in loaders}
        self._counts = {part: np.diff(links.indptr) for part, links in self._links.items()}
        self._main, k = split.metrics[0].split("@")
        self._k = int(k)
        self._gains = 1 / np.log2(np.arange(min(self._k, training.nodes)) + 2)

    def metrics(self, model: PairModel) -> dict[str, float]:
        shared = self._loaders["valid"] is self._loaders["test"]  # then one search serves both
        groups = [("valid", "test")] if shared else [("valid",), ("test",)]
        return {key: x for parts in groups for key, x in self._evaluate(model, parts).items()}

    def _evaluate(self, model: PairModel, parts: tuple[str, ...]) -> dict[str, float]:
        loader, sound = self._loaders[parts[0]], [True]
        sides, comm = loader.graph.sides, loader.graph.comm

        def noting(values: Tensor) -> Tensor:
            sound.append(bool(values.isfinite().all()))
            return values if sound[-1] else values.new_zeros(values.shape)

        sources = sides.sources[np.any([self._counts[p][sides.sources] for p in parts], axis=0)]
        search = choose_search(loader, model, noting, len(sides.sources))
        lengths = self._k + self._counts["valid"][sources]  # which leaves K without those
        shares: dict[str, list[Array]] = {part: [] for part in parts}
        for lists in search.run(sources, lengths, [self._training]):
            sound.append(bool(np.isfinite(lists.score).all()))
            for part in parts:
                shares[part].append(self._shares(lists, part))
        scores, diverged = {}, comm.any(not all(sound))[0]
        for part in parts:
            every = np.hstack(comm.all_gather_object(np.hstack(shares[part])))
            count = max(1, int(np.count_nonzero(self._counts[part][sources])))
            for metric, values in zip(LIST_METRICS, every, strict=True):
                name = part if metric == self._main else f"{part}_{metric}@{self._k}"
                scores[name] = math.nan if diverged else math.fsum(values) / count
        return scores

    def _shares(self, lists: Lists, part: str) -> Array:
        """Return [2, hits]: what each hit adds to its source's recall, and to its NDCG."""
        if part == "test":
            lists = lists.take(~lists.among(self._links["valid"]))
        ranks = lists.ranks()
        hits = (ranks < self._k) & lists.among(self._links[part])
        counts = self._counts[part][lists.source[hits]]
        ideal = self._gains.cumsum()[counts.clip(max=self._k) - 1]
        return np.stack([1 / counts, self._gains[ranks[hits]] / ideal])
