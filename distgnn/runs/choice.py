"""What `model.name: auto` chose. `run.json` holds it, beside the winner's own identity."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from distgnn.config.files import overridden
from distgnn.config.job import AutoJob, Job
from distgnn.config.validate import validate
from distgnn.progress import Progress
from distgnn.training.summary import averages


@dataclass(frozen=True)
class Choice:
    name: str
    asked: dict[str, Any]
    """The identity of the job that was raced for."""
    model: dict[str, Any]
    train: dict[str, Any]
    """The winner's sections."""
    results: dict[str, Any]
    """What the race adds to `metrics.json`."""
    other_runs: list[dict[str, Any]]
    """The finished runs after the first, if each had a split and so a race of its own."""

    def left_to_train(self, winner: Job) -> Job:
        return winner.with_values("train", runs=1) if self.other_runs else winner

    def added_to(self, metrics: Mapping[str, Any]) -> dict[str, Any]:
        """Return the winner's metrics with the race's results, and the other splits' runs."""
        if not self.other_runs:
            return {**metrics, **self.results}
        runs = [{"model": self.name, **metrics["runs"][0]}, *self.other_runs]
        return {**metrics, **self.results, **averages(runs), "runs": runs}

    def job_for(self, job: AutoJob) -> Job:
        """Return the winner's job, with this job's data, cluster and `train.epochs`."""
        settings = job.settings() | {"model": self.model, "train": self.train}
        free = ("train.epochs", "train.checkpoint_every", "train.tensorboard")
        given = {key: job.given[key] for key in free if key in job.given}
        return validate(overridden(settings, given), Progress())
