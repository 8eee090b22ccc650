"""From a job and its cache entries to one worker's task."""

import math
from dataclasses import replace

import torch
from torch import nn

from distgnn.cache.entry import Entry
from distgnn.config.job import Job
from distgnn.data.dataset import SPLIT_NAMES, TEST, TRAIN, VALID, LinkSplit
from distgnn.distributed.communicator import Communicator
from distgnn.errors import JobError
from distgnn.graph.view import Graph
from distgnn.kernels import buffers
from distgnn.kernels.adjacency import Array
from distgnn.models.correction import CorrectAndSmooth
from distgnn.models.embedding import Embedded
from distgnn.models.labelprop import KnownLabels, LabelPropagation, LabelPropConfig
from distgnn.models.link import Heuristic, HeuristicConfig, LinkModel
from distgnn.models.network import Network
from distgnn.models.options import TrainedConfig
from distgnn.models.sign import Sign
from distgnn.models.stack import Stack
from distgnn.prepare.formats import read_adjacency, read_links
from distgnn.prepare.split import run_split
from distgnn.prepare.stages import Needs, Prepared
from distgnn.tasks.link import Batches, LinkTask
from distgnn.tasks.node import NodeTask
from distgnn.tasks.ranking import check_metric
from distgnn.tasks.targets import RANKED, rankable
from distgnn.tasks.task import Task
from distgnn.training.collection import collection_task, labels_of, row_split
from distgnn.training.gnamrff import start_filter
from distgnn.training.memory import worker_bytes
from distgnn.training.shard import open_view

# The rest of a worker's memory is for the features, the operator and everything else.
_ACTIVATIONS_SHARE = 0.6


def corrects(job: Job) -> bool:
    return isinstance(job.model, TrainedConfig) and job.model.correct_and_smooth


def needs_of(job: Job) -> Needs:
    links = job.data if job.task == "link" else None
    edges = job.model.uses_edges or bool(links) or corrects(job)
    return Needs(edges, job.model.hops, job.train.stored_dtype, links)


def check_split(job: Job, prepared: Prepared) -> None:
    """Raise now, before any worker starts, what the task would raise about its split."""
    if prepared.links is None:
        for run in range(job.train.runs if job.train.metric in RANKED else 1):
            split = row_split(prepared.graph, run_split(prepared.graph, job.data, run))
            _check_rankable(job, labels_of(prepared.graph), split)
        return
    links = _link_split(job, prepared.links)
    for metric in links.metrics:
        check_metric(metric, min(len(links.valid_negatives), len(links.test_negatives)))


def build_task(job: Job, prepared: Prepared, comm: Communicator, run: int) -> Task:
    dtype, seed = getattr(torch, job.train.stored_dtype), job.train.seed + run
    if prepared.links is None:
        split, classes = run_split(prepared.graph, job.data, run), prepared.graph.info["classes"]
        if "graphs" in prepared.graph.info:
            return collection_task(job, prepared, comm, seed, split)
        graph = open_view(prepared, comm, dtype, split)
        model, correction = node_model(job, graph, prepared.graph, split, seed)
        labels, kind = labels_of(prepared.graph), prepared.graph.info["label_kind"]
        start_filter(model, graph, labels, split)
        return NodeTask(graph, model, labels, classes, split, kind, job.train.metric, correction)
    graph, train = open_view(prepared, comm, dtype, None), job.train
    assert train.batch_size is not None
    return LinkTask(
        graph,
        build_model(job, graph, None, seed),
        Batches(
            prepared.links["pairs"], train.batch_size, train.steps, bool(train.hide_edges), seed
        ),
        _link_split(job, prepared.links),
        read_adjacency(prepared.valid_edges) if prepared.valid_edges else None,
    )


def node_model(
    job: Job, graph: Graph, entry: Entry, split: Array, seed: int
) -> tuple[nn.Module, CorrectAndSmooth | None]:
    """The model for the graph `entry`, and what follows it once it is trained."""
    options, classes = job.model, len(entry.info["classes"])

    def known() -> KnownLabels:
        return KnownLabels(graph, entry["labels"], split == TRAIN, classes)

    if isinstance(options, LabelPropConfig):
        return LabelPropagation(options, known()), None
    assert isinstance(options, TrainedConfig)
    correction = CorrectAndSmooth(options, known()) if options.correct_and_smooth else None
    return build_model(job, graph, classes, seed), correction


def build_model(job: Job, graph: Graph, classes: int | None, seed: int) -> nn.Module:
    """A classifier or, without classes, a link model."""
    options = job.model
    if isinstance(options, HeuristicConfig):
        return Heuristic(options)
    assert not isinstance(options, LabelPropConfig)
    # Drawn on the CPU, so that every worker and every device starts from the same weights.
    with torch.random.fork_rng(devices=[]):
        torch.default_generator.manual_seed(seed)
        model = options.build(graph.hops.width + options.embedding, classes or options.hidden)
        if isinstance(model, Stack | Network):
            model.recompute = _should_recompute(job, model, graph)
            buffers.be_frugal(model.recompute)
        elif isinstance(model, Sign):
            model.most_stored = _most_stored(job, graph)
        if options.embedding:
            model = Embedded(model, graph, options.embedding)
        if classes is None:
            model = LinkModel(model, options)
    return model.to(graph.comm.device, graph.dtype)


def _should_recompute(job: Job, model: Stack | Network, graph: Graph) -> bool:
    if job.cluster.recompute is not None:
        return job.cluster.recompute
    if isinstance(model, Network):
        needed = model.floats_held(graph) * graph.dtype.itemsize
    else:
        needed = len(graph.ids) * model.floats_per_node() * graph.dtype.itemsize
    # If one worker does, all do: recomputing repeats collectives.
    return any(graph.comm.all_gather_object(needed > _ACTIVATIONS_SHARE * worker_bytes(graph.comm)))


def _most_stored(job: Job, graph: Graph) -> float:
    if job.cluster.recompute is not None:
        return 0 if job.cluster.recompute else math.inf
    return _ACTIVATIONS_SHARE * worker_bytes(graph.comm) / graph.dtype.itemsize


def _check_rankable(job: Job, labels: Array, split: Array) -> None:
    for code in (VALID, TEST) if job.train.metric in RANKED else ():
        if not len(rankable(labels.reshape(len(labels), -1)[split == code])):
            other = "accuracy" if labels.ndim == 1 else "f1"
            score = "ROC AUC" if job.train.metric == "auc" else "average precision"
            raise JobError(
                f"The {SPLIT_NAMES[code]} {job.task}s are all of one class, so they have no "
                f"{score}. Give that part more {job.task}s, or set train.metric to {other}."
            )


def _link_split(job: Job, links: Entry) -> LinkSplit:
    split = read_links(links)
    return split if job.train.metric is None else replace(split, metrics=[job.train.metric])
