"""Node classification and regression on one graph. A step takes all training nodes, or a batch."""

from collections.abc import Callable, Iterator
from contextlib import nullcontext
from dataclasses import replace
from functools import cached_property
from itertools import islice
from typing import TYPE_CHECKING

import numpy as np
import torch
from torch import Tensor

from distgnn.cache.entry import Entry
from distgnn.data.dataset import SPLIT_NAMES, TEST, TRAIN, UNUSED, VALID
from distgnn.distributed.communicator import Communicator
from distgnn.errors import JobError
from distgnn.graph.cached import open_view
from distgnn.graph.rows import RowBatch
from distgnn.graph.view import Graph
from distgnn.kernels.adjacency import Array
from distgnn.kernels.chunks import map_chunks
from distgnn.kernels.random import random_key
from distgnn.models.base import DataInfo, Model
from distgnn.models.layers.activation import settling_norms
from distgnn.models.layers.lrga import measure_contexts
from distgnn.prepare.label_hops import LabelHopsRequest
from distgnn.prepare.split import run_split
from distgnn.prepare.stages import Needs, Prepared
from distgnn.progress import Progress
from distgnn.tasks import targets
from distgnn.tasks.base import LINK_KEYS, Columns, PredictRequest, Task, gather_by_id, seeded_model
from distgnn.tasks.objective import Objective, check_objective
from distgnn.tasks.portfolios.base import Portfolio
from distgnn.tasks.portfolios.node import node_portfolio
from distgnn.tasks.sampling import shuffled

if TYPE_CHECKING:
    from distgnn.config.job import Job

# Past this share of the nodes, an operator for the scored rows costs more memory than it saves.
_MOSTLY_SCORED = 0.75
_PREDICTED_AT_ONCE = 1 << 14

_Answers = Callable[[Tensor], list[Tensor]]
"""Gives some owned rows of the outputs, and of the vectors if those are wanted."""


class NodeTask(Task):
    model: Model

    @classmethod
    def resolve(cls, job: "Job", data: DataInfo, progress: Progress) -> "Job":
        if not data.classes:
            raise JobError(
                f"task is node, but {data.name} has no labels. Set data.label, or task=link."
            )
        job = job.ignoring(LINK_KEYS, "link prediction", progress)
        if not (job.model.supports_row_batches and data.features):  # no features: an embedding
            purpose = "links, collections, and node models that need no edges and no embedding"
            job = job.ignoring(["train.batch_size"], purpose, progress)
        metric = targets.resolve_metric(job, data)
        # Runs of many classes are stored without their default metric, which is part of their key.
        return job if data.label_kind == "multiclass" else job.with_values("train", metric=metric)

    @classmethod
    def needs(cls, job: "Job") -> Needs:
        model, dtype = job.model, job.train.stored_dtype
        labels = LabelHopsRequest(model.label_hops, job.data, job.train.runs)
        wanted = labels if labels.order else None
        return Needs(
            model.needs_partition,
            model.hops,
            dtype,
            None,
            hop_dtype=job.train.hop_dtype,
            labelled_only=job.train.hop_rows == "labelled",
            degree_hops=model.degree_hops,
            label_hops=wanted,
            passes_messages=model.uses_edges,
        )

    @classmethod
    def resolve_split(cls, job: "Job", prepared: Prepared, progress: Progress) -> "Job":
        entry = prepared.graph
        if prepared.labelled:
            progress.note(
                "With train.hop_rows=labelled, the run predicts only the labelled nodes. "
                "'distgnn predict' does the others."
            )
        targets.check_splits(job, entry, lambda run: run_split(entry, job.data, run))
        check_objective(job, entry, is_training := run_split(entry, job.data, 0) == TRAIN)
        if job.train.weight_decay is not None:
            return job
        labelled = int(np.count_nonzero(is_training))
        return job.with_values("train", weight_decay=job.model.weight_decay(labelled))

    @classmethod
    def check_request(cls, request: PredictRequest, data: DataInfo, new: bool) -> None:
        request.allow_only(("probabilities", "vectors", "threshold", "ids"), "a node model")

    @classmethod
    def reach(cls, job: "Job") -> int | None:
        return None if job.model.corrects_outputs else job.model.reach

    @classmethod
    def portfolio(cls, job: "Job", data: DataInfo, graph: Entry) -> Portfolio:
        return node_portfolio(job, data, graph)

    def __init__(
        self, job: "Job", prepared: Prepared, comm: Communicator, run: int, new: bool
    ) -> None:
        entry, info = prepared.graph, prepared.graph.info
        split = np.full(info["nodes"], UNUSED, np.int8) if new else run_split(entry, job.data, run)
        self.graph = graph = open_view(prepared, comm, job.train.torch_dtype, split)
        if job.model.label_hops:
            names = (f"labels{hop + 1}" for hop in range(job.model.label_hops))
            tables = [prepared.label_hops[run].part(name, graph.host_ids) for name in names]
            graph.hops = replace(graph.hops, labels=tables)
        given = graph, len(info["classes"]), entry["labels"], split == TRAIN
        self.model = seeded_model(job, run, comm, lambda: job.model.node_model(*given))
        self._correction = job.model.node_correction(*given)
        self._treats_rows_alone = job.model.treats_rows_alone
        self.metric = job.train.metric or targets.METRICS[info["label_kind"]][0]
        labels = targets.labels_of(entry)
        self._entry, self._labels, self._split = entry, labels, split
        self._target = targets.target_of(job, info, self.model, labels[split == TRAIN], self.metric)
        self._objective = Objective(job, entry, self._target, split == TRAIN)
        self._counts = np.bincount(split, minlength=len(SPLIT_NAMES)).tolist()
        self._batch_size, self._seed = job.train.batch_size, job.train.seed + run
        # Running averages keep up with many batches, but not with one step an epoch.
        self._settles_norms = not self._batch_size and job.data.version > 1
        self.steps = 1 if list(self.model.parameters()) else 0
        if self._batch_size:
            self.steps = -(-self._counts[TRAIN] // self._batch_size)
        varies = self._batch_size or job.train.loss or job.cluster.recompute
        self.repeats_step = job.model.repeats_step and graph.dtype == torch.float32 and not varies
        owned = split[graph.host_ids]
        self._training = graph.restrict(np.flatnonzero(owned == TRAIN))
        self._training_labels = self._on_device(labels[self._training.host_ids])
        self._scored = graph
        if self._counts[VALID] + self._counts[TEST] < _MOSTLY_SCORED * graph.nodes:
            self._scored = graph.restrict(np.flatnonzero((owned == VALID) | (owned == TEST)))
        self._parts = {}
        for name, code in (("valid", VALID), ("test", TEST)):
            rows = np.flatnonzero(split[self._scored.host_ids] == code)
            truth = labels[self._scored.host_ids[rows]]
            self._parts[name] = self._on_device(rows), self._on_device(truth)

    def _on_device(self, values: Array) -> Tensor:
        tensor = torch.from_numpy(values).to(self.graph.comm.device)
        return tensor if tensor.is_floating_point() else tensor.long()

    def initialize(self) -> None:
        self.model.check_outputs(self._entry.info["label_kind"])
        if self._counts[TRAIN]:
            self.model.initialize(self.graph, self._labels, np.flatnonzero(self._split == TRAIN))

    def losses(self, epoch: int, first: int = 0) -> Iterator[Tensor]:
        if self._batch_size:
            for batch in islice(self._batches(epoch), first, None):
                yield self._loss(self.model(batch), batch.rows) / batch.nodes
        elif self.steps:
            self.graph.step = epoch
            yield self._whole_loss()

    def _whole_loss(self) -> Tensor:
        outputs = self.model(self._training)
        if (chosen := self.model.loss_rows(self._training)) is None:
            return self._loss(outputs, slice(None)) / self._counts[TRAIN]
        rows, count = chosen
        return self._loss(outputs[rows], rows) / max(1, count)

    def _loss(self, outputs: Tensor, rows: Tensor | slice) -> Tensor:
        """Sum the loss of these of the owned training nodes."""
        weights = None if self._weights is None else self._weights[rows]
        return self._objective(outputs, self._training_labels[rows], weights)

    @cached_property
    def _weights(self) -> Tensor | None:
        return self._objective.weights(self._training.host_ids, self.graph.comm.device)

    def _batches(self, epoch: int) -> Iterator[RowBatch]:
        """Shuffle the training nodes into batches of even size. Each worker takes those it owns."""
        count, steps = self._counts[TRAIN], self.steps
        places = shuffled(self._training_ranks, count, random_key(self._seed, epoch, "nodes"))
        numbers = places % steps
        cuts = np.bincount(numbers, minlength=steps).cumsum()[:-1]
        for number, rows in enumerate(np.split(numbers.argsort(kind="stable"), cuts)):
            size = len(range(number, count, steps))
            yield RowBatch(self._training, rows, size, step=(epoch - 1) * steps + number + 1)

    @cached_property
    def _training_ranks(self) -> Array:
        """The place of each owned training node among all of them, by id."""
        return np.searchsorted(np.flatnonzero(self._split == TRAIN), self._training.host_ids)

    def evaluate(self) -> dict[str, float]:
        measure_contexts(self.model, self._training)
        with settling_norms(self.model) if self._settles_norms else nullcontext():
            return self._scores(self.model(self._scored))

    def final_scores(self) -> dict[str, float]:
        return self._scores(self._scored.select(self._final_outputs)) if self._correction else {}

    def _scores(self, outputs: Tensor) -> dict[str, float]:
        if self.graph.total(outputs.amax(1).isfinite().logical_not().sum()[None]).item():
            return dict.fromkeys(self._parts, np.nan)
        threshold = self._choose_threshold(outputs)
        return {
            name: self._target.score(self.metric, self.graph, outputs[rows], labels)
            for name, (rows, labels) in self._parts.items()
        } | threshold

    def _choose_threshold(self, outputs: Tensor) -> dict[str, float]:
        rows, labels = self._parts["valid"]
        return self._target.choose_threshold(self.graph, outputs[rows], labels)

    @cached_property
    def _final_outputs(self) -> Tensor:
        return self._corrected(self.model.final_outputs(self.graph))

    def _corrected(self, outputs: Tensor) -> Tensor:
        if self._correction:
            outputs = self._correction(self.graph, outputs)
            # The saved threshold is for the model's own outputs, which a new graph gets.
            self._choose_threshold(self._scored.select(outputs))
        return outputs

    def predictions(self) -> Columns:
        # Only corrected outputs are worth keeping: `final_scores` has computed them.
        answers = self._answers(
            lambda g: [self._final_outputs if self._correction else self.model.final_outputs(g)]
        )
        pieces = list(self._pieces(self.graph, self._target, 0, answers, False))
        return pieces[0] if pieces else {}

    def predict(
        self, request: PredictRequest, entry: Entry, progress: Progress
    ) -> Iterator[Columns]:
        target = self._target.with_probabilities() if request.probabilities else self._target
        target = target.with_threshold(request.threshold)
        model, graph, with_vectors = self.model, self.graph, request.vectors
        run = model.outputs_and_vectors if with_vectors else lambda g: (model.final_outputs(g),)

        def corrected(view: Graph) -> list[Tensor]:
            outputs, *vectors = run(view)
            return [self._corrected(outputs), *vectors]

        answers = self._answers(corrected)
        if request.numbers:
            asked = np.flatnonzero(np.isin(graph.host_ids, request.numbers))
            graph, rows = graph.restrict(asked), self._on_device(asked)
            return self._pieces(graph, target, 0, lambda some: answers(rows[some]), with_vectors)
        width = sum(matrix.shape[1] for matrix in answers(self._on_device(np.arange(0))))
        return self._pieces(graph, target, width, answers, with_vectors)

    def _answers(self, run: Callable[[Graph], list[Tensor]]) -> _Answers:
        """A model that needs no other rows computes only those that are asked for."""
        if self._treats_rows_alone and not self._correction:
            return lambda rows: run(self.graph.restrict(rows.cpu().numpy()))
        matrices = run(self.graph)
        return lambda rows: [matrix[rows] for matrix in matrices]

    def _pieces(
        self, graph: Graph, target: targets.Target, width: int, answers: _Answers, vectors: bool
    ) -> Iterator[Columns]:
        def summarised(rows: Tensor) -> list[Tensor]:
            outputs, *vector = answers(rows)
            return [outputs.amax(1), *target.summarise(outputs), *vector]

        def of_rows(rows: Tensor) -> list[Tensor]:
            largest, *summary = map_chunks(summarised, rows, _PREDICTED_AT_ONCE)
            for values in [largest, *summary[-1:] * vectors]:  # a log-probability may be −∞
                self.finite(graph, values)
            return summary

        for ids, summary in gather_by_id(graph, width, of_rows):
            vector = {"vector": summary.pop()} if vectors else {}
            columns = {"id": ids, "split": (self._split[ids] - 1, SPLIT_NAMES[1:])}
            yield columns | target.columns(summary, self._labels[ids]) | vector
