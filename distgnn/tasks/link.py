"""Link prediction. `link_steps.py` has its batches and loss, and `held_out.py` its scores."""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING

import numpy as np
from torch import Tensor

from distgnn.cache.entry import Entry
from distgnn.data.dataset import LinkSplit
from distgnn.distributed.communicator import Communicator
from distgnn.errors import JobError
from distgnn.graph.cached import open_view
from distgnn.graph.pairs import PairLoader
from distgnn.graph.view import Graph
from distgnn.kernels.adjacency import Adjacency, Array
from distgnn.models.base import DataInfo
from distgnn.models.links.model import PairModel
from distgnn.prepare.formats import read_adjacency, read_links, read_sides
from distgnn.prepare.stages import Needs, Prepared
from distgnn.progress import Progress
from distgnn.tasks.base import Columns, PredictRequest, Task, gather_by_id, seeded_model
from distgnn.tasks.held_out import HeldOut, score_pairs
from distgnn.tasks.link_steps import EdgeBatches, logistic_loss, ranking_loss, users_loss
from distgnn.tasks.own_loss import check_loss, open_loss
from distgnn.tasks.portfolios.base import Portfolio
from distgnn.tasks.portfolios.recommend import portfolio_for_links
from distgnn.tasks.ranking import check_list_metric, check_metric, default_list_metric, ranks_lists
from distgnn.tasks.suggestions.recall import ListMetrics
from distgnn.tasks.suggestions.top import top_links

if TYPE_CHECKING:
    from distgnn.config.job import Job

_DEFAULT_BATCH = 65_536
_AMPLE_NEGATIVES = 400
_ROWS_IN_A_PIECE = 1 << 20
_REFUSED = {
    "folds": "data.folds divides nodes or graphs. For links, set data.split instead.",
    "directed": "data.directed is true, but links are predicted without a direction. Leave it out, "
    "or set data.label to predict nodes.",
    "sample_weight": "data.sample_weight weighs labels, and links have none. Leave it out.",
    "degrees": "data.degrees would count the held-out links, and so give them away. Leave it out, "
    "and use model.embedding.",
}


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
        if job.data.time and job.data.label:
            raise JobError(
                "data.time splits the labels while data.label is set. To split the links by time, "
                "leave data.label out."
            )
        if data.sides and not job.train.metric:
            job = job.with_values("train", metric=default_list_metric(data.sides[1]))
        if ranks_lists(job.train.metric) and not job.train.link_loss:
            job = job.with_values("train", link_loss="ranking")
        job = job.ignoring(["model.correct_and_smooth"], "the nodes of one graph", progress)
        job = job.ignoring(["train.class_weights"], "labels", progress)
        check_loss(job.train, "link", 1)
        hide = job.model.hides_edges if job.train.hide_edges is None else job.train.hide_edges
        size = job.train.batch_size or _DEFAULT_BATCH
        return job.with_values("train", batch_size=size, hide_edges=hide)

    @classmethod
    def needs(cls, job: "Job") -> Needs:
        cached = job.model.pair_feature_count if job.model.trainable else 0
        given = job.model.hops, job.train.stored_dtype, job.data
        return Needs(True, *given, pair_features=cached, passes_messages=job.model.uses_edges)

    @classmethod
    def resolve_split(cls, job: "Job", prepared: Prepared, progress: Progress) -> "Job":
        assert prepared.links
        job = _with_fitting_metric(job, prepared, progress)
        split, edges = _read_split(job, prepared.links), prepared.links.info["edges"]
        for metric in split.metrics:
            if ranks_lists(metric):
                check_list_metric(metric, len(read_sides(prepared.graph).targets))
            else:
                check_metric(metric, _fewest_negatives(split))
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
        request.allow_only(
            ("vectors", "pairs", "top", "near", "exact", "sources", "all_edges"), "a link model"
        )
        if request.near and data.bipartite:
            raise JobError("A source and a target share no neighbour. Leave --near out.")
        asked = sum(map(bool, (request.pairs, request.top, request.vectors)))
        if asked > 1 or (not asked and (new or request.all_edges)):
            raise JobError("For this link model, give one of --pairs FILE, --top K and --vectors.")

    @classmethod
    def portfolio(cls, job: "Job", data: DataInfo, graph: Entry) -> Portfolio:
        return portfolio_for_links(job, data, graph)

    def __init__(
        self, job: "Job", prepared: Prepared, comm: Communicator, run: int, new: bool
    ) -> None:
        links, config = prepared.links, job.model
        assert links
        graph = open_view(prepared, comm, job.train.torch_dtype, None, config.treats_rows_alone)
        graph.sides = read_sides(prepared.graph)
        self.model = seeded_model(job, run, comm, lambda: config.link_model(graph))
        self.graph, self._entry = graph, prepared.graph
        self.test_pairs = pairs = PairLoader(graph, config.pair_feature_count)
        """Makes pairs on the edges with which the run is tested."""
        if prepared.valid_edges:
            extended = graph.with_edges(read_adjacency(prepared.valid_edges))
            self.test_pairs = PairLoader(extended, config.pair_feature_count)
        if "metrics" not in links.info:  # a graph that is not split, which serves only `predict`
            return
        split, cached = _read_split(job, links), prepared.pair_features
        self._batches = EdgeBatches(pairs, links["pairs"], cached, job.train, run)
        self._train = job.train
        self._loss = ranking_loss if job.train.link_loss == "ranking" else logistic_loss
        loaders = {"valid": pairs, "test": self.test_pairs}
        self._held_out = HeldOut(split, loaders, cached)
        self._metrics = self._held_out.metrics
        if ranks_lists(split.metrics[0]):
            self._metrics = ListMetrics(read_adjacency(links), split, loaders).metrics
        self.steps = len(self._batches) if list(self.model.parameters()) else 0
        self.metric = split.metrics[0]

    def initialize(self) -> None:
        self.model.start(self.graph)

    def losses(self, epoch: int, first: int = 0) -> Iterator[Tensor]:
        loss = partial(users_loss, own) if (own := open_loss(self._train)) else self._loss
        for index in range(first, self.steps):
            self.graph.step = (epoch - 1) * self.steps + index
            yield loss(self.model, self._batches.draw(epoch, index))

    def evaluate(self) -> dict[str, float]:
        return self._metrics(self.model)

    def predictions(self) -> Columns:
        return self._held_out.table(self.model)

    def predict(
        self, request: PredictRequest, entry: Entry, progress: Progress
    ) -> Iterator[Columns]:
        loader, graph, model = self.test_pairs, self.test_pairs.graph, self.model
        finite = partial(self.finite, graph)
        if request.cached_pairs:
            scorer, pairs = model(graph), request.cached_pairs["pairs"]
            for start in range(0, len(pairs), _ROWS_IN_A_PIECE):
                ends = pairs[start : start + _ROWS_IN_A_PIECE].astype(np.int64)
                scores = score_pairs(loader, lambda some: finite(scorer(some)), ends)
                yield {"source": ends[:, 0], "target": ends[:, 1], "score": scores}
        elif request.top:
            known = _known_links(entry)
            yield from top_links(loader, model, known, request, finite, progress)
        elif request.vectors:
            z = finite(model.node_vectors(graph))
            for ids, (vectors,) in gather_by_id(graph, z.shape[1], lambda rows: [z[rows]]):
                yield {"id": ids, "vector": vectors}
        else:
            yield self.predictions()

    def views(self, numbers: Array) -> Iterator[tuple[Graph, Array]]:
        yield self.test_pairs.graph, numbers


def _read_split(job: "Job", links: Entry) -> LinkSplit:
    split = read_links(links)
    return split if job.train.metric is None else replace(split, metrics=[job.train.metric])


def _fewest_negatives(split: LinkSplit) -> int:
    return min(len(split.valid_negatives), len(split.test_negatives))


def _with_fitting_metric(job: "Job", prepared: Prepared, progress: Progress) -> "Job":
    """Take AUC where a random score would do well by the default, hits@100."""
    assert prepared.links
    is_sets_own = prepared.links.name == prepared.graph.name
    negatives = _fewest_negatives(read_links(prepared.links))
    if job.train.metric or is_sets_own or job.data.version == 1 or negatives >= _AMPLE_NEGATIVES:
        return job
    progress.note(f"The metric is auc, since {negatives} negative pairs are too few for hits@100.")
    return job.with_values("train", metric="auc")


def _known_links(graph: Entry) -> list[Adjacency]:
    known = [read_adjacency(graph)]
    if "metrics" in graph.info:  # a link set, whose held-out links are not among its edges
        split = read_links(graph)
        held_out = np.concatenate([split.valid, split.test])
        known.append(Adjacency.from_edges(held_out, graph.info["nodes"]))
    return known
