"""The filter that G-NAMRFF starts from, chosen by a linear probe on a few training nodes.

Gradient descent cannot make this choice. With few labels, the curves fit the training nodes under
any filter, so the loss does not tell whether neighbours help or mislead.
"""

import math
from collections.abc import Iterator

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import cosine_similarity, one_hot

from distgnn.graph.view import Graph
from distgnn.kernels.adjacency import Array

_MOST_NODES, _MOST_VALUES, _FEWEST_NODES = 512, 1 << 22, 8
# What a filter must gain over those before it, times √nodes: about one standard error.
_MARGIN = 0.5
_LARGEST_MEAN_SQUARE = 4


def first_filter(
    graph: Graph, order: int, labels: Array, training: Array, growth: float = 0
) -> Tensor:
    """Choose the coefficients of hops 0 to `order`. All workers call this together.

    `labels` covers the whole graph, and only its rows `training` are read. In the preferred
    filter, an average, hop h weighs 1 + growth h².
    """
    count = min(len(training), _MOST_NODES, max(_FEWEST_NODES, _MOST_VALUES // graph.hops.width))
    ids = np.sort(np.random.default_rng(0).choice(training, count, replace=False))
    weights = 1.0 + growth * torch.arange(order + 1)[None] ** 2
    bases = torch.cat([weights / weights.sum(), torch.eye(order + 1)[:3]])
    parts = graph.comm.all_gather_object(_own_signals(graph, ids, bases))
    chosen = None
    if graph.comm.is_main:  # alone, since other hosts may round differently
        places, signals = zip(*parts, strict=True)
        joined = torch.from_numpy(np.concatenate(signals, axis=1))
        rows = np.concatenate(places).argsort()
        chosen = (_best(joined[:, rows], _targets(labels[ids])) @ bases.double()).tolist()
    return torch.tensor(graph.comm.broadcast_object(chosen), dtype=torch.float64)


def _own_signals(graph: Graph, ids: Array, bases: Tensor) -> tuple[Array, Array]:
    """Filter the features of this worker's nodes among `ids`, with each of the `bases`."""
    own = ids[np.isin(ids, graph.host_ids)]
    hop = torch.empty(len(own), graph.hops.width)
    signals = hop.new_zeros(len(bases), *hop.shape)
    for power, coefficients in enumerate(bases.T):
        graph.hops.read("symmetric", power, own, hop)
        for signal, coefficient in zip(signals, coefficients, strict=True):
            signal += coefficient * hop
    return own, signals.numpy()


def _candidates(count: int) -> Iterator[Tensor]:
    """Mixtures of the mean of the hops and of hops 0, 1 and 2, in the order of preference."""
    mixtures: list[list[float]] = [
        [1, 0, 0, 0],  # a neighbourhood's average
        [0, 1, 0, 0],  # the node alone
        [0.5, 0.5, 0, 0],
        [0, 0, 1, 0],  # the nearest neighbours
        [0, -0.3, 1, 0],  # and without most of the self-loop
        [0, 1, -0.5, 0],  # the node against its neighbours
        [0, 1, -1, 0],
        [0, 0, 0, 1],  # the neighbours' neighbours
        [0, 0, -1, 1],
    ]
    return (
        torch.tensor(row[:count], dtype=torch.float64) for row in mixtures if not any(row[count:])
    )


def _best(signals: Tensor, targets: Tensor) -> Tensor:
    best, *others = _candidates(len(signals))

    def filtered(mixture: Tensor) -> Tensor:
        return torch.tensordot(mixture, signals.double(), 1)

    if len(targets) >= _FEWEST_NODES:
        best_score, margin = (
            _probe_score(filtered(best), targets),
            _MARGIN / math.sqrt(len(targets)),
        )
        for mixture in others:
            if (score := _probe_score(filtered(mixture), targets)) > best_score + margin:
                best, best_score = mixture, score
    return best * _scale(filtered(best))


def _targets(labels: Array) -> Tensor:
    """Centred columns: one for each class, or for each value. A missing value takes the mean."""
    if labels.ndim == 1:
        values = one_hot(torch.from_numpy(np.unique(labels, return_inverse=True)[1])).double()
    else:
        values = torch.from_numpy(labels).double()
    return (values - values.nanmean(0)).nan_to_num()


def _probe_score(x: Tensor, targets: Tensor) -> float:
    """Correlate ridge regression's leave-one-out predictions with the targets."""
    x = x - x.mean(0)
    gram = x @ x.T
    if not 0 < (size := float(gram.diagonal().mean())) < math.inf:
        return 0.0
    # Taking 1/n off every entry gives the regression an intercept without a penalty.
    residual = torch.linalg.inv(gram / size + torch.eye(len(x))) - 1 / len(x)
    left_out = targets - residual @ targets / residual.diagonal()[:, None]
    # Below 0 there is only noise, or the intercept's pull away from the node that is left out.
    return max(0.0, float(cosine_similarity(left_out.flatten(), targets.flatten(), dim=0)))


def _scale(x: Tensor) -> float:
    """Find the factor that lifts rows shorter than 1 to length 1, or shrinks very large values."""
    length = float(x.square().sum(1).mean())
    if not 0 < length < math.inf:
        return 1.0
    return math.sqrt(min(max(length, 1), _LARGEST_MEAN_SQUARE * x.shape[1]) / length)
