"""The jobs that `model.name: auto` chooses from: a task's recipes under the user's own keys."""

from collections.abc import Callable
from dataclasses import dataclass, fields

from distgnn.config.files import overridden
from distgnn.config.job import AutoJob, Job
from distgnn.config.search import value_of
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
    validation_rows: int | None
    splits: int
    """How many runs have a race of their own."""

    def named(self, name: str) -> Candidate:
        return next(candidate for candidate in self.candidates if candidate.name == name)


def candidates_of(
    job: AutoJob,
    portfolio: Portfolio,
    fill: Callable[[Job], Job],
    prepare: Callable[[Progress, Job], tuple[Job, Prepared]],
    progress: Progress,
) -> list[Candidate]:
    """Prepare each recipe that can take the user's keys. Only those that keep them all may win.

    `fill` resolves a job's keys and builds nothing.
    """
    recipes = portfolio.recipes
    unkept = [{*_lacking(job, recipe), *_reset(job, recipe, fill)} for recipe in recipes]
    fewest = min(unkept, key=len)
    if unknown := _lacking(job, recipes[unkept.index(fewest)]):
        progress.note(f"Ignoring {', '.join(unknown)}: auto's candidates have no such setting.")
    found, refusals = list[Candidate](), []
    for recipe, keys in zip(recipes, unkept, strict=True):
        may_win = keys == fewest
        if not (may_win or (recipe.baseline and len(found) > 1)):
            continue
        try:
            own, prepared = prepare(progress if may_win else Progress(), _job_of(job, recipe))
        except JobError as refusal:  # such as a train.min_lr above this recipe's rate
            refusals.append(refusal)
            continue
        if all(own != other.job for other in found):
            pace = recipe.epoch_seconds(own), recipe.trial_epochs
            found.append(Candidate(recipe.name, own, prepared, *pace, may_win))
    if not found:
        raise refusals[0]
    return found


def _job_of(job: AutoJob, recipe: Recipe) -> Job:
    settings = job.settings() | {"model": recipe.model, "train": recipe.train}
    return validate(overridden(settings, job.given), Progress())


def _lacking(job: AutoJob, recipe: Recipe) -> list[str]:
    own = {f"model.{field.name}" for field in fields(MODELS[recipe.model["name"]])}
    return [key for key in job.given if key.startswith("model.") and key not in own]


def _reset(job: AutoJob, recipe: Recipe, fill: Callable[[Job], Job]) -> list[str]:
    """Find the user's keys that the recipe's model has, but would not use on this data."""
    try:
        filled = fill(_job_of(job, recipe))
    except JobError:  # `prepare` meets it again
        return []
    # train.epochs is only a limit.
    given = {k: v for k, v in job.given.items() if v is not None and k != "train.epochs"}
    return [key for key, value in given.items() if value_of(filled, key) != value]
