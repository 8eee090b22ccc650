"""Restoring a saved model, on its training data or on new data."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, NoReturn

import numpy as np
import torch
from torch import Tensor

from distgnn.cache.entry import Entry
from distgnn.cache.remote import open_cache
from distgnn.cache.store import Cache
from distgnn.config.job import Job
from distgnn.data.formats.base import Source
from distgnn.data.scales import MOVED
from distgnn.data.warm.origin import Origin
from distgnn.data.warm.parts import find_nodes
from distgnn.distributed.communicator import Communicator
from distgnn.errors import DataError, StorageError
from distgnn.models.base import DataInfo
from distgnn.models.embedding import sharded_parameters
from distgnn.prepare.graph import graph_stage
from distgnn.prepare.source import open_source
from distgnn.prepare.stages import Prepared, prepare_stages
from distgnn.progress import Progress
from distgnn.runs.folder import RunFolder
from distgnn.runs.origin import own_origin
from distgnn.runs.saved import SavedRun
from distgnn.runs.tables import as_table
from distgnn.tasks.base import Task
from distgnn.tasks.registry import task_type
from distgnn.training.trainer import compute_context

_TRAINING_KEYS = (
    *("label", "label_kind", "unlabelled", "positive", "split_column", "time"),
    *("sample_weight", "graphs", "folds", "max_graphs"),
)


@dataclass(frozen=True)
class ModelInputs:
    """All that a worker needs to put a saved model on its share of a graph."""

    saved: SavedRun
    job: Job
    prepared: Prepared
    new: bool
    """Whether this is other than the training graph. It then has no labels and no split."""
    files: tuple[Path, ...] = ()
    """The data's files, which no output may replace."""
    reach: int | None = None
    """If set, `prepared` lacks what is cheaper to make for the nodes within so many edges."""

    @property
    def data(self) -> DataInfo:
        return DataInfo.of(self.prepared.graph.info)


def prepare_saved(
    saved: SavedRun, job: Job, named: bool, few: bool, any_node: bool, progress: Progress
) -> ModelInputs:
    """Bring a saved run's data into the cache. `named` says whether the user has named any.

    The training files are known by their content, wherever they now lie. Other files are new data.
    With `few`, only some nodes will be scored. Without `any_node`, those of training will do.
    """
    cache, origin = open_cache(job.cache_dir, progress), own_origin(saved)
    if few:
        cache.verify_only_changes()
    if not named:
        source = _training_source(cache, saved, origin)
    else:
        try:
            source, content = open_source(cache, job.data, origin=origin)
        except DataError:  # such as a table of labels that is gone, which new data does not need
            content = None
        if content != saved.content:
            return _new_graph(cache, saved, job, few, progress)
    graph = graph_stage(cache, source, saved.content)
    task = task_type(job, graph.info)
    needs, reach = task.needs(job), task.reach(job) if few else None
    if reach is not None:  # one hop is quicker to compute than to verify; many cover the graph
        hops = {norm: order for norm, order in needs.hops.items() if order > 1}
        hops = {} if needs.labelled_only else hops
        # Rounded hops are not quite those that the neighbourhood would give.
        needs = replace(needs, partition=False, hops=needs.hops if needs.hop_dtype else hops)
    needs = replace(needs, labelled_only=needs.labelled_only and not any_node)
    prepared = prepare_stages(cache, graph, needs, source.name)
    return ModelInputs(saved, job, prepared, False, source.files, reach)


def with_all_edges(inputs: ModelInputs, progress: Progress) -> ModelInputs:
    """Let a link model pass messages over the edges that training held out, too."""
    cache = open_cache(inputs.job.cache_dir, progress)
    return replace(inputs, prepared=_unsplit(cache, inputs.job, inputs.prepared.graph, "the graph"))


def _training_source(cache: Cache, saved: SavedRun, origin: Origin | None) -> Source:
    paths = saved.job.data.paths()
    keys = " ".join(f"data.{key}=..." for key in paths or ["path"])
    try:
        source, content = open_source(cache, saved.job.data, origin=origin)
    except DataError as error:
        reason = error

        def gone() -> NoReturn:
            raise DataError(
                f"The run's training data is neither in the cache nor where it was. If it has "
                f"moved, add {keys} ({reason})"
            )

        return Source("the training data", "gone", (), "node", gone, version=saved.job.data.version)
    if content != saved.content:
        files = ", ".join(paths.values()) or source.name
        raise DataError(
            f"The training data has changed since the run ({files}). Add {keys} to name the "
            "original files, or to use these as a new graph."
        )
    return source


def _new_graph(
    cache: Cache, saved: SavedRun, job: Job, few: bool, progress: Progress
) -> ModelInputs:
    advice = f"train on it: distgnn train {saved.folder.address}/job.yaml, with its data.* keys."
    job = replace(job, model=job.model.for_new_graph(advice, progress))
    encoding: dict[str, Any] = saved.folder.read_model()[1]["encoding"]
    if "level" in encoding and not job.model.supports_edge_features:
        encoding["edge_columns"] = []  # so the new data need not have them
    unused: dict[str, Any] = dict.fromkeys(_TRAINING_KEYS)
    source, content = open_source(cache, replace(job.data, **unused), encoding)
    graph = graph_stage(cache, source, content)
    sizes = f"{graph.info['nodes']:,} nodes, {graph.info['edges']:,} edges"
    for note in [f"{source.name}, a new graph: {sizes}", *graph.info["notes"]]:
        (progress.warning if note.startswith(MOVED) else progress.note)(note)
    reach = task_type(job, graph.info).reach(job) if few else None
    if reach is None:
        prepared = _unsplit(cache, job, graph, source.name)
    else:
        prepared = Prepared(graph, None, None, None, {}, {}, {})
    return ModelInputs(saved, job, prepared, True, source.files, reach)


def _unsplit(cache: Cache, job: Job, graph: Entry, name: str) -> Prepared:
    """Prepare a graph with no edges held out."""
    needs = task_type(job, graph.info).needs(job)
    prepared = prepare_stages(cache, graph, replace(needs, links=None, labelled_only=False), name)
    return replace(prepared, links=graph) if needs.links else prepared


@contextmanager
def restored_task(inputs: ModelInputs, comm: Communicator, progress: Progress) -> Iterator[Task]:
    """Yield the run's task with its saved weights, under `no_grad`. All workers do so together."""
    job, prepared, run = inputs.job, inputs.prepared, inputs.saved.metrics["best_run"]
    with compute_context(job):
        task = task_type(job, prepared.graph.info).build(job, prepared, comm, run, inputs.new)
        weights, _ = (folder := inputs.saved.folder).read_model()
        try:
            for name, module in sharded_parameters(task.model).items():
                rows = weights[name], module.ids, folder, prepared.graph, progress
                weights[name] = vectors_by_id(*rows) if inputs.new else weights[name][module.ids]
            task.model.load_state_dict(weights)
        except (KeyError, RuntimeError) as error:
            reason = str(error).strip().rpartition("\n")[2].strip()
            raise StorageError(
                f"The weights in {inputs.saved.folder.address} do not fit {job.model.name}: "
                f"{reason} Use the model's code as it was in training."
            ) from error
        task.model.eval()
        del weights
        with torch.no_grad():
            yield task


def vectors_by_id(
    learned: Tensor, ids: Tensor, folder: RunFolder, graph: Entry, progress: Progress
) -> Tensor:
    """Pick this worker's learned vectors in another graph. A new id takes the mean."""
    nodes = as_table({"id": np.arange(graph.info["nodes"])}, graph)
    found = find_nodes(nodes, folder.read_table("ids.parquet"))
    if (new := np.count_nonzero(found < 0)) == len(found):
        raise DataError(
            "The model learned a vector for each node id, and the new graph has none of those "
            "ids. For other graphs, train on features or data.degrees, with model.embedding=0."
        )
    progress.note(
        "A node takes the vector that was learned for its id, so an id must name the same node as "
        f"then. {new:,} of {len(found):,} nodes were not in training, and take the mean."
    )
    rows = torch.from_numpy(found[ids.numpy()]).long()
    return torch.where(rows[:, None] >= 0, learned[rows], learned.mean(0))
