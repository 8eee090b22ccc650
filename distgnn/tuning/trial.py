"""What is known of a trial once it has ended."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Any, Literal

from distgnn.metrics import merit


@dataclass(frozen=True)
class Trial:
    number: int
    """Trials count from 1."""
    values: dict[str, Any]
    """The value of each searched key."""
    state: Literal["complete", "stopped", "failed"]
    metric: str = ""
    checks: list[float] = field(default_factory=list)
    """The validation score at each check for early stopping that it reached."""
    valid: float | None = None
    valid_std: float | None = None
    test: float | None = None
    test_std: float | None = None
    runs: int | None = None
    epochs: int | None = None
    """The epochs of all runs together."""
    parameters: int | None = None
    epoch_seconds: float | None = None
    seconds: float | None = None
    error: str | None = None

    @property
    def merit(self) -> float:
        """The validation score, signed so that higher is better."""
        assert self.valid is not None
        return merit(self.metric, self.valid)


def best_of(trials: Iterable[Trial]) -> Trial | None:
    """Return the best complete trial, and of equal ones the earliest."""
    complete = (trial for trial in trials if trial.state == "complete")
    return max(complete, key=lambda trial: (trial.merit, -trial.number), default=None)
