"""Filling in what a job leaves to its data, and refusing what the data cannot give."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

from distgnn.config.job import Job
from distgnn.data.source import Source
from distgnn.errors import JobError, require
from distgnn.models.catalogue import MODELS
from distgnn.models.labelprop import LabelPropConfig
from distgnn.models.layers import LayerConfig
from distgnn.models.link import HeuristicConfig
from distgnn.progress import Progress
from distgnn.tasks.targets import METRICS

_DEFAULT_EMBEDDING = 64
_LINK_BATCH, _GRAPH_BATCH = 65_536, 128
_LINK_KEYS = (
    "data.valid_edges_at_test",
    "model.decoder",
    "model.decoder_layers",
    "train.steps",
    "train.hide_edges",
)
_CORRECTION_KEYS = (
    "model.iterations",
    "model.smoothing",
    "model.smoothing_operator",
    "model.correction",
    "model.correction_operator",
    "model.correction_scale",
)


def settle(job: Job, source: Source, graph: Mapping[str, Any], progress: Progress) -> Job:
    """`graph` is what the graph stage noted about the source."""
    if job.data.folds and job.train.runs == 1:
        job = replace(job, train=replace(job.train, runs=job.data.folds))
    if job.data.split_column and (job.data.folds or isinstance(job.data.split, tuple)):
        key = "data.folds" if job.data.folds else "data.split"
        progress.note(f"{key} makes its own splits, so data.split_column's is unused.")
    if job.model.name != "gat":
        job = _without(job, ["model.heads"], "gat", progress)
    if graph.get("level") != "graph":
        job = _without(job, ["model.pool"], "predicting whole graphs", progress)
    if "graphs" in graph:
        return _for_collection(job, source.name, graph, progress)
    task, name = job.task or source.task, source.name
    if task in ("graph", "edge"):
        other = "node" if task == "graph" else "link"
        raise JobError(
            f"task is {task}, which needs a collection of graphs, but {name} is one graph. Set "
            f"task={other}, or give a collection."
        )
    if isinstance(job.model, LabelPropConfig):
        _check_labelprop(job, name, graph)
    if job.task is None and task == "node" and not graph["classes"]:
        progress.note(f"Predicting links, since {name} has no labels. data.label can name some.")
        task = "link"
    if task == "link":
        _refuse_for_links(job)
    if task == "node":
        job = _without(job, [*_LINK_KEYS, "train.batch_size"], "link prediction", progress)
    elif source.task == "link" and isinstance(job.data.split, tuple):
        progress.note(
            f"data.split divides the training edges of {name} anew; its own split and metric are "
            "unused."
        )
    job = _for_correction(job, task == "node", graph, progress)
    train, model = job.train, job.model
    if isinstance(model, HeuristicConfig):
        if task != "link":
            raise JobError(f"model.name is {model.name}, which scores links. Set task=link.")
        train = replace(train, epochs=1, runs=1)  # there is nothing to learn
    elif isinstance(model, LabelPropConfig):
        train = replace(train, epochs=1)  # its runs may still differ in their split
    elif not graph["features"] and not model.embedding:
        if source.task == "link":  # a benchmark, on which the width is part of the result
            raise JobError(f"{name} has no features. Set model.embedding to a width, such as 256.")
        model = replace(model, embedding=_DEFAULT_EMBEDDING)
        progress.note(
            f"{name} has no features, so model.embedding is {model.embedding}."
            + (" data.degrees=true trains on degrees instead." if task == "node" else "")
        )
    if task == "node":
        if not graph["classes"]:
            raise JobError(f"task is node, but {name} has no labels. Set data.label, or task=link.")
        metrics = _metrics(train.metric, "node", graph["label_kind"])
        if graph["label_kind"] != "multiclass":  # where there is a choice, the saved job shows it
            train = replace(train, metric=train.metric or metrics[0])
    else:
        train = replace(train, batch_size=train.batch_size or _LINK_BATCH)
        if train.hide_edges is None:
            train = replace(train, hide_edges=getattr(model, "decoder", None) == "ncn")
    return replace(job, task=task, model=model, train=train)


def _for_collection(job: Job, name: str, graph: Mapping[str, Any], progress: Progress) -> Job:
    level, model = graph["level"], job.model
    if not graph["classes"]:
        raise JobError(f"{name} is a collection of graphs without labels. Set data.label.")
    if job.task not in (None, level):
        raise JobError(
            f"task is {job.task}, but {name} is a collection with a label for each {level}. Leave "
            "task out."
        )
    usable = [key for key, kind in MODELS.items() if issubclass(kind, LayerConfig)]
    usable += ["gnamrff"] * (level != "edge")
    if model.name not in usable:
        raise JobError(
            f"model.name is {model.name}, which cannot predict the {level}s of a collection. Use "
            f"{', '.join(usable)}."
        )
    if getattr(model, "embedding", 0):
        raise JobError(
            "model.embedding learns a vector for each node, which tells nothing about another "
            "graph. Leave it out."
        )
    if job.data.edge_features and model.name != "gatedgcn":
        progress.note(f"{model.name} does not read data.edge_features. Only gatedgcn does.")
    job = _without(job, _LINK_KEYS, "link prediction", progress)
    job = _for_correction(job, False, graph, progress)
    metrics = _metrics(job.train.metric, level, graph["label_kind"])
    metric = job.train.metric or (graph["metric"] if graph["metric"] in metrics else metrics[0])
    train = replace(job.train, metric=metric, batch_size=job.train.batch_size or _GRAPH_BATCH)
    return replace(job, task=level, train=train)


def _check_labelprop(job: Job, name: str, graph: Mapping[str, Any]) -> None:
    if job.task == "link":
        raise JobError(
            "model.name is labelprop, which predicts nodes' classes. Set task=node or, for a link "
            "baseline, model.name=aa."
        )
    if not graph["classes"]:
        raise JobError(f"labelprop spreads nodes' labels, but {name} has none. Set data.label.")
    _require_classes(graph, "labelprop", "Use another model, such as sign.")


def _for_correction(job: Job, on_nodes: bool, graph: Mapping[str, Any], progress: Progress) -> Job:
    if isinstance(job.model, LabelPropConfig):
        return job
    if not on_nodes:
        job = _without(job, ["model.correct_and_smooth"], "the nodes of one graph", progress)
    if not getattr(job.model, "correct_and_smooth", False):
        return _without(job, _CORRECTION_KEYS, "model.correct_and_smooth", progress)
    _require_classes(graph, "model.correct_and_smooth", "Set it to false.")
    return job


def _require_classes(graph: Mapping[str, Any], method: str, advice: str) -> None:
    if (kind := graph["label_kind"]) in ("multilabel", "regression"):
        raise JobError(f"{method} needs one class for each node, not a {kind} label. {advice}")


def _metrics(chosen: str | None, level: str, kind: str) -> tuple[str, ...]:
    *some, last = metrics = METRICS[kind]
    expected = f"{', '.join(some)} or {last} for {level}s with a {kind} label"
    require(chosen in (None, *metrics), "train.metric", chosen, expected)
    return metrics


def _refuse_for_links(job: Job) -> None:
    if job.data.folds:
        raise JobError("data.folds divides nodes or graphs. For links, set data.split instead.")
    if job.data.directed:
        raise JobError(
            "data.directed is true, but links are predicted without a direction. Leave it out, or "
            "set data.label to predict nodes."
        )
    if job.data.degrees:
        raise JobError(
            "data.degrees would count the held-out links, and so give them away. Leave it out, and "
            "use model.embedding."
        )


def fit_batches(job: Job, edges: int, progress: Progress) -> Job:
    """A batch that hides most of the training edges leaves the model nothing to learn from."""
    if not job.train.hide_edges or (job.train.batch_size or 0) <= edges / 2:
        return job
    size = max(1, edges // 4)
    progress.note(
        f"Lowering train.batch_size to {size:,}: each batch hides its edges, of {edges:,}."
    )
    return replace(job, train=replace(job.train, batch_size=size))


def _without(job: Job, keys: Sequence[str], purpose: str, progress: Progress) -> Job:
    for section, _, key in (key.partition(".") for key in keys):
        options = getattr(job, section)
        if getattr(options, key, None) != (default := getattr(type(options), key, None)):
            progress.note(f"Ignoring {section}.{key}: it is for {purpose}.")
            job = replace(job, **{section: replace(options, **{key: default})})
    return job
