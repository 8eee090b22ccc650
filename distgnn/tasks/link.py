"""Link prediction. Each step runs the whole graph, and the workers share out its pairs."""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import softplus

from distgnn.cache.entry import Entry
from distgnn.data.dataset import LinkSplit
from distgnn.distributed.communicator import Communicator
from distgnn.errors import JobError
from distgnn.graph.cached import open_view
from distgnn.graph.pairs import Pairs
from distgnn.graph.view import Graph
from distgnn.kernels.adjacency import Adjacency, Array
from distgnn.kernels.chunks import row_limit
from distgnn.kernels.random import random_key
from distgnn.models.base import DataInfo
from distgnn.models.links.model import PairModel, Scorer
from distgnn.prepare.formats import read_adjacency, read_links
from distgnn.prepare.stages import Needs, Prepared
from distgnn.progress import Progress
from distgnn.tasks import sampling
from distgnn.tasks.base import Columns, PredictRequest, Task, gather_by_id, seeded_model
from distgnn.tasks.ranking import check_metric, rank_metric
from distgnn.tasks.top_links import top_links

if TYPE_CHECKING:
    from distgnn.config.job import Job

_DEFAULT_BATCH = 65_536
_ROWS_IN_A_PIECE = 1 << 20
_REFUSED = {
    "folds": "data.folds divides nodes or graphs. For links, set data.split instead.",
    "directed": "data.directed is true, but links are predicted without a direction. Leave it out, "
    "or set data.label to predict nodes.",
    "degrees": "data.degrees would count the held-out links, and so give them away. Leave it out, "
    "and use model.embedding.",
}
_PAIRS_AT_ONCE = 1 << 16
_PARTS = ("valid", "test")


class LinkTask(Task):
    ranks_pairs = True
    model: PairModel

    @classmethod
    def resolve(cls, job: "Job", data: DataInfo, progress: Progress) -> "Job":
        for key, message in _REFUSED.items():
            if getattr(job.data, key):
                raise JobError(message)
        if data.link_set and isinstance(job.data.split, tuple):
            progress.note(
                f"data.split divides the training edges of {data.name} anew; its own split and "
                "metric are unused."
            )
        job = job.ignoring(["model.correct_and_smooth"], "the nodes of one graph", progress)
        hide = job.model.hides_edges if job.train.hide_edges is None else job.train.hide_edges
        size = job.train.batch_size or _DEFAULT_BATCH
        return job.with_values("train", batch_size=size, hide_edges=hide)

    @classmethod
    def needs(cls, job: "Job") -> Needs:
        return Needs(True, job.model.hops, job.train.stored_dtype, job.data)

    @classmethod
    def resolve_split(cls, job: "Job", prepared: Prepared, progress: Progress) -> "Job":
        assert prepared.links
        split, edges = _read_split(job, prepared.links), prepared.links.info["edges"]
        for metric in split.metrics:
            check_metric(metric, min(len(split.valid_negatives), len(split.test_negatives)))
        if not job.train.hide_edges or (job.train.batch_size or 0) <= edges / 2:
            return job
        # A batch that hides most of the training edges leaves the model nothing to learn from.
        size = max(1, edges // 4)
        progress.note(
            f"Lowering train.batch_size to {size:,}: each batch hides its edges, of {edges:,}."
        )
        return job.with_values("train", batch_size=size)

    @classmethod
    def check_request(cls, request: PredictRequest, data: DataInfo, new: bool) -> None:
        request.allow_only(("vectors", "pairs", "top", "near", "all_edges"), "a link model")
        asked = sum(map(bool, (request.pairs, request.top, request.vectors)))
        if asked > 1 or (not asked and (new or request.all_edges)):
            raise JobError("For this link model, give one of --pairs FILE, --top K and --vectors.")

    def __init__(
        self, job: "Job", prepared: Prepared, comm: Communicator, run: int, new: bool
    ) -> None:
        links, train = prepared.links, job.train
        assert links and train.batch_size
        self.graph = graph = open_view(prepared, comm, train.torch_dtype, None)
        self.model = seeded_model(job, run, comm, lambda: job.model.link_model(graph))
        self._entry, self._test_graph = prepared.graph, graph
        if prepared.valid_edges:
            self._test_graph = self.graph.with_edges(read_adjacency(prepared.valid_edges))
        if "metrics" not in links.info:  # a graph that is not split, which serves only `predict`
            return
        self._edges, self._split = links["pairs"], _read_split(job, links)
        self._size, self._hide, self._seed = train.batch_size, train.hide_edges, train.seed + run
        self._starts = range(0, len(self._edges), self._size)[: train.steps]
        self.steps = len(self._starts) if list(self.model.parameters()) else 0
        self.metric = self._split.metrics[0]

    def losses(self, epoch: int, first: int = 0) -> Iterator[Tensor]:
        for index in range(first, self.steps):
            self.graph.step = (epoch - 1) * self.steps + index
            yield self._loss(epoch, self._starts[index])

    def _loss(self, epoch: int, start: int) -> Tensor:
        graph, partition, count = self.graph, self.graph.partition, len(self._edges)
        assert partition is not None
        places = np.arange(start, min(start + self._size, count))
        order = sampling.shuffled(places, count, random_key(self._seed, epoch, "edges"))
        edges, mine = self._edges[order], graph.comm.share(len(places))
        if self._hide:
            graph = self.graph.with_edges(partition.adjacency.without(partition.position[edges]))
        key = random_key(self._seed, epoch, "negatives")
        ends = np.concatenate([edges[mine], sampling.negatives(places[mine], partition, key)])
        ids = np.concatenate([2 * places[mine], 2 * places[mine] + 1])
        positive, negative = self.model(graph)(Pairs(graph, ends, ids)).view(2, len(ends) // 2)
        return (softplus(-positive).sum() + softplus(negative).sum()) / len(places)

    def evaluate(self) -> dict[str, float]:
        scores = {}
        for part, positives, negatives in self._scored_parts():
            if not self.graph.comm.is_main:
                continue
            sound = np.isfinite(positives).all() and np.isfinite(negatives).all()
            for metric in self._split.metrics:
                name = part if metric == self.metric else f"{part}_{metric}"
                scores[name] = rank_metric(metric, positives, negatives) if sound else np.nan
        return self.graph.comm.broadcast_object(scores)

    def predictions(self) -> Columns:
        scores = [score for _, *both in self._scored_parts() for score in both]
        if not self.graph.comm.is_main:
            return {}
        ends = [pairs for part in _PARTS for pairs in self._held_out(part)]
        counts = [len(pairs) for pairs in ends]
        return {
            "source": np.concatenate([pairs[:, 0] for pairs in ends], dtype=np.int64),
            "target": np.concatenate([pairs[:, 1] for pairs in ends], dtype=np.int64),
            "split": (np.repeat(np.array([0, 0, 1, 1], np.int8), counts), _PARTS),
            "label": np.repeat(np.array([1, 0, 1, 0], np.int8), counts),
            "score": np.concatenate(scores),
        }

    def predict(
        self, request: PredictRequest, entry: Entry, progress: Progress
    ) -> Iterator[Columns]:
        graph, model = self._test_graph, self.model  # the edges with which the run was tested
        finite = partial(self.finite, graph)
        if request.cached_pairs:
            scorer, pairs = model(graph), request.cached_pairs["pairs"]
            for start in range(0, len(pairs), _ROWS_IN_A_PIECE):
                ends = pairs[start : start + _ROWS_IN_A_PIECE].astype(np.int64)
                scores = _score_pairs(graph, lambda some: finite(scorer(some)), ends)
                yield {"source": ends[:, 0], "target": ends[:, 1], "score": scores}
        elif request.top:
            near = request.near or model.needs_common_neighbour
            known = _known_links(entry)
            yield from top_links(graph, model, known, request.top, near, finite, progress)
        elif request.vectors:
            z = finite(model.node_vectors(graph))
            for ids, (vectors,) in gather_by_id(graph, z.shape[1], lambda rows: [z[rows]]):
                yield {"id": ids, "vector": vectors}
        else:
            yield self.predictions()

    def views(self, numbers: Array) -> Iterator[tuple[Graph, Array]]:
        yield self._test_graph, numbers

    def _held_out(self, part: str) -> tuple[Array, Array]:
        return getattr(self._split, part), getattr(self._split, f"{part}_negatives")

    def _scored_parts(self) -> Iterator[tuple[str, Array, Array]]:
        """Yield each part with the scores of its positives and negatives, on the main worker."""
        graph, scorer = self.graph, self.model(self.graph)
        for part in _PARTS:
            if part == "test" and self._test_graph is not graph:
                graph, scorer = self._test_graph, self.model(self._test_graph)
            positives, negatives = self._held_out(part)
            yield (
                part,
                _score_pairs(graph, scorer, positives),
                _score_pairs(graph, scorer, negatives),
            )


def _score_pairs(graph: Graph, scorer: Scorer, ends: Array) -> Array:
    scores, step = [], row_limit(_PAIRS_AT_ONCE)
    for start in range(0, len(ends), step):
        chunk = ends[start : start + step]
        mine = chunk[graph.comm.share(len(chunk))]
        scores.append(graph.comm.gather(scorer(Pairs(graph, mine, np.arange(len(mine))))).clone())
    return torch.cat(scores).cpu().numpy()


def _read_split(job: "Job", links: Entry) -> LinkSplit:
    split = read_links(links)
    return split if job.train.metric is None else replace(split, metrics=[job.train.metric])


def _known_links(graph: Entry) -> list[Adjacency]:
    known = [read_adjacency(graph)]
    if "metrics" in graph.info:  # a link set, whose held-out links are not among its edges
        split = read_links(graph)
        held_out = np.concatenate([split.valid, split.test])
        known.append(Adjacency.from_edges(held_out, graph.info["nodes"]))
    return known
