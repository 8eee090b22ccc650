"""The jobs that `model.name: auto` chooses from: a task's recipes under the user's own keys."""

from collections.abc import Callable
from dataclasses import dataclass, fields

from distgnn.config.files import overridden
from distgnn.config.job import AutoJob, Job
from distgnn.config.validate import validate
from distgnn.errors import JobError
from distgnn.models.registry import MODELS
from distgnn.prepare.stages import Prepared
from distgnn.progress import Progress
from distgnn.tasks.portfolios.base import Portfolio, Recipe


@dataclass(frozen=True)
class Candidate:
    """A resolved job, and its data in the cache."""

    name: str
    job: Job
    prepared: Prepared
    epoch_seconds: float = 0.0
    """The cost model's."""
    trial_epochs: int = 1
    may_win: bool = True


@dataclass(frozen=True)
class Race:
    candidates: tuple[Candidate, ...]
    seconds: float
    """The budget, by the cost model."""
    constant: Candidate | None

    def named(self, name: str) -> Candidate:
        return next(candidate for candidate in self.candidates if candidate.name == name)


def candidates_of(
    job: AutoJob,
    portfolio: Portfolio,
    resolve: Callable[[Job], tuple[Job, Prepared]],
    progress: Progress,
) -> list[Candidate]:
    """Resolve each recipe that can take the user's keys. Only those that have them all may win."""
    fewest = min((_lacking(job, recipe) for recipe in portfolio.recipes), key=len)
    if fewest:
        progress.note(f"Ignoring {', '.join(fewest)}: auto's candidates have no such setting.")
    found, refusals = list[Candidate](), []
    for recipe in portfolio.recipes:
        may_win = set(_lacking(job, recipe)) <= set(fewest)
        if not (may_win or (recipe.baseline and len(found) > 1)):
            continue
        settings = job.settings() | {"model": recipe.model, "train": recipe.train}
        try:
            own, prepared = resolve(validate(overridden(settings, job.given), Progress()))
        except JobError as refusal:  # such as a train.min_lr above this recipe's rate
            refusals.append(refusal)
            continue
        if all(own != other.job for other in found):
            pace = recipe.epoch_seconds(own), recipe.trial_epochs
            found.append(Candidate(recipe.name, own, prepared, *pace, may_win))
    if not found:
        raise refusals[0]
    return found


def _lacking(job: AutoJob, recipe: Recipe) -> list[str]:
    own = {f"model.{field.name}" for field in fields(MODELS[recipe.model["name"]])}
    return [key for key in job.given if key.startswith("model.") and key not in own]
