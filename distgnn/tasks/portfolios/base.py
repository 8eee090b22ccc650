"""What a task offers to `model.name: auto`."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

from distgnn.models.base import ModelConfig

if TYPE_CHECKING:
    from distgnn.config.job import Job


@dataclass(frozen=True)
class Recipe:
    """A model and how to train it. The user's own keys replace these."""

    name: str
    model: Mapping[str, Any]
    train: Mapping[str, Any] = field(default_factory=dict)
    """`epochs` is the most that it may get."""
    epoch_seconds: Callable[["Job"], float] = lambda _: 1.0
    """Estimates one core's time for an epoch of its job, from sizes alone."""
    baseline: bool = False
    """Whether it races for comparison even where it lacks one of the user's keys."""
    trial_epochs: int = 50
    """After how many epochs it can first be judged."""


@dataclass(frozen=True)
class Portfolio:
    """Recipes, the one to prefer among equals first. A single one is trained without a race."""

    recipes: tuple[Recipe, ...]
    seconds: float = 0.0
    """The budget of a race and of its winner's first run, by `Recipe.epoch_seconds`."""
    constant: ModelConfig | None = None
    """A model that learns nothing, to show beside the candidates. Its name is its title."""
    validation_rows: int | None = None
    """How many rows a validation score rests on, which says what lead is more than noise."""
    splits: int = 1
    """The number of runs, if their splits differ: one's validation rows are another's test rows."""
