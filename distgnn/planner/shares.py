"""Counting what each worker would own, in the job's graph or in one like it of another size."""

from dataclasses import dataclass
from functools import lru_cache
from itertools import pairwise

import numpy as np

from distgnn.config.job import Job
from distgnn.data.dataset import TEST, TRAIN, VALID
from distgnn.errors import JobError, require
from distgnn.kernels.adjacency import Array
from distgnn.prepare.split import run_split
from distgnn.prepare.stages import Prepared
from distgnn.training.shard import read_partition

_MOST_NODES = 2**31 - 1  # neighbour lists hold 32-bit ids


@dataclass(frozen=True)
class Size:
    nodes: int
    edges: int
    features: int
    classes: int
    """0 for a link task."""
    training: int
    """Nodes or, for a link task, pairs."""
    scored: int
    """The same, for validation and test together."""

    def scaled(
        self,
        nodes: int | None = None,
        edges: int | None = None,
        features: int | None = None,
        classes: int | None = None,
        training: int | None = None,
    ) -> "Size":
        """What is not given keeps its proportion: edges to nodes, and the split to either."""
        if not self.classes and (classes or training):
            raise JobError("--classes and --train-nodes are for node tasks. Leave them out.")
        nodes = nodes or self.nodes
        require(nodes <= _MOST_NODES, "--nodes", nodes, f"at most {_MOST_NODES:,}")
        pairs = nodes * (nodes - 1) // 2
        if edges and not self.edges:
            raise JobError("The job's graph has no edges to scale. Leave --edges out.")
        edges = edges or min(pairs, round(self.edges * nodes / self.nodes))
        require(edges <= pairs, "--edges", edges, f"at most {pairs:,} for {nodes:,} nodes")
        growth = nodes / self.nodes if self.classes else edges / self.edges
        training = training or max(1, round(self.training * growth))
        scored = round(self.scored * training / self.training)
        if self.classes:
            require(training <= nodes, "--train-nodes", training, f"at most the {nodes:,} nodes")
            scored = min(scored, nodes - training)
        features, classes = features or self.features, classes or self.classes
        return Size(nodes, edges, features, classes, training, scored)


@dataclass(frozen=True)
class Rows:
    """Some of one worker's nodes."""

    count: int
    edges: int
    """The sum of their degrees."""
    cut: int
    """How many of those edges lead to another worker."""
    halo: Array
    """How many distinct neighbours they have on each other worker, by rank."""


@dataclass(frozen=True)
class Share:
    rank: int
    workers: int
    largest: int
    """The most nodes that any of the workers owns."""
    whole: Rows
    training: Rows
    """The rows that the last layer computes while training: for links, all of them."""
    scored: Rows


class Census:
    def __init__(self, job: Job, prepared: Prepared) -> None:
        graph, links = prepared.graph, prepared.links
        self._partition = read_partition(prepared.partition) if prepared.partition else None
        self._split = None
        if links:
            held_out = ("valid", "valid_negatives", "test", "test_negatives")
            classes, training = 0, len(links["pairs"])
            scored = sum(len(links[name]) for name in held_out)
        else:
            self._split = run_split(graph, job.data, 0)
            self._groups = np.bincount(self._split, minlength=TEST + 1)
            classes, training = len(graph.info["classes"]), int(self._groups[TRAIN])
            scored = int(self._groups[VALID] + self._groups[TEST])
        nodes, edges = graph.info["nodes"], (links or graph).info["edges"]
        self.size = Size(nodes, edges, graph.info["features"], classes, training, scored)
        self.blocks = len(self._partition.blocks) - 1 if self._partition else None
        """No more workers than this can each own something."""
        if self._partition:
            self._bounds = lru_cache(1)(self._partition.bounds)

    def share(self, rank: int, workers: int, size: Size) -> Share:
        """Exact at the graph's own size."""
        if self._partition:
            owned = np.diff(self._bounds(workers))
            counted = self._count(rank, workers)
        else:
            parts = self._groups // workers + (np.arange(workers)[:, None] < self._groups % workers)
            owned, mine = parts.sum(1), parts[rank]
            counts = (mine.sum(), mine[TRAIN], mine[VALID] + mine[TEST])
            counted = [Rows(int(count), 0, 0, np.zeros_like(owned)) for count in counts]
        was = self.size
        growth = size.nodes / was.nodes
        density = size.edges / was.edges / growth if was.edges else 1
        factors = [growth, size.training / was.training, size.scored / was.scored]
        whole, training, scored = (
            _scaled(rows, factor if size.classes else growth, growth, density, owned)
            for rows, factor in zip(counted, factors, strict=True)
        )
        if training.count > whole.count:
            training = whole
        return Share(rank, workers, round(owned.max() * growth), whole, training, scored)

    def _count(self, rank: int, workers: int) -> list[Rows]:
        assert self._partition is not None
        bounds = self._bounds(workers)
        low, high = bounds[rank], bounds[rank + 1]
        whole = self._rows(np.ones(high - low, bool), rank, bounds)
        if self._split is None:
            return [whole] * 3
        split = self._split[self._partition.order[low:high]]
        parts = (split == TRAIN, (split == VALID) | (split == TEST))
        return [whole, *(self._rows(chosen, rank, bounds) for chosen in parts)]

    def _rows(self, chosen: Array, rank: int, bounds: list[int]) -> Rows:
        assert self._partition is not None
        graph, blocks = self._partition.adjacency, self._partition.blocks
        low, high = bounds[rank], bounds[rank + 1]
        reached, edges, cut = np.zeros(graph.nodes, bool), 0, 0
        # A block at a time, so that counting needs no array as long as the edges.
        for start, end in pairwise(blocks[(low <= blocks) & (blocks <= high)]):
            starts = graph.indptr[start : end + 1]
            kept = np.repeat(chosen[start - low : end - low], np.diff(starts))
            neighbours = graph.indices[starts[0] : starts[-1]][kept]
            foreign = neighbours[(neighbours < low) | (neighbours >= high)]
            reached[foreign] = True
            edges, cut = edges + len(neighbours), cut + len(foreign)
        halo = np.diff(np.searchsorted(np.flatnonzero(reached), bounds))
        return Rows(int(chosen.sum()), edges, cut, halo)


def _scaled(rows: Rows, factor: float, growth: float, density: float, owned: Array) -> Rows:
    """`factor` times the rows, where there are `growth` times the nodes, `density` times as linked.

    The same share of the edges is cut. If each of a peer's nodes gets k times as many of them, it
    stays out of the halo with its former chance to the power of k.
    """
    missed = (1 - rows.halo / np.maximum(owned, 1)) ** (factor * density / growth)
    halo = np.rint(owned * growth * (1 - missed)).astype(np.int64)
    edges, cut = (round(count * factor * density) for count in (rows.edges, rows.cut))
    return Rows(round(rows.count * factor), edges, cut, halo)
