"""A saved model on one worker's share of a graph. All workers call these together."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import torch
from torch import Tensor, nn

from distgnn.config.job import Job
from distgnn.data.dataset import UNUSED
from distgnn.distributed.communicator import Communicator
from distgnn.errors import DataError, StorageError
from distgnn.graph.view import Graph
from distgnn.kernels import buffers
from distgnn.kernels.adjacency import Array
from distgnn.kernels.precision import half_width
from distgnn.models.correction import CorrectAndSmooth
from distgnn.models.embedding import sharded_parameters
from distgnn.prepare.formats import user_ids
from distgnn.prepare.split import run_split
from distgnn.progress import Progress
from distgnn.tasks.targets import Target, target_of
from distgnn.tasks.task import Task
from distgnn.training import memory
from distgnn.training.assemble import build_model, build_task, node_model
from distgnn.training.collection import collection_task
from distgnn.training.saved_data import ModelInputs
from distgnn.training.shard import open_view


@dataclass(frozen=True)
class Restored:
    graph: Graph
    model: nn.Module
    target: Target | None
    """What the outputs of a node model mean."""
    split: Array
    """Each node's part in the run that gave the model. UNUSED on a new graph, or for links."""
    correction: CorrectAndSmooth | None
    """What the run did to the model's outputs."""


@contextmanager
def inference(job: Job) -> Iterator[None]:
    """The settings under which a saved model gives what it gave in training."""
    try:
        with (
            torch.no_grad(),
            memory.explaining_shortage(),
            half_width(job.train.dtype == "bfloat16"),
        ):
            yield
    finally:
        buffers.be_frugal(False)
        buffers.trim()


def restore_task(inputs: ModelInputs, comm: Communicator, progress: Progress) -> Task:
    """The run's own task, of any kind, on its training data or on a new collection."""
    job, prepared, run = inputs.job, inputs.prepared, inputs.saved.metrics["best_run"]
    task: Task
    if inputs.new:
        unused = np.full(prepared.graph.info["graphs"], UNUSED, np.int8)
        task = collection_task(job, prepared, comm, job.train.seed + run, unused)
    else:
        with torch.enable_grad():  # a user's own model is tried out as it is built
            task = build_task(job, prepared, comm, run)
    _load(task.model, inputs, progress)
    return task


def restore_model(inputs: ModelInputs, comm: Communicator, progress: Progress) -> Restored:
    """A node or link model, on the training graph or a new one."""
    job, entry, run = inputs.job, inputs.prepared.graph, inputs.saved.metrics["best_run"]
    classes = entry.info["classes"] if job.task == "node" else None
    split = np.full(entry.info["nodes"], UNUSED, np.int8)
    if classes and not inputs.new:
        split = run_split(entry, job.data, run)
    graph = open_view(inputs.prepared, comm, getattr(torch, job.train.stored_dtype), split)
    with torch.enable_grad():
        if classes:
            model, correction = node_model(job, graph, entry, split, job.train.seed + run)
        else:
            model, correction = build_model(job, graph, None, job.train.seed + run), None
    target = target_of(entry.info["label_kind"], classes, model, np.empty(0)) if classes else None
    _load(model, inputs, progress)
    return Restored(graph, model, target, split, correction)


def _load(model: nn.Module, inputs: ModelInputs, progress: Progress) -> None:
    weights, _ = inputs.saved.folder.read_model()
    try:
        for name, module in sharded_parameters(model).items():
            weights[name] = _own_rows(weights[name], module.ids, inputs, progress)
        model.load_state_dict(weights)
    except (KeyError, RuntimeError) as error:
        reason = str(error).strip().rpartition("\n")[2].strip()
        raise StorageError(
            f"The weights in {inputs.saved.folder.address} do not fit {inputs.job.model.name}: "
            f"{reason} Use the model's code as it was in training."
        ) from error
    model.eval()


def _own_rows(learned: Tensor, ids: Tensor, inputs: ModelInputs, progress: Progress) -> Tensor:
    """In a new graph, a node keeps the vector of its id, or else takes the mean of all."""
    if not inputs.new:
        return learned[ids]
    graph = inputs.prepared.graph
    now = user_ids(graph, np.arange(graph.info["nodes"])).cast(pa.large_string())
    then = inputs.saved.folder.read_table("ids.parquet")["id"].cast(pa.large_string())
    found = pc.index_in(now, then.combine_chunks())
    if found.null_count == len(now):
        raise DataError(
            "The model learned a vector for each node id, and the new graph has none of those "
            "ids. For other graphs, train on features or data.degrees, with model.embedding=0."
        )
    if found.null_count:
        progress.note(
            f"{found.null_count:,} of {len(now):,} nodes were not in training, and take the mean "
            "of the learned vectors."
        )
    rows = torch.from_numpy(found.fill_null(-1).to_numpy()[ids.numpy()]).long()
    return torch.where(rows[:, None] >= 0, learned[rows], learned.mean(0))
