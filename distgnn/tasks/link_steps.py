"""A training step of link prediction: its batch of edges and negatives, and its loss."""

from typing import TYPE_CHECKING, NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import softplus

from distgnn.cache.entry import Entry
from distgnn.graph.pairs import PairLoader, Pairs
from distgnn.graph.view import Graph
from distgnn.kernels.adjacency import Array
from distgnn.kernels.random import random_key
from distgnn.models.links.model import PairModel
from distgnn.tasks import sampling
from distgnn.tasks.own_loss import Loss

if TYPE_CHECKING:
    from distgnn.config.job import TrainConfig


class EdgeBatch(NamedTuple):
    """A worker's share of a step."""

    graph: Graph
    """What the model may see during the step."""
    pairs: Pairs
    """Its edges, and then each set of as many negatives."""
    negatives: int
    edges: int
    """The number of edges on all workers."""


class EdgeBatches:
    """The training edges in a new order for each epoch, whatever the number of workers."""

    def __init__(
        self, loader: PairLoader, edges: Array, cached: Entry | None, train: "TrainConfig", run: int
    ) -> None:
        assert train.batch_size
        self._loader, self._edges, self._train, self._seed = loader, edges, train, train.seed + run
        self._features = cached["pairs"] if cached else None
        self._starts = range(0, len(edges), train.batch_size)[: train.steps]

    def __len__(self) -> int:
        return len(self._starts)

    def draw(self, epoch: int, index: int) -> EdgeBatch:
        graph, count, start = self._loader.graph, len(self._edges), self._starts[index]
        partition, each = graph.partition, self._train.negatives
        assert partition is not None
        places = np.arange(start, min(start + self._starts.step, count))
        order = sampling.shuffled(places, count, random_key(self._seed, epoch, "edges"))
        edges, mine = self._edges[order], graph.comm.share(len(places))
        if self._train.hide_edges:
            graph = graph.with_edges(partition.adjacency.without(partition.position[edges]))
        kept, name = None, (self._seed, epoch)
        if self._train.link_loss == "ranking" and graph.sides.bipartite:
            kept = edges[mine, 0]
        elif self._train.link_loss == "ranking":
            kept = sampling.either_end(edges[mine], places[mine], random_key(*name, "ends"))
        negatives = sampling.negative_sets(places[mine], partition, graph.sides, kept, each, *name)
        ids = ((1 + each) * places[mine] + np.arange(1 + each)[:, None]).ravel()
        cached = None if self._features is None else self._features[order[mine]]
        pairs = self._loader(np.concatenate([edges[mine], *negatives]), ids, cached, graph)
        return EdgeBatch(graph, pairs, each, len(places))


def ranking_loss(model: PairModel, batch: EdgeBatch) -> Tensor:
    """Return this worker's share of the edges' mean −log softmax among their own negatives.

    With one negative, that is the loss of Bayesian personalised ranking (BPR).
    """
    scores = model(batch.graph)(batch.pairs)
    scores = scores.view(1 + batch.negatives, len(scores) // (1 + batch.negatives))
    return (scores.logsumexp(0) - scores[0]).sum() / batch.edges


def logistic_loss(model: PairModel, batch: EdgeBatch) -> Tensor:
    """Return this worker's share of the edges' mean loss plus the negatives' mean loss."""
    scores = model(batch.graph)(batch.pairs)
    edges = len(scores) // (1 + batch.negatives)
    positive, negative = scores.split([edges, len(scores) - edges])
    return (softplus(-positive).sum() + softplus(negative).sum() / batch.negatives) / batch.edges


def users_loss(loss: Loss, model: PairModel, batch: EdgeBatch) -> Tensor:
    """Do as `logistic_loss` does, with the user's loss of each pair."""
    scores = model(batch.graph)(batch.pairs)
    edges, labels = len(scores) // (1 + batch.negatives), torch.zeros_like(scores)
    labels[:edges] = 1
    positive, negative = loss(scores, labels).split([edges, len(scores) - edges])
    return (positive.sum() + negative.sum() / batch.negatives) / batch.edges
