"""Filling in what a job leaves to its data, and refusing what the data cannot give."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from distgnn.data.source import Source
from distgnn.errors import JobError, require
from distgnn.job.job import Job
from distgnn.models.link import HeuristicOptions


def settle(job: Job, source: Source, graph: Mapping[str, Any]) -> Job:
    """`graph` is what the graph stage noted about the source."""
    task, name = job.task or source.task, source.name
    train, model = job.train, job.model
    if isinstance(model, HeuristicOptions):
        if task != "link":
            raise JobError(f"model.name is {model.name}, which scores links. Set task=link.")
        train = replace(train, epochs=1, runs=1)  # there is nothing to learn
    elif not graph["features"] and not model.embedding:
        raise JobError(f"{name} has no features. Set model.embedding to a width, such as 256.")
    if task == "node":
        if not graph["classes"]:
            raise JobError(f"task is node, but {name} has no labels. Set task=link.")
        require(
            train.metric in (None, "accuracy"), "train.metric", train.metric, "accuracy for nodes"
        )
    elif train.hide_edges is None:
        train = replace(train, hide_edges=getattr(model, "decoder", None) == "ncn")
    return replace(job, task=task, train=train)
