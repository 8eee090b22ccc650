"""The data that a saved model is to run on, in the cache: its training graph, or a new one."""

from dataclasses import dataclass, replace
from typing import Any, NoReturn

from distgnn.cache.entry import Entry
from distgnn.cache.remote import open_cache
from distgnn.cache.store import Cache
from distgnn.config.job import Job
from distgnn.data.source import Source
from distgnn.errors import DataError, JobError
from distgnn.models.labelprop import LabelPropConfig
from distgnn.models.options import TrainedConfig
from distgnn.prepare.graph import graph_stage
from distgnn.prepare.source import open_source
from distgnn.prepare.stages import Prepared, prepare_stages
from distgnn.progress import Progress
from distgnn.training.assemble import needs_of
from distgnn.training.saved import SavedRun

_TRAINING_KEYS = ("label", "label_kind", "split_column", "graphs", "folds", "max_graphs")


@dataclass(frozen=True)
class ModelInputs:
    """All that a worker needs to put a saved model on its share of a graph."""

    saved: SavedRun
    job: Job
    prepared: Prepared
    new: bool
    """Whether this is other than the training graph. It then has no labels and no split."""

    @property
    def is_collection(self) -> bool:
        return "graphs" in self.prepared.graph.info


def prepare_saved(saved: SavedRun, job: Job, named: bool, progress: Progress) -> ModelInputs:
    """`job` is from `saved.job_with`, and `named` says whether the user has named any data.

    The training files are known by their content, wherever they now lie.
    """
    cache, needs = open_cache(job.cache_dir, progress), needs_of(job)
    if not named:
        source = _training_source(cache, saved)
    else:
        try:
            source, content = open_source(cache, job.data)
        except DataError:  # such as a table of labels that is gone, which new data does not need
            content = None
        if content != saved.content:
            return _new_graph(cache, saved, job, progress)
    graph = graph_stage(cache, source, saved.content)
    return ModelInputs(saved, job, prepare_stages(cache, graph, needs, source.name), False)


def with_all_edges(inputs: ModelInputs, progress: Progress) -> ModelInputs:
    """For a link model: messages also pass over the edges that training held out."""
    cache = open_cache(inputs.job.cache_dir, progress)
    return replace(inputs, prepared=_unsplit(cache, inputs.job, inputs.prepared.graph, "the graph"))


def _training_source(cache: Cache, saved: SavedRun) -> Source:
    paths = saved.job.data.paths()
    keys = " ".join(f"data.{key}=..." for key in paths or ["path"])
    try:
        source, content = open_source(cache, saved.job.data)
    except DataError as error:
        reason = error

        def gone() -> NoReturn:
            raise DataError(
                f"The run's training data is neither in the cache nor where it was. If it has "
                f"moved, add {keys} ({reason})"
            )

        return Source("the training data", "gone", (), "node", gone)
    if content != saved.content:
        files = ", ".join(paths.values()) or source.name
        raise DataError(
            f"The training data has changed since the run ({files}). Add {keys} to name the "
            "original files, or to use these as a new graph."
        )
    return source


def _new_graph(cache: Cache, saved: SavedRun, job: Job, progress: Progress) -> ModelInputs:
    job = _without_labels(job, saved, progress)
    encoding: dict[str, Any] = saved.folder.read_model()[1]["encoding"]
    if "level" in encoding and job.model.name != "gatedgcn":
        encoding["edge_columns"] = []  # which no other model reads
    unused: dict[str, Any] = dict.fromkeys(_TRAINING_KEYS)
    source, content = open_source(cache, replace(job.data, **unused), encoding)
    graph = graph_stage(cache, source, content)
    sizes = f"{graph.info['nodes']:,} nodes, {graph.info['edges']:,} edges"
    for note in [f"{source.name}, a new graph: {sizes}", *graph.info["notes"]]:
        progress.note(note)
    return ModelInputs(saved, job, _unsplit(cache, job, graph, source.name), True)


def _without_labels(job: Job, saved: SavedRun, progress: Progress) -> Job:
    """The job for a new graph, whose labels are never read."""
    advice = f"train on it: distgnn train {saved.folder.address}/job.yaml, with its data.* keys."
    if isinstance(job.model, LabelPropConfig):
        raise JobError(
            "labelprop learns nothing that carries over to a new graph. To spread that graph's "
            f"own labels, {advice}"
        )
    if not isinstance(job.model, TrainedConfig) or not job.model.correct_and_smooth:
        return job
    progress.note(
        "Leaving out Correct & Smooth, which needs training labels: these are the model's own "
        f"predictions. To use the new graph's labels, {advice}"
    )
    return replace(job, model=replace(job.model, correct_and_smooth=False))


def _unsplit(cache: Cache, job: Job, graph: Entry, name: str) -> Prepared:
    needs = needs_of(job)
    prepared = prepare_stages(cache, graph, replace(needs, links=None), name)
    return replace(prepared, links=graph) if needs.links else prepared
