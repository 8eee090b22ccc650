"""The steps of a job, joined. The commands call these."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from threading import Event
from typing import Any, TypeVar

import pyarrow as pa

from distgnn.errors import JobError
from distgnn.explain.answer import explanation
from distgnn.explain.inquiry import Inquiry
from distgnn.graph.team import Team
from distgnn.job.files import overridden, read_job, to_yaml
from distgnn.job.job import ClusterOptions, Job
from distgnn.job.validate import validate
from distgnn.launch import choose, torchrun
from distgnn.launch.ray_jobs import Jobs
from distgnn.launch.resources import resources_for
from distgnn.launch.signals import deferred_signals
from distgnn.launch.work import Launch
from distgnn.predict.delivery import check_target, delivering
from distgnn.predict.output import is_csv, write_pieces
from distgnn.predict.pairs import pairs_stage
from distgnn.predict.question import Question
from distgnn.predict.worker import Errand, answer
from distgnn.progress import Progress
from distgnn.report.explanations import explanations
from distgnn.report.markup import Html
from distgnn.report.scalars import check_tensorboard, with_scalars
from distgnn.report.write import report_quietly, write_report
from distgnn.storage.address import absolute, is_remote
from distgnn.storage.folder import open_folder
from distgnn.training.folder import RunFolder
from distgnn.training.inputs import Inputs, prepare_inputs
from distgnn.training.saved import open_run
from distgnn.training.saved_data import ModelInputs, prepare_saved, with_all_edges
from distgnn.training.summary import versions
from distgnn.training.worker import Assignment, work

Result = TypeVar("Result")
JobSource = str | Path | Mapping[str, Any]
"""A job file, the name of a shipped job, or the settings themselves."""


@dataclass(frozen=True)
class Run:
    address: str
    metrics: dict[str, Any]

    @property
    def path(self) -> Path:
        return Path(self.address)


def prepare(job: JobSource, overrides: Mapping[str, Any], progress: Progress) -> Inputs:
    """Build the cache entries that the job needs and that are missing."""
    return _prepare(validate(settings_of(job, overrides), progress), progress)


def train(job: JobSource, overrides: Mapping[str, Any], progress: Progress) -> Run:
    """Train the job, or go on with it where its run folder holds an unfinished run."""

    def lead(launcher: Callable[[ClusterOptions], Launch] | None) -> Run:
        loaded = validate(settings_of(job, overrides), progress)
        check_tensorboard(loaded)
        launch = None
        if launcher:
            loaded = replace(loaded, cluster=torchrun.cluster_of(loaded.cluster))
            launch = launcher(loaded.cluster)
        elif not loaded.cluster.address:
            resources_for(loaded.cluster)  # refuse now what would be refused after preparing
        return _train(_prepare(loaded, progress, before_training=True), launch, progress)

    return torchrun.run(lead) if torchrun.detected() else lead(None)


def submit(job: JobSource, overrides: Mapping[str, Any], address: str, progress: Progress) -> str:
    """Start the job on the cluster whose dashboard is at `address`. Returns the job's id there."""
    settings = overridden(settings_of(job, overrides), {"cluster.address": "auto"})
    loaded = validate(settings, progress)
    paths = {f"data.{key}": settings["data"][key] for key in loaded.data.paths()}
    for key, path in (paths | {key: settings.get(key) for key in ("cache_dir", "run_dir")}).items():
        if path and not is_remote(str(path)) and not str(path).startswith(("/", "~")):
            raise JobError(
                f"{key} is {path}, which is relative to this machine, and submit ships no data. "
                "Give an s3:// address, or the absolute path that the cluster's hosts see."
            )
    return Jobs(address).submit(to_yaml(settings), choose.own_modules(loaded))


def reopen(
    run_dir: str | Path, overrides: Mapping[str, Any], trust_code: bool, progress: Progress
) -> ModelInputs:
    """A finished run, with its training graph in the cache, or the graph that `overrides` name."""
    saved = open_run(run_dir)
    job, named = saved.job_with(overrides), bool(overridden({}, overrides).get("data"))
    saved.check_code(trust_code, progress)
    if not job.cluster.address:
        resources_for(job.cluster)
    return _near_the_data(job, partial(prepare_saved, saved, job, named), progress)


def predict(
    run_dir: str | Path,
    out: str,
    question: Question,
    overrides: Mapping[str, Any],
    trust_code: bool,
    progress: Progress,
) -> int:
    """Write a finished run's answer to the file `out`. Returns the number of its rows."""

    def lead(launcher: Callable[[ClusterOptions], Launch] | None) -> int:
        csv, target = is_csv(out), absolute("--out", out)
        inputs = reopen(run_dir, overrides, trust_code, progress)
        question.check(inputs)
        check_target(target, inputs, question.pairs)
        if question.all_edges:
            inputs = _near_the_data(inputs.job, partial(with_all_edges, inputs), progress)
        pairs = pairs_stage(question.pairs, inputs, progress) if question.pairs else None
        job, errand = inputs.job, Errand(inputs, question, pairs, csv)
        launch = launcher(torchrun.cluster_of(job.cluster)) if launcher else choose.launcher(job)
        with delivering(target, inputs) as (folder, name):
            return int(launch(partial(answer, errand, folder, name), progress, Event()))

    return torchrun.run(lead) if torchrun.detected() else lead(None)


def explain(
    run_dir: str | Path, inquiry: Inquiry, overrides: Mapping[str, Any], progress: Progress
) -> Iterator[pa.Table]:
    """A table that explains a finished run, a piece at a time."""
    return explanation(_to_explain(run_dir, inquiry, overrides, progress), inquiry, progress)


def write_explanation(
    run_dir: str, out: str, inquiry: Inquiry, overrides: Mapping[str, Any], progress: Progress
) -> int:
    """Write that table to the file `out`. Returns the number of its rows."""
    csv, target = is_csv(out), absolute("--out", out)
    inputs = _to_explain(run_dir, inquiry, overrides, progress)
    check_target(target, inputs, None)
    with delivering(target, inputs) as (folder, name), folder.writing(name) as draft:
        return write_pieces(draft, explanation(inputs, inquiry, progress), csv)


def _to_explain(
    run_dir: str | Path, inquiry: Inquiry, overrides: Mapping[str, Any], progress: Progress
) -> ModelInputs:
    inquiry.table_for(open_run(run_dir).job)  # refuse now what would be refused after preparing
    return reopen(run_dir, overrides, False, progress)


def report(
    run_dirs: Sequence[str], out: str | None, overrides: Mapping[str, Any], progress: Progress
) -> str:
    """Draw one run's page, or a comparison of several. Returns where it is."""

    def explained(run_dir: str) -> Html:
        return _explanations(reopen(run_dir, overrides, False, progress), progress)

    return write_report(run_dirs, out, explained, progress)


def settings_of(job: JobSource, overrides: Mapping[str, Any]) -> dict[str, Any]:
    settings = job if isinstance(job, Mapping) else read_job(job)
    # Applied to nothing first, so that a job file may use dotted keys too.
    return overridden(overridden({}, settings), overrides)


def _prepare(job: Job, progress: Progress, before_training: bool = False) -> Inputs:
    task = partial(prepare_inputs, job, str(Path.cwd()))
    return _near_the_data(job, task, progress, before_training)


def _near_the_data(
    job: Job, task: Callable[[Progress], Result], progress: Progress, before_training: bool = False
) -> Result:
    if not job.cluster.address:
        return task(progress)
    launch = choose.preparer(job, before_training)
    result: Result = launch(partial(_as_work, task), progress, Event())
    return result


def _explanations(inputs: ModelInputs, progress: Progress) -> Html:
    return _near_the_data(inputs.job, partial(explanations, inputs), progress)


def _as_work(task: Callable[[Progress], Any], _: Team, progress: Progress, __: Event) -> Any:
    return task(progress)


def _train(inputs: Inputs, launch: Launch | None, progress: Progress) -> Run:
    job, stop = inputs.job, Event()
    assert job.run_dir is not None
    folder = RunFolder(open_folder(job.run_dir), inputs.prepared.graph)
    launch = launch or choose.launcher(job, partial(folder.files.write, "ray.log"))
    with folder.claimed(job, inputs.content, stop, progress):
        if (metrics := folder.metrics()) and metrics["epochs"] == job.train.epochs:
            progress.note("This run has already finished. To train it again, set a new run_dir.")
            return Run(folder.address, metrics)
        folder.begin(job)
        progress.note(f"Training in {folder.address}")
        with deferred_signals(stop), with_scalars(job, folder.files, progress) as shown:
            metrics = launch(partial(work, Assignment(job, inputs.prepared, folder)), shown, stop)
            metrics |= {"cache": inputs.prepared.outcomes, "versions": versions()}
            metrics["notes"] = inputs.prepared.graph.info["notes"]
            folder.finish(metrics)

    def explained(run_dir: str) -> Html:
        return _explanations(ModelInputs(open_run(run_dir), job, inputs.prepared, False), progress)

    report_quietly(folder.address, explained, progress)
    return Run(folder.address, metrics)
