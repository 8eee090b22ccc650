"""From a job with a search to its best settings."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from threading import Event
from typing import Any

from distgnn.api.jobs import prepare, train
from distgnn.config.files import JobSource, overridden, settings_of
from distgnn.config.job import AutoJob
from distgnn.config.released import comparable, resuming
from distgnn.config.search import Search, read_search
from distgnn.errors import JobError, TrainingError
from distgnn.launch import choose, ranks
from distgnn.progress import Progress
from distgnn.report.search import search_page
from distgnn.report.write import NAME, may_replace
from distgnn.runs.saved import open_run
from distgnn.storage.folder import open_folder
from distgnn.tuning.folder import SearchFolder, default_search_dir, identity_of
from distgnn.tuning.scheduler import TrialScheduler
from distgnn.tuning.shared_data import SharedData, prepare_shared_data
from distgnn.tuning.trial import Trial, best_of


@dataclass(frozen=True)
class Tuned:
    address: str
    trials: list[Trial]
    best: Trial

    @property
    def metric(self) -> str:
        return self.best.metric


def tune(job: JobSource, overrides: Mapping[str, Any], progress: Progress) -> Tuned:
    """Run the trials of the job's search that its folder does not hold yet."""
    if ranks.detected():
        raise JobError("tune starts its own workers. Run it without torchrun.")
    settings = _with_named_model(settings_of(job, overrides), progress)
    (search, shared, folder), stop = _open(settings, progress), Event()
    with folder.claimed(stop, progress):
        scheduler = TrialScheduler(search, shared, folder, progress)
        if scheduler.remaining:
            folder.begin(scheduler.trials)
            if may_replace(folder.files, NAME):
                folder.files.remove(NAME)
            progress.note(f"Searching {', '.join(search.space)} in {folder.address}")
            if scheduler.trials:
                progress.note(
                    f"Resuming: {len(scheduler.trials)} of {search.trials} trials are done."
                )
            launch = choose.trial_launcher(search, partial(folder.files.write, "ray.log"))
            launch(scheduler, progress, stop)
        else:
            progress.note("This search has already finished.")
        trials = scheduler.trials
        if not (best := best_of(trials)):
            raise TrainingError(
                f"Every trial failed, as {folder.address}/trials.csv shows. The first: "
                f"{trials[0].error}"
            )
        notes = dict.fromkeys(note for data in shared.values() for note in data.graph.info["notes"])
        if may_replace(folder.files, NAME):
            folder.files.write(NAME, search_page(search, trials, folder.address, list(notes)))
        else:
            progress.note(f"There is no report: distgnn did not write the {NAME} that is there.")
        folder.finish(trials, best, search.job_at(best.values))
    return Tuned(folder.address, trials, best)


def _with_named_model(settings: dict[str, Any], progress: Progress) -> dict[str, Any]:
    """If the job leaves its model to be chosen, have it chosen, and return the search of that."""
    search = read_search(settings, Progress())  # first, so that a faulty one fails at once
    names = search.space.get("model.name")
    if names and "auto" in names.extremes:
        raise JobError(f"{search.where}.model.name has auto. List the models by name.")
    if names or not isinstance(search.job, AutoJob):
        return settings
    progress.note("model.name is auto: choosing a model first, and then tuning that one.")
    base = search.job.run_dir
    alone = settings | {"search": None, "run_dir": base and f"{base}/auto"}
    inputs = prepare(alone, {}, progress)
    job = open_run(train(alone, {}, progress).run_dir).job if inputs.race else inputs.job
    if job.model.search_space is None:
        raise JobError(
            f"auto chose {job.model.name}, which has nothing to tune. Use it as it is, or set "
            "model.name to tune another model."
        )
    return settings | {key: job.settings()[key] for key in ("model", "train")}


def _open(
    settings: Mapping[str, Any], progress: Progress
) -> tuple[Search, SharedData, SearchFolder]:
    """Prepare the search and find its folder, as release 0.1.0 would if that began it."""

    def prepared(search: Search) -> SharedData:
        task = partial(prepare_shared_data, search)
        return choose.near_the_data(search.probes[0], task, progress, before_training=True)

    search, shared = read_search(settings, progress), None
    choose.resolve_cluster(search.job, progress)
    if not (address := search.job.run_dir):
        shared = prepared(search)
        address = _default_dir(search, shared, 1)
    with (earlier := SearchFolder(open_folder(address), {}, [])).explaining():
        if earlier.first_format() == 1:
            settings = overridden(settings, resuming(settings, address))
            search, shared = read_search(settings, Progress()), None
    shared = shared or prepared(search)
    files = open_folder(search.job.run_dir or _default_dir(search, shared, 2))
    return search, shared, SearchFolder(files, identity_of(search, shared), list(search.space))


def _default_dir(search: Search, shared: SharedData, first_format: int) -> str:
    identity = comparable(identity_of(search, shared), first_format)
    return f"{Path.cwd()}/{default_search_dir(search, shared, identity)}"
