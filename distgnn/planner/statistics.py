"""Partition statistics: what each worker would own, in the job's graph or in a scaled one."""

import math
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from itertools import pairwise

import numpy as np

from distgnn.cache.matrices import is_sparse
from distgnn.config.job import Job
from distgnn.data.dataset import TEST, TRAIN, VALID
from distgnn.errors import JobError, require
from distgnn.graph.cached import read_partition
from distgnn.kernels.adjacency import Array
from distgnn.prepare.miniature import HELD_OUT, Counts
from distgnn.prepare.split import run_split
from distgnn.prepare.stages import Prepared

_MOST_NODES = 2**31 - 1  # neighbour lists hold 32-bit ids
_MAPPED_BYTES_PER_NODE = 32  # labels, split, degrees and numbering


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
class Shard:
    counts: Counts
    halos: Array
    """How many halo rows each worker gives it: for all its nodes, and for its training nodes."""


def mean_counts(shards: Iterable[Shard]) -> Counts:
    return Counts(*map(round, np.mean([shard.counts for shard in shards], 0)))


class PartitionStatistics:
    """Exact at the graph's own size. At another, the same share of the edges is cut."""

    def __init__(self, job: Job, prepared: Prepared, **sizes: int | None) -> None:
        graph, links = prepared.graph, prepared.links
        self._partition = read_partition(prepared.partition) if prepared.partition else None
        self._split, self._batch = None, job.train.batch_size or 0
        if links:
            classes, training = 0, len(links["pairs"])
            scored = sum(len(links[name]) for name in HELD_OUT)
        else:
            self._split = run_split(graph, job.data, 0)
            owned = prepared.labelled["rows"] if prepared.labelled else slice(None)
            self._groups = np.bincount(self._split[owned], minlength=TEST + 1)
            classes, training = len(graph.info["classes"]), int(self._groups[TRAIN])
            scored = int(self._groups[VALID] + self._groups[TEST])
        nodes, edges = graph.info["nodes"], (links or graph).info["edges"]
        self.real = Size(nodes, edges, graph.info["features"], classes, training, scored)
        self.size = self.real.scaled(**sizes)
        self.mapped_bytes = _MAPPED_BYTES_PER_NODE * self.size.nodes
        """Of the cache files that stay mapped in every worker."""
        if links:  # any pair may be in any worker's batch
            self.mapped_bytes += 8 * (self.size.edges + self.size.training + self.size.scored)
        if features := prepared.pair_features:
            pairs = self.size.training + self.size.scored
            self.mapped_bytes += features["pairs"][:1].nbytes * pairs
        self.batched_bytes = 0
        """Of the training nodes' hops, from which the workers pick batches of rows."""
        if self._batch and not links:
            width = self.size.features + self.size.classes * bool(job.model.label_hops)
            hops = prepared.hops.get("symmetric", ())
            sparse = [is_sparse(graph, "features"), *(is_sparse(hop, "hop") for hop in hops)]
            row = width * (len(sparse) if job.model.label_hops else sparse.count(False))
            self.batched_bytes = self.size.training * row * job.train.torch_dtype.itemsize
        self.blocks = len(self._partition.blocks) - 1 if self._partition else None
        """No more workers than this can each own something."""

    def shards(self, workers: int) -> Iterator[Shard]:
        """Yield each worker's statistics, which are counted only when they are asked for."""
        real, size = self.real, self.size
        growth, edges_growth = size.nodes / real.nodes, size.edges / max(1, real.edges)
        more_training = size.training / real.training
        bounds = self._partition.bounds(workers) if self._partition else []
        owned = np.diff(bounds) if bounds else np.zeros(workers)
        for rank in range(workers):
            groups, edges, halos = self._count(rank, workers, bounds)
            training = groups[TRAIN] * more_training
            scored = (groups[VALID] + groups[TEST]) * size.scored / real.scored
            # If each of a peer's nodes gets k times as many edges from these rows, it stays out of
            # the halo with its former chance to the power of k.
            k = edges_growth / growth * np.array([[1], [more_training / growth]])
            halos = np.rint(owned * growth * (1 - (1 - halos / owned.clip(1)) ** k)).astype(int)
            nodes = groups.sum() * growth
            if self._split is None:
                halos[1] = halos[0]
                training, scored = min(self._batch, size.training) / workers, size.scored / workers
            elif training > nodes:
                training, halos[1] = nodes, halos[0]
            if self._split is not None and self._batch:
                training /= math.ceil(size.training / self._batch)
            counts = nodes, edges * edges_growth, halos[0].sum(), training, scored, size.nodes
            yield Shard(Counts(*map(round, counts)), halos)

    def _count(self, rank: int, workers: int, bounds: list[int]) -> tuple[Array, int, Array]:
        """Return a worker's nodes in each part of the split, its edges and its halos."""
        if self._partition is None:
            groups = self._groups // workers + (rank < self._groups % workers)
            return groups, 0, np.zeros((2, workers))
        graph, blocks = self._partition.adjacency, self._partition.blocks
        low, high = bounds[rank : rank + 2]
        ids = self._partition.order[low:high]
        split = np.zeros(len(ids), np.int8) if self._split is None else self._split[ids]
        reached = np.zeros((2, graph.nodes), bool)
        # A block at a time, so that counting needs no array as long as the edges.
        for start, end in pairwise(blocks[(low <= blocks) & (blocks <= high)]):
            starts = graph.indptr[start : end + 1]
            neighbours = graph.indices[starts[0] : starts[-1]]
            of_training = np.repeat(split[start - low : end - low] == TRAIN, np.diff(starts))
            reached[0, neighbours] = reached[1, neighbours[of_training]] = True
        reached[:, low:high] = False
        halos = np.diff([np.searchsorted(np.flatnonzero(row), bounds) for row in reached])
        edges = int(graph.indptr[high] - graph.indptr[low])
        return np.bincount(split, minlength=TEST + 1), edges, halos
