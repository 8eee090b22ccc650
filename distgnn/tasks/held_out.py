"""Scoring a link model on the validation and test pairs. The workers share them out."""

from collections.abc import Iterator, Mapping

import numpy as np
import torch

from distgnn.cache.entry import Entry
from distgnn.data.dataset import LinkSplit
from distgnn.graph.pairs import PairLoader
from distgnn.kernels.adjacency import Array
from distgnn.kernels.chunks import row_limit
from distgnn.models.links.model import PairModel, Scorer
from distgnn.tasks.base import Columns
from distgnn.tasks.ranking import rank_metric

_PAIRS_AT_ONCE = 1 << 16


class HeldOut:
    """The positives and the fixed negatives of each part, with the loader of its graph."""

    def __init__(
        self, split: LinkSplit, loaders: Mapping[str, PairLoader], cached: Entry | None
    ) -> None:
        self._split, self._loaders, self._cached = split, loaders, cached
        self._comm = loaders["valid"].graph.comm

    def metrics(self, model: PairModel) -> dict[str, float]:
        scores, metrics = {}, self._split.metrics
        for part, positives, negatives in self._scores(model):
            if not self._comm.is_main:
                continue
            sound = np.isfinite(positives).all() and np.isfinite(negatives).all()
            for metric in metrics:
                name = part if metric == metrics[0] else f"{part}_{metric}"
                scores[name] = rank_metric(metric, positives, negatives) if sound else np.nan
        return self._comm.broadcast_object(scores)

    def table(self, model: PairModel) -> Columns:
        """Return every pair with its score, on the main worker."""
        scores = [score for _, *both in self._scores(model) for score in both]
        if not self._comm.is_main:
            return {}
        ends = [getattr(self._split, array) for part in self._loaders for array in _arrays(part)]
        counts = [len(pairs) for pairs in ends]
        return {
            "source": np.concatenate([pairs[:, 0] for pairs in ends], dtype=np.int64),
            "target": np.concatenate([pairs[:, 1] for pairs in ends], dtype=np.int64),
            "split": (np.repeat(np.array([0, 0, 1, 1], np.int8), counts), tuple(self._loaders)),
            "label": np.repeat(np.array([1, 0, 1, 0], np.int8), counts),
            "score": np.concatenate(scores),
        }

    def _scores(self, model: PairModel) -> Iterator[tuple[str, Array, Array]]:
        """Yield each part with the scores of its positives and negatives, on the main worker."""
        graph, cached = None, self._cached
        for part, loader in self._loaders.items():
            if loader.graph is not graph:
                graph, scorer = loader.graph, model(loader.graph)
            positives, negatives = (
                score_pairs(loader, scorer, getattr(self._split, a), cached[a] if cached else None)
                for a in _arrays(part)
            )
            yield part, positives, negatives


def score_pairs(
    loader: PairLoader, scorer: Scorer, ends: Array, cached: Array | None = None
) -> Array:
    """Return the scores on the main worker. `cached` has the pairs' features."""
    scores, step, comm = [], row_limit(_PAIRS_AT_ONCE), loader.graph.comm
    for start in range(0, len(ends), step):
        mine = comm.share(min(step, len(ends) - start))
        rows = slice(start + mine.start, start + mine.stop)
        pairs = loader(ends[rows], cached=None if cached is None else cached[rows])
        scores.append(comm.gather(scorer(pairs)).clone())
    return torch.cat(scores).cpu().numpy()


def _arrays(part: str) -> tuple[str, str]:
    return part, f"{part}_negatives"
