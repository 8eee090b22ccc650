"""Link prediction. Each step runs the whole graph, and the workers share out its pairs."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.functional import softplus

from distgnn.data.dataset import LinkSplit
from distgnn.graph.pairs import Pairs
from distgnn.graph.view import Graph
from distgnn.kernels.adjacency import Adjacency, Array
from distgnn.kernels.random import random_key
from distgnn.models.link import Scorer
from distgnn.tasks import sampling
from distgnn.tasks.ranking import rank_metric

_PAIRS_AT_ONCE = 1 << 16
_PARTS = ("valid", "test")


@dataclass(frozen=True)
class Batches:
    edges: Array
    """The training edges, by original id."""
    size: int
    most: int | None
    """The most batches in an epoch."""
    hide: bool
    """Whether a batch's own edges leave the graph for its step."""
    seed: int


class LinkTask:
    def __init__(
        self,
        graph: Graph,
        model: nn.Module,
        batches: Batches,
        split: LinkSplit,
        at_test: Adjacency | None,
    ) -> None:
        """`at_test`, if given, is the graph on which test pairs are scored."""
        assert graph.partition is not None
        self.model, self.metric = model, split.metrics[0]
        self._graph, self._partition = graph, graph.partition
        self._batches, self._split = batches, split
        self._test_graph = None if at_test is None else graph.with_edges(at_test)
        self._positives = {"valid": split.valid, "test": split.test}
        self._negatives = {"valid": split.valid_negatives, "test": split.test_negatives}
        self._starts = range(0, len(batches.edges), batches.size)[: batches.most]
        self.steps = len(self._starts) if next(model.parameters(), None) is not None else 0

    def losses(self, epoch: int, first: int = 0) -> Iterator[Tensor]:
        for index in range(first, self.steps):
            self._graph.step = (epoch - 1) * self.steps + index
            yield self._loss(epoch, self._starts[index])

    def _loss(self, epoch: int, start: int) -> Tensor:
        graph, batches = self._graph, self._batches
        places = np.arange(start, min(start + batches.size, len(batches.edges)))
        order = sampling.shuffled(
            places, len(batches.edges), random_key(batches.seed, epoch, "edges")
        )
        edges, mine = batches.edges[order], graph.comm.share(len(places))
        if batches.hide:
            graph = graph.with_edges(
                self._partition.adjacency.without(self._partition.position[edges])
            )
        key = random_key(batches.seed, epoch, "negatives")
        ends = np.concatenate([edges[mine], sampling.negatives(places[mine], self._partition, key)])
        ids = np.concatenate([2 * places[mine], 2 * places[mine] + 1])
        positive, negative = self.model(graph)(Pairs(graph, ends, ids)).view(2, len(ends) // 2)
        return (softplus(-positive).sum() + softplus(negative).sum()) / len(places)

    def evaluate(self) -> dict[str, float]:
        scores = {}
        for part, positives, negatives in self._scored_parts():
            if not self._graph.comm.is_main:
                continue
            sound = np.isfinite(positives).all() and np.isfinite(negatives).all()
            for metric in self._split.metrics:
                name = part if metric == self.metric else f"{part}_{metric}"
                scores[name] = rank_metric(metric, positives, negatives) if sound else np.nan
        return self._graph.comm.broadcast_object(scores)

    def predictions(self) -> dict[str, Any]:
        scores = [score for _, *both in self._scored_parts() for score in both]
        if not self._graph.comm.is_main:
            return {}
        ends = [pairs[part] for part in _PARTS for pairs in (self._positives, self._negatives)]
        counts = [len(pairs) for pairs in ends]
        return {
            "source": np.concatenate([pairs[:, 0] for pairs in ends], dtype=np.int64),
            "target": np.concatenate([pairs[:, 1] for pairs in ends], dtype=np.int64),
            "split": (np.repeat(np.array([0, 0, 1, 1], np.int8), counts), _PARTS),
            "label": np.repeat(np.array([1, 0, 1, 0], np.int8), counts),
            "score": np.concatenate(scores),
        }

    def _scored_parts(self) -> Iterator[tuple[str, Array, Array]]:
        """Each part with the scores of its positives and negatives, which only the leader gets."""
        graph, scorer = self._graph, self.model(self._graph)
        for part in _PARTS:
            if part == "test" and self._test_graph:
                graph, scorer = self._test_graph, self.model(self._test_graph)
            positives, negatives = self._positives[part], self._negatives[part]
            yield part, score_pairs(graph, scorer, positives), score_pairs(graph, scorer, negatives)


def score_pairs(graph: Graph, scorer: Scorer, ends: Array) -> Array:
    scores = []
    for start in range(0, len(ends), _PAIRS_AT_ONCE):
        chunk = ends[start : start + _PAIRS_AT_ONCE]
        mine = chunk[graph.comm.share(len(chunk))]
        scores.append(graph.comm.gather(scorer(Pairs(graph, mine, np.arange(len(mine))))).clone())
    return torch.cat(scores).cpu().numpy()
