"""From a job to a finished run."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial
from pathlib import Path
from threading import Event
from typing import Any

from markupsafe import Markup

from distgnn.api.callbacks import Callback, WithCallbacks, check_callbacks
from distgnn.api.inference import draw_explanations
from distgnn.api.run import Run
from distgnn.auto.worker import race_on_worker
from distgnn.config.files import JobSource, overridden, settings_of, to_yaml
from distgnn.config.identity import default_run_dir
from distgnn.config.job import AutoJob, Job
from distgnn.config.released import kept, resuming
from distgnn.config.resolve import Inputs, content_of, resolve
from distgnn.config.validate import validate
from distgnn.errors import JobError, StorageError
from distgnn.launch import choose, rehearsal
from distgnn.launch.ray.jobs import Jobs
from distgnn.launch.work import Work
from distgnn.progress import Progress
from distgnn.report.scalars import check_tensorboard, with_scalars
from distgnn.report.write import NAME, report_quietly
from distgnn.runs.folder import RunFolder
from distgnn.runs.origin import stage_parts
from distgnn.runs.restore import ModelInputs
from distgnn.runs.saved import open_run
from distgnn.runs.warm import WarmWriter, origin_for, with_earlier_keys
from distgnn.runs.writer import RunWriter
from distgnn.signals import deferred_signals
from distgnn.storage.address import is_remote
from distgnn.storage.folder import open_folder
from distgnn.training.summary import versions
from distgnn.training.trainer import train_on_worker


def prepare(job: JobSource, overrides: Mapping[str, Any], progress: Progress) -> Inputs:
    """Build the cache entries that the job needs and that are missing."""
    settings = with_earlier_keys(settings_of(job, overrides), progress)
    return _prepare(validate(settings, progress), progress)


def train(
    job: JobSource,
    overrides: Mapping[str, Any],
    progress: Progress,
    callbacks: Sequence[Callback] = (),
) -> Run:
    """Train the job, or go on with it where its run folder holds an unfinished run."""
    check_callbacks(callbacks)

    def on_main(launcher: choose.Launcher) -> Run:
        settings = with_earlier_keys(settings_of(job, overrides), progress)
        loaded = validate(settings, progress)
        if settings.get("search"):
            progress.note("Ignoring search: it is for distgnn tune.")
        check_tensorboard(loaded)
        loaded = replace(loaded, cluster=choose.resolve_cluster(loaded, progress))
        return _train(_prepare_to_train(loaded, settings, progress), launcher, progress, callbacks)

    return choose.on_main_rank(on_main)


def submit(job: JobSource, overrides: Mapping[str, Any], address: str, progress: Progress) -> str:
    """Start the job on the cluster whose dashboard is at `address`. Returns the job's id there."""
    settings = overridden(settings_of(job, overrides), {"cluster.address": "auto"})
    loaded = validate(settings, progress)
    paths = {f"data.{key}": settings["data"][key] for key in loaded.data.paths()}
    paths["train.init_from"] = loaded.train.init_from and settings["train"]["init_from"]
    for key, path in (paths | {key: settings.get(key) for key in ("cache_dir", "run_dir")}).items():
        if path and not is_remote(str(path)) and not str(path).startswith(("/", "~")):
            raise JobError(
                f"{key} is {path}, which is relative to this machine, and submit ships no data. "
                "Give an s3:// address, or the absolute path that the cluster's hosts see."
            )
    return Jobs(address).submit(to_yaml(settings), choose.own_modules(loaded))


def _prepare(job: Job, progress: Progress, before_training: bool = False) -> Inputs:
    task = partial(_resolve, job, str(Path.cwd()))
    return choose.near_the_data(job, task, progress, before_training)


def _resolve(job: Job, here: str, progress: Progress) -> Inputs:
    return resolve(job, here, progress, origin=origin_for(job), expect=rehearsal.expect)


def _prepare_to_train(job: Job, settings: Mapping[str, Any], progress: Progress) -> Inputs:
    """Prepare the job, as release 0.1.0 would if that began its run folder."""
    address = job.run_dir or _released_default_dir(job, settings)
    if address and RunFolder(open_folder(address)).is_of_format_1():
        earlier = validate(overridden(settings, resuming(settings, address)), Progress())
        progress.note(f"Release 0.1.0 began {address}, so its defaults apply there.")
        job = replace(earlier, cluster=job.cluster)
    return _prepare(job, progress, before_training=True)


def _released_default_dir(job: Job, settings: Mapping[str, Any]) -> str | None:
    """Name the job's default folder in that release, if it ran this model on this data here."""
    contents = set()
    for record in Path.cwd().glob(f"runs/*-{job.model.slug}-*/run.json"):
        with suppress(StorageError):  # it may be another job's
            if (folder := RunFolder.open(record.parent)).is_of_format_1():
                contents.add(folder.identity()["data"])
    if (
        not contents
        or job.train.init_from
        or choose.near_the_data(job, partial(content_of, job), Progress()) not in contents
    ):
        return None
    inputs = _prepare(validate(overridden(settings, kept(settings)), Progress()), Progress())
    return f"{Path.cwd()}/{default_run_dir(inputs.job, inputs.data_name, inputs.content, 1)}"


def _train(
    inputs: Inputs, launcher: choose.Launcher, progress: Progress, callbacks: Sequence[Callback]
) -> Run:
    job, stop = inputs.job, Event()
    assert job.run_dir is not None
    folder = RunFolder(open_folder(job.run_dir), inputs.prepared.graph)
    launch = launcher(job, partial(folder.files.write, "ray.log"))

    def explained(run_dir: str) -> Markup:
        restored = ModelInputs(open_run(run_dir), job, inputs.prepared, False)
        return draw_explanations(restored, progress)

    with folder.claimed(job, inputs.content, stop, progress):
        if isinstance(job, AutoJob) and (choice := folder.choice()):
            inputs = _prepare(choice.job_for(job), Progress())
            job = inputs.job
        damaged = folder.damaged()
        earlier = None if "metrics.json" in damaged else folder.metrics()
        finished = earlier["epochs"] if earlier else folder.identity().get("epochs", 0)
        if earlier and finished == job.train.epochs and damaged in ([], ["job.yaml"]):
            if damaged:
                progress.note("job.yaml is damaged or missing. Writing it again.")
                folder.restore_job(job, progress)
            _say_finished(earlier, bool(callbacks), progress)
            if not folder.files.has(NAME):
                report_quietly(folder.address, explained, progress)
            return Run(folder.address, earlier, True)
        for name in damaged:
            progress.note(f"{name} is damaged or missing. Restoring it from the checkpoints.")
        origin = origin_for(job)
        folder.begin(job, finished, progress)
        progress.note(f"Training in {folder.address}")
        with deferred_signals(stop), with_scalars(job, folder.files, progress) as shown:
            watched = WithCallbacks(shown, callbacks)
            metrics = launch(_work(job, inputs, folder, finished), watched, stop)
            metrics |= {"cache": inputs.prepared.outcomes, "versions": versions()}
            if choice := folder.choice():
                metrics = choice.added_to(metrics)
                if isinstance(job, AutoJob) and inputs.race:
                    job = choice.job_for(job)
                    inputs = replace(inputs, prepared=inputs.race.named(choice.name).prepared)
            metrics["notes"] = [*inputs.prepared.graph.info["notes"], *_unfinished(job, metrics)]
            if earlier and all(earlier[key] == metrics[key] for key in ("epochs", "runs")):
                metrics = earlier  # restored: keep the times and workers of the training itself
            stage_parts(folder, job, inputs.prepared, origin)
            folder.finish(job, metrics, earlier)

    report_quietly(folder.address, explained, progress)
    return Run(folder.address, metrics, True)


def _say_finished(metrics: Mapping[str, Any], has_callbacks: bool, progress: Progress) -> None:
    """Callbacks are no part of a run's identity, so with others it may not be what was meant."""
    cut_short = metrics.get("ended_by_callback")
    how = ", cut short by a callback" if cut_short else ", so no callback is called" * has_callbacks
    say = progress.warning if how else progress.note
    say(f"This run has already finished{how}. To train it again, set a new run_dir.")


def _work(job: Job, inputs: Inputs, folder: RunFolder, finished_epochs: int) -> Work:
    if isinstance(job, AutoJob) and inputs.race:
        return partial(race_on_worker, job, inputs.race, folder)
    if choice := folder.choice():
        job = choice.left_to_train(job)
    writer = (WarmWriter if job.train.init_from else RunWriter)(folder, finished_epochs)
    return partial(train_on_worker, job, inputs.prepared, writer)


def _unfinished(job: Job, metrics: Mapping[str, Any]) -> list[str]:
    """Say so if the saved model's best epoch was its last."""
    if not job.model.trainable or metrics["best_epoch"] < job.train.epochs:
        return []
    advice = f"distgnn train RUN/job.yaml run_dir=RUN train.epochs={2 * job.train.epochs}"
    return [f"The best epoch was the last, so the model was still improving. To go on: {advice}"]
