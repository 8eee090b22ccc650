"""What `model.name: auto` chose. `run.json` holds it, beside the winner's own identity."""

from dataclasses import dataclass
from typing import Any

from distgnn.config.files import overridden
from distgnn.config.job import AutoJob, Job
from distgnn.config.validate import validate
from distgnn.progress import Progress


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

    def job_for(self, job: AutoJob) -> Job:
        """Return the winner's job, with this job's data, cluster and `train.epochs`."""
        settings = job.settings() | {"model": self.model, "train": self.train}
        free = ("train.epochs", "train.checkpoint_every", "train.tensorboard")
        given = {key: job.given[key] for key in free if key in job.given}
        return validate(overridden(settings, given), Progress())
