"""Filling in what a job leaves to its data, and refusing what the data cannot give."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from distgnn.data.source import Source
from distgnn.errors import JobError, require
from distgnn.job.job import Job
from distgnn.models.link import HeuristicOptions
from distgnn.progress import Progress
from distgnn.tasks.targets import METRICS

_DEFAULT_EMBEDDING = 64
_LINK_KEYS = {
    "data": ("valid_edges_at_test",),
    "model": ("decoder", "decoder_layers"),
    "train": ("batch_size", "steps", "hide_edges"),
}


def settle(job: Job, source: Source, graph: Mapping[str, Any], progress: Progress) -> Job:
    """`graph` is what the graph stage noted about the source."""
    task, name = job.task or source.task, source.name
    if job.task is None and task == "node" and not graph["classes"]:
        progress.note(f"Predicting links, since {name} has no labels. data.label can name some.")
        task = "link"
    if task == "link":
        _refuse_for_links(job)
    if task == "node":
        job = _without_link_settings(job, progress)
    elif source.task == "link" and isinstance(job.data.split, tuple):
        progress.note(
            f"data.split divides {name}'s training edges anew; its own split and metric are unused."
        )
    train, model = job.train, job.model
    if isinstance(model, HeuristicOptions):
        if task != "link":
            raise JobError(f"model.name is {model.name}, which scores links. Set task=link.")
        train = replace(train, epochs=1, runs=1)  # there is nothing to learn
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
        metrics = METRICS[graph["label_kind"]]
        expected = f"{' or '.join(metrics)} for nodes with a {graph['label_kind']} label"
        require(train.metric in (None, *metrics), "train.metric", train.metric, expected)
        if graph["label_kind"] != "multiclass":  # where there is a choice, the saved job shows it
            train = replace(train, metric=train.metric or metrics[0])
    elif train.hide_edges is None:
        train = replace(train, hide_edges=getattr(model, "decoder", None) == "ncn")
    return replace(job, task=task, model=model, train=train)


def _refuse_for_links(job: Job) -> None:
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
    if not job.train.hide_edges or job.train.batch_size <= edges / 2:
        return job
    size = max(1, edges // 4)
    progress.note(
        f"Lowering train.batch_size to {size:,}: each batch hides its edges, of {edges:,}."
    )
    return replace(job, train=replace(job.train, batch_size=size))


def _without_link_settings(job: Job, progress: Progress) -> Job:
    for section, keys in _LINK_KEYS.items():
        options = getattr(job, section)
        for key in keys:
            if getattr(options, key, None) != (default := getattr(type(options), key, None)):
                progress.note(f"Ignoring {section}.{key}: it is for link prediction.")
                options = replace(options, **{key: default})
        job = replace(job, **{section: options})
    return job
