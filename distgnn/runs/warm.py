"""`train.init_from`: the job that goes on from an earlier run, and its first weights."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import torch
from torch import Tensor

from distgnn.config.files import overridden
from distgnn.config.job import Job, TrainConfig
from distgnn.config.validate import checked_config
from distgnn.data.warm.origin import Origin
from distgnn.errors import JobError, StorageError
from distgnn.models.embedding import sharded_parameters
from distgnn.progress import Progress
from distgnn.runs.origin import link_parts, origin_of
from distgnn.runs.restore import vectors_by_id
from distgnn.runs.saved import SavedRun, open_run, replaced_by
from distgnn.runs.tables import as_table
from distgnn.runs.writer import RunWriter
from distgnn.training.trainer import Trainer

_NOT_HANDED_ON = ("runs", "tensorboard", "init_from", "folds")
_IN_THE_ENCODING = ("directed", "degrees", "scaling", "version")
_COLD = "or train from the start, without train.init_from."


def origin_for(job: Job) -> Origin | None:
    return origin_of(open_earlier(job.train.init_from)) if job.train.init_from else None


def open_earlier(address: str) -> SavedRun:
    try:
        return open_run(address)
    except StorageError as error:
        raise StorageError(f"train.init_from: {error}") from error


def with_earlier_keys(settings: Mapping[str, Any], progress: Progress) -> dict[str, Any]:
    """Give a job that starts from a run that run's value for each key that it does not set."""
    given = {name: settings.get(name) or {} for name in ("data", "model", "train")}
    if not all(isinstance(keys, Mapping) for keys in given.values()):
        return dict(settings)  # which validation refuses
    start = {"init_from": given["train"].get("init_from")}
    if not (address := checked_config(TrainConfig, "train", start).init_from):
        return dict(settings)
    earlier = open_earlier(address)
    job = earlier.job
    _refuse_misfit(settings.get("task"), given, earlier)
    given["model"] = {k: v for k, v in given["model"].items() if k not in ("name", "time_budget")}
    handed_on = overridden(job.settings(), {"data": replaced_by(given["data"], job)})
    sections = {
        name: {k: v for k, v in handed_on[name].items() if k not in _NOT_HANDED_ON} | dict(keys)
        for name, keys in given.items()
    }
    progress.note(f"Starting from the {job.model.title} of {earlier.folder.address}")
    return {**settings, **sections, "task": job.task}


def _refuse_misfit(task: Any, given: Mapping[str, Mapping[str, Any]], earlier: SavedRun) -> None:
    job, data, place = earlier.job, given["data"], earlier.folder.address
    name = None if given["model"].get("name") == "auto" else given["model"].get("name")
    fixed = {"task": (task, job.task), "model.name": (name, job.model.name)}
    fixed |= {f"data.{key}": (data.get(key), getattr(job.data, key)) for key in _IN_THE_ENCODING}
    for key, (ours, theirs) in fixed.items():
        if ours not in (None, theirs):
            raise JobError(f"{key} is {ours}, but was {theirs} in {place}. Leave it out, {_COLD}")
    for key in ("features", "edge_features") if job.data.edges else ():
        if data.get(key) is not None and _names(data[key]) != _names(getattr(job.data, key)):
            raise JobError(
                f"data.{key} is not as it was in {place}, whose model reads just those columns. "
                f"Leave it out, {_COLD}"
            )
    if data.get("folds"):
        raise JobError(f"data.folds would test on what {place} trained on. Leave it out, {_COLD}")
    # Code runs only if the user names it, as `predict` asks for --trust-code.
    if job.model.is_user_code and not name:
        raise JobError(f"{place} has a model of your own. Set model.name={job.model.name}.")
    if job.train.loss and "loss" not in given["train"]:
        raise JobError(f"{place} has a loss of your own. Set train.loss={job.train.loss}, or null.")


def _names(value: Any) -> set[str]:
    return set(map(str, value if isinstance(value, list | tuple) else [value]))


class WarmWriter(RunWriter):
    """Begins each run with the earlier weights. A checkpoint then takes their place."""

    def on_run_start(self, trainer: Trainer) -> None:
        _load_earlier(trainer)
        super().on_run_start(trainer)


def _load_earlier(trainer: Trainer) -> None:
    address = trainer.job.train.init_from
    assert address
    earlier, model, graph = open_earlier(address), trainer.task.model, trainer.prepared.graph
    folder, of_links = earlier.folder, earlier.job.task == "link"
    weights, own = folder.read_model()[0], model.state_dict()
    for found in (weights, own):  # it depends on the metric, and each evaluation chooses it anew
        found.pop("decision_threshold", None)
    sharded = sharded_parameters(model)
    for name, module in sharded.items():
        if name in weights:
            progress = Progress() if of_links else trainer.progress
            weights[name] = vectors_by_id(weights[name], module.ids, folder, graph, progress)
    for name in sorted(own.keys() | weights.keys()):
        now, then = (list(of[name].shape) if name in of else "absent" for of in (own, weights))
        if now != then:
            raise JobError(
                f"The weights in {folder.address} do not fit this model: {name} was {then}, and is "
                f"{now}. Leave out the keys of model that change its shape, {_COLD}"
            )
    for name, module in sharded.items() if of_links else ():
        is_new = ~_had_links(earlier, trainer)[module.ids]
        weights[name][is_new] = own[name].cpu()[is_new].to(weights[name].dtype)
    model.load_state_dict(model.state_dict() | weights)


def _had_links(earlier: SavedRun, trainer: Trainer) -> Tensor:
    """Find the nodes with a training link then. Any other has only learned to be a negative."""
    graph, found = trainer.prepared.graph, None
    if trainer.comm.is_main:
        found = link_parts(earlier).trained(as_table({"id": np.arange(graph.info["nodes"])}, graph))
        trainer.progress.note(
            f"{np.count_nonzero(found):,} of {len(found):,} nodes take the vector that was learned "
            "for their id. The others had no training link, and start afresh."
        )
    return torch.from_numpy(trainer.comm.broadcast_object(found))
