"""From a job with a search to its best settings."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from threading import Event
from typing import Any

from distgnn.config.files import JobSource, settings_of
from distgnn.config.search import read_search
from distgnn.errors import JobError, TrainingError
from distgnn.launch import choose, torchrun
from distgnn.progress import Progress
from distgnn.report.search import search_page
from distgnn.report.write import NAME, may_replace
from distgnn.runs.unscaled import KEY, comparable, is_unscaled, refuse_rescaling
from distgnn.storage.folder import open_folder
from distgnn.tuning.folder import SearchFolder, default_search_dir, identity_of
from distgnn.tuning.scheduler import TrialScheduler
from distgnn.tuning.shared_data import prepare_shared_data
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
    if torchrun.detected():
        raise JobError("tune starts its own workers. Run it without torchrun.")
    search, stop = read_search(settings_of(job, overrides), progress), Event()
    choose.resolve_cluster(search.job, progress)
    task = partial(prepare_shared_data, search)
    shared = choose.near_the_data(search.probes[0], task, progress, before_training=True)
    identity = identity_of(search, shared)

    def folder_named_by(settings: Mapping[str, Any]) -> SearchFolder:
        address = (
            search.job.run_dir or f"{Path.cwd()}/{default_search_dir(search, shared, settings)}"
        )
        return SearchFolder(open_folder(address), identity, list(search.space))

    folder, earlier = folder_named_by(identity), folder_named_by(comparable(identity, 1))
    with earlier.explaining():
        if is_unscaled(search.job) and earlier.first_format() == 1:
            folder = earlier
    with folder.claimed(stop, progress):
        if folder.first_format() == 1 and search.job.model.trainable:
            refuse_rescaling(search.settings, folder.address)
            search = read_search(settings_of(job, {**overrides, KEY: False}), Progress())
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
