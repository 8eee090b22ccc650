"""CLUSTER, PATTERN and TSP, made by the recipes of Benchmarking GNNs (Dwivedi et al.).

Each part has a random stream of its own, so a smaller set is the start of each part of the whole.
RandomState's streams are frozen, so every numpy version generates the same graphs.
"""

from collections.abc import Iterator
from functools import partial
from itertools import islice
from typing import Any, NamedTuple

import numpy as np
from numpy.random import RandomState
from numpy.typing import NDArray

from distgnn.data.collection import (
    consecutive_split,
    from_fields,
    part_sizes,
    starts_of,
)
from distgnn.data.dataset import Collection, Dataset
from distgnn.data.fields import Field
from distgnn.data.formats.base import Request, Source
from distgnn.data.formats.benchmarking_gnns import LEVELS
from distgnn.data.formats.vocabularies import numbered
from distgnn.data.labels import Labels

# Part of the cache key, since there is no file to hash. Raise it whenever the graphs change.
VERSION = 1
PARTS = {
    "cluster": (10_000, 1000, 1000),
    "pattern": (10_000, 2000, 2000),
    "tsp": (10_000, 1000, 1000),
}
_COMMUNITY, _PATTERNS = (5, 35), 100
_CITIES, _NEIGHBOURS = (50, 501), 25
# Cities lie on a grid, whose points float32 holds exactly.
GRID = 1 << 24
_CANDIDATES, _KICKS_PER_CITY = 7, 2


class _Graph(NamedTuple):
    x: NDArray[Any]
    edges: NDArray[Any]
    labels: NDArray[Any]
    lengths: NDArray[Any] | None = None


def source(name: str, request: Request) -> Source:
    format, read = f"generated-{name}-{VERSION}", partial(_generate, name, request)
    level, keys = LEVELS[name.upper()], ("label_kind",)
    return Source(name, format, (), level, read, collection=True, keys=keys)


def _generate(name: str, request: Request) -> Dataset:
    counts = part_sizes(PARTS[name], request.config.max_graphs)
    parts = (islice(_RECIPES[name](RandomState(seed)), count) for seed, count in enumerate(counts))
    graphs = [graph for part in parts for graph in part]
    starts = starts_of([len(graph.x) for graph in graphs])
    for graph, start in zip(graphs, starts, strict=False):
        np.add(graph.edges, int(start), out=graph.edges)
    x, edges, labels = (np.concatenate([graph[i] for graph in graphs]) for i in range(3))
    classes, is_tsp = list(range(6 if name == "cluster" else 2)), name == "tsp"
    # The fields are named as in the published files, so that a model of one set reads the other.
    nodes = Field("x", "x", "category", x, numbered(7 if name == "cluster" else 3))
    edge_fields = []
    if is_tsp:
        lengths = np.concatenate([graph[3] for graph in graphs])[:, None]
        nodes = Field("pos", "pos", "vector", x)
        edge_fields = [Field("edge_attr", "length", "vector", lengths)]
    metric = "f1" if is_tsp else "balanced_accuracy"
    collection = Collection(starts, LEVELS[name.upper()], metric=metric, directed=is_tsp)
    target = Labels("multiclass" if name == "cluster" else "binary", labels, list(classes))
    notes = [f"These {len(graphs):,} graphs are generated, and are not the published ones."]
    splits = consecutive_split(counts)
    return from_fields(
        name, request, collection, edges, [nodes], edge_fields, target, splits, notes
    )


def _clusters(random: RandomState) -> Iterator[_Graph]:
    while True:
        community = _communities(random, 6)
        linked = _block_model(random, community, 0.55, 0.25)
        x = np.zeros(len(community), np.int32)
        # The order is random, so a community's first node is a random one.
        x[np.unique(community, return_index=True)[1]] = np.arange(1, 7)
        yield _Graph(x, _pairs(linked), community.astype(np.int32))


def _patterns(random: RandomState) -> Iterator[_Graph]:
    shared = RandomState(len(PARTS["pattern"]))  # all parts have the same patterns
    patterns = []
    for size in shared.randint(*_COMMUNITY, _PATTERNS):
        upper = np.triu(shared.random_sample((size, size)) < 0.5, 1)
        patterns.append((shared.randint(0, 3, size), upper | upper.T))
    while True:
        for values, shape in patterns:
            community = _communities(random, 5, len(values))
            inside = np.flatnonzero(community < 0)
            linked = _block_model(random, community, 0.5, 0.35)
            linked[inside] = random.random_sample((len(inside), len(community))) < 0.5
            linked[:, inside] = linked[inside].T
            x, inside = random.randint(0, 3, len(community)), random.permutation(inside)
            x[inside], linked[np.ix_(inside, inside)] = values, shape
            yield _Graph(x.astype(np.int32), _pairs(linked), (community < 0).astype(np.int32))


def _communities(random: RandomState, count: int, outsiders: int = 0) -> NDArray[Any]:
    """Each node's community in random order, with -1 for an outsider."""
    sizes = [outsiders, *random.randint(*_COMMUNITY, count)]
    return random.permutation(np.repeat(np.arange(-1, count), sizes))


def _block_model(
    random: RandomState, community: NDArray[Any], within: float, across: float
) -> NDArray[Any]:
    chances = np.where(community[:, None] == community, within, across)
    return random.random_sample(chances.shape) < chances


def _pairs(linked: NDArray[Any]) -> NDArray[Any]:
    return np.argwhere(np.triu(linked, 1)).astype(np.int32)


def _tours(random: RandomState) -> Iterator[_Graph]:
    while True:
        points = random.randint(0, GRID, (random.randint(*_CITIES), 2))
        distances, near, tour = solve(points, random)
        sources, targets = np.repeat(np.arange(len(points)), _NEIGHBOURS), near.ravel()
        after = np.empty_like(tour)
        after[tour] = np.roll(tour, -1)
        yield _Graph(
            (points / GRID).astype(np.float32),
            np.column_stack([sources, targets]).astype(np.int32),
            ((after[sources] == targets) | (after[targets] == sources)).astype(np.int32),
            (distances[sources, targets] / GRID).astype(np.float32),
        )


def solve(points: NDArray[Any], random: RandomState) -> tuple[NDArray[Any], ...]:
    """Solve a TSP. Returns the distance matrix, each point's nearest neighbours, and the tour."""
    from scipy.spatial import KDTree
    from scipy.spatial.distance import cdist

    from distgnn.kernels.cpu.tours import short_tour

    distances = cdist(points, points).astype(np.int32)
    near = KDTree(points).query(points, _NEIGHBOURS + 1)[1][:, 1:]
    draws = random.randint(0, 1 << 30, (_KICKS_PER_CITY * len(points), 4))
    return (
        distances,
        near,
        short_tour(distances, np.ascontiguousarray(near[:, :_CANDIDATES]), draws),
    )


_RECIPES = {"cluster": _clusters, "pattern": _patterns, "tsp": _tours}
