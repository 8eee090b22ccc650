"""Predicting the labels of a collection's graphs, of their nodes or of their edges."""

from collections.abc import Iterator
from typing import TYPE_CHECKING

import numpy as np
import torch
from torch import Tensor

from distgnn.cache.entry import Entry
from distgnn.data.dataset import SPLIT_NAMES, TEST, TRAIN, UNLABELLED, UNUSED, VALID, Collection
from distgnn.distributed.communicator import Communicator
from distgnn.graph.batch import Batch
from distgnn.graph.hops import Hops
from distgnn.graph.view import Graph
from distgnn.kernels.adjacency import Array
from distgnn.kernels.mapped import upload
from distgnn.kernels.random import random_key
from distgnn.models.base import DataInfo, Model
from distgnn.models.layers.activation import PreciseBatchNorm
from distgnn.prepare.formats import read_adjacency
from distgnn.prepare.split import run_split
from distgnn.prepare.stages import Needs, Prepared
from distgnn.progress import Progress
from distgnn.tasks import targets
from distgnn.tasks.base import LINK_KEYS, Columns, PredictRequest, Task, seeded_model
from distgnn.tasks.objective import Objective, check_objective
from distgnn.tasks.portfolios.base import Portfolio
from distgnn.tasks.portfolios.collection import collection_portfolio

if TYPE_CHECKING:
    from distgnn.config.job import Job

_DEFAULT_BATCH = 128
# Without gradients, more graphs fit the same memory.
_LARGER_IN_EVALUATION = 2
_BATCHES_FOR_NORMS = 16


class CollectionTask(Task):
    """A label's row is that of a graph, a node or an edge. The split is always of graphs."""

    batched = True
    model: Model

    @classmethod
    def resolve(cls, job: "Job", data: DataInfo, progress: Progress) -> "Job":
        if job.data.edge_features and not job.model.supports_edge_features:
            progress.note(f"{job.model.name} does not read data.edge_features. Only gatedgcn does.")
        job = job.ignoring(LINK_KEYS, "link prediction", progress)
        job = job.ignoring(["model.correct_and_smooth"], "the nodes of one graph", progress)
        metric, size = targets.resolve_metric(job, data), job.train.batch_size or _DEFAULT_BATCH
        return job.with_values("train", metric=metric, batch_size=size)

    @classmethod
    def needs(cls, job: "Job") -> Needs:
        # Workers take whole graphs, and layers begin after an input map, so no hop serves them.
        hops = {} if job.model.uses_edges else job.model.hops
        return Needs(False, hops, job.train.stored_dtype, None, degree_hops=job.model.degree_hops)

    @classmethod
    def resolve_split(cls, job: "Job", prepared: Prepared, progress: Progress) -> "Job":
        entry, sizes = prepared.graph, np.diff(_label_starts(prepared.graph))
        targets.check_splits(job, entry, lambda run: run_split(entry, job.data, run).repeat(sizes))
        is_training = (run_split(entry, job.data, 0) == TRAIN).repeat(sizes)
        check_objective(job, entry, is_training & (entry["labels"] != UNLABELLED))
        return job

    @classmethod
    def check_request(cls, request: PredictRequest, data: DataInfo, new: bool) -> None:
        request.allow_only(("probabilities", "threshold", "vectors"), "a collection of graphs")

    @classmethod
    def portfolio(cls, job: "Job", data: DataInfo, graph: Entry) -> Portfolio:
        return collection_portfolio(data)

    def __init__(
        self, job: "Job", prepared: Prepared, comm: Communicator, run: int, new: bool
    ) -> None:
        entry, info, data = prepared.graph, prepared.graph.info, DataInfo.of(prepared.graph.info)
        split = np.full(info["graphs"], UNUSED, np.int8) if new else run_split(entry, job.data, run)
        filtered = {norm: [hop["hop"] for hop in hops] for norm, hops in prepared.hops.items()}
        self._collection = Collection(entry["starts"], info["level"], entry["edge_features"])
        self._entry, self._comm, self._dtype = entry, comm, job.train.torch_dtype
        self._adjacency = read_adjacency(entry)
        self.model = seeded_model(job, run, comm, lambda: job.model.collection_model(data))
        degrees = prepared.degree_hops["degree_hops"] if prepared.degree_hops else None
        self._hops = Hops(entry["features"], filtered, stay_mapped=True, degree_hops=degrees)
        self._norms, self._seed = PreciseBatchNorm(self.model), job.train.seed + run

        assert job.train.metric and job.train.batch_size
        self.metric, self._size = job.train.metric, job.train.batch_size
        self.graphs = np.arange(len(split))
        self._split, self._training = split, np.flatnonzero(split == TRAIN)
        self.steps = -(-len(self._training) // self._size)

        self._labels, self._known = targets.labels_of(entry), entry["labels"] != UNLABELLED
        self._starts = starts = _label_starts(entry)
        unknown = np.diff(np.searchsorted(np.flatnonzero(~self._known), starts))
        self._label_counts = np.diff(starts) - unknown
        is_training = self._known & (split == TRAIN).repeat(np.diff(starts))
        training = self._labels[is_training]
        self._target = targets.target_of(job, info, self.model, training, self.metric)
        self._objective = Objective(job, entry, self._target, is_training)
        self._training_labels = training

    def initialize(self) -> None:
        if self._collection.level != "edge":  # whose read-out takes any vectors
            self.model.check_outputs(self._entry.info["label_kind"])
        self.model.initialize_on_batch(self.batch(self._training), self._training_labels)

    def batch(self, graphs: Array, step: int = 0) -> Batch:
        """Return this worker's share of these graphs."""
        parts = self._collection, self._adjacency, self._hops, self._comm, self._dtype
        return Batch(*parts, graphs, step)

    def losses(self, epoch: int, first: int = 0) -> Iterator[Tensor]:
        for step, graphs in enumerate(self._shuffled(epoch)[first:], first):
            batch = self.batch(graphs, (epoch - 1) * self.steps + step)
            rows = self._rows(batch)
            weights = self._objective.weights(rows[self._known[rows]], batch.comm.device)
            loss = self._objective(*self._outputs_and_labels(batch), weights)
            yield loss / int(self._label_counts[graphs].sum())

    def evaluate(self) -> dict[str, float]:
        full = max(1, len(self._training) // self._size)  # a short last batch would weigh too much
        self._norms.update(map(self.batch, self._shuffled(0)[: min(full, _BATCHES_FOR_NORMS)]))
        scores: dict[str, float] = {}
        for name, code in (("valid", VALID), ("test", TEST)):
            parts = []
            for batch in self._in_order(np.flatnonzero(self._split == code)):
                parts.append(self._outputs_and_labels(batch))
            outputs, labels = (torch.cat(part) for part in zip(*parts, strict=True))
            diverged = batch.total(outputs.isfinite().logical_not().sum()[None]).item()
            if code == VALID and not diverged:
                scores |= self._target.choose_threshold(batch, outputs, labels)
            score = self._target.score
            scores[name] = np.nan if diverged else score(self.metric, batch, outputs, labels)
        return scores

    def predictions(self) -> Columns:
        return self._columns(PredictRequest())

    def _columns(self, request: PredictRequest) -> Columns:
        comm, model = self._comm, self.model
        target = self._target.with_probabilities() if request.probabilities else self._target
        target = target.with_threshold(request.threshold)
        parts = []
        for batch in self._in_order(self.graphs):
            answers = model.outputs_and_vectors(batch) if request.vectors else [model(batch)]
            outputs, *vectors = (self.finite(batch, matrix) for matrix in answers)
            own = upload(self._rows(batch), comm.device)
            parts.append((own, *target.summarise(outputs), *vectors))
        rows, *summary = (
            comm.gather(torch.cat(part)).cpu().numpy() for part in zip(*parts, strict=True)
        )
        in_order = np.argsort(rows, kind="stable")
        rows = rows[in_order]
        vector = {"vector": summary.pop()[in_order]} if request.vectors else {}
        graphs = np.searchsorted(self._starts, rows, side="right") - 1
        return {
            **self._id_columns(rows, graphs),
            "split": (self._split[graphs] - 1, SPLIT_NAMES[1:]),
            **target.columns([column[in_order] for column in summary], self._labels[rows]),
            **vector,
        }

    def predict(
        self, request: PredictRequest, entry: Entry, progress: Progress
    ) -> Iterator[Columns]:
        yield self._columns(request)

    def views(self, numbers: Array) -> Iterator[tuple[Graph, Array]]:
        return ((batch, batch.host_ids) for batch in map(self.batch, numbers[:, None]))

    def _in_order(self, graphs: Array) -> Iterator[Batch]:
        size = self._size * _LARGER_IN_EVALUATION
        return (self.batch(graphs[start : start + size]) for start in range(0, len(graphs), size))

    def _shuffled(self, epoch: int) -> list[Array]:
        """Return the training graphs of each step."""
        random = np.random.default_rng(random_key(self._seed, epoch, "graphs"))
        order = random.permutation(self._training)
        return [order[start : start + self._size] for start in range(0, len(order), self._size)]

    def _rows(self, batch: Batch) -> Array:
        """Return the rows of the labels that the model's outputs for this batch belong to."""
        if self._collection.level == "edge":
            return batch.edge_ids
        return batch.members if self._collection.level == "graph" else batch.host_ids

    def _outputs_and_labels(self, batch: Batch) -> tuple[Tensor, Tensor]:
        """Run the model, and keep the rows that have a label."""
        outputs, rows, device = self.model(batch), self._rows(batch), batch.comm.device
        if not (known := self._known[rows]).all():
            outputs, rows = outputs[upload(np.flatnonzero(known), device)], rows[known]
        labels = upload(self._labels[rows], device)
        return outputs, labels if labels.is_floating_point() else labels.long()

    def _id_columns(self, rows: Array, graphs: Array) -> Columns:
        if self._collection.level == "graph":
            return {"id": graphs}
        if self._collection.level == "node":
            return {"graph": graphs, "id": rows}
        ends = np.searchsorted(self._adjacency.indptr, rows, side="right") - 1
        return {
            "graph": graphs,
            "source": self._adjacency.indices[rows].astype(int),
            "target": ends,
        }


def _label_starts(entry: Entry) -> Array:
    """Return each graph's first row of the labels, and then the number of rows."""
    if entry.info["level"] == "graph":
        return np.arange(entry.info["graphs"] + 1)
    return entry["starts"] if entry.info["level"] == "node" else entry["indptr"][entry["starts"]]
