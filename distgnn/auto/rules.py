"""The rules of the race: successive halving within a budget. Nothing here trains a model."""

import math
import statistics
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field

# For each round: its share of the budget that is left, the multiple of an entrant's trial epochs
# that it goes up to, and how many go on.
ROUNDS = ((0.35, 1, 4), (0.35, 2, 2), (0.5, 4, 1))
_WINDOW = 10


@dataclass
class Entrant:
    """A candidate's standing in the race."""

    name: str
    trial_epochs: int
    most_epochs: int
    epoch_seconds: float
    may_win: bool = True
    epochs: int = 0
    spent: float = 0.0
    merits: list[float] = field(default_factory=list)
    """Each validation score so far, signed so that higher is better."""
    stopped: bool = False
    """Whether it no longer improves."""
    failure: str | None = None

    @property
    def merit(self) -> float:
        """The best mean of successive scores. One lucky epoch counts for little in it."""
        count = min(_WINDOW, math.ceil(len(self.merits) / 4))
        starts = range(len(self.merits) - count + 1)
        return max(statistics.fmean(self.merits[start : start + count]) for start in starts)

    @property
    def trial_seconds(self) -> float:
        return self.trial_epochs * self.epoch_seconds

    def reach(self, seconds: float) -> int:
        """Return the epoch that so many more seconds take it to."""
        return min(self.most_epochs, self.epochs + max(0, int(seconds / self.epoch_seconds)))


Heat = Callable[[Entrant, int], None]
"""Trains an entrant on, up to this epoch at most, and brings its standing up to date."""


def run_race(
    entrants: Sequence[Entrant], seconds: float, heat: Heat, validation_rows: int | None = None
) -> tuple[Entrant, int] | None:
    """Return the winner and the epochs that it may train in all, unless every entrant failed."""

    def left() -> float:
        return seconds - sum(entrant.spent for entrant in entrants)

    alive = [entrant for entrant in entrants if not entrant.failure]
    typical = statistics.median_low(entrant.trial_seconds for entrant in entrants)
    for share, multiple, survivors in ROUNDS:
        kept = left() * (1 - share)
        # The cheapest go first, so that the others get what those leave.
        due = sorted((e for e in alive if not e.stopped), key=lambda e: e.trial_seconds)
        for done, entrant in enumerate(due):
            # A cheap one may start slowly, so it gets the time of a typical one.
            usual = entrant.reach(multiple * typical - entrant.spent)
            affordable = entrant.reach((left() - kept) / (len(due) - done))
            epochs = max(1, min(max(multiple * entrant.trial_epochs, usual), affordable))
            if epochs > entrant.epochs:
                heat(entrant, epochs)
        # One that was dropped comes back if those ahead of it have failed.
        able = [entrant for entrant in entrants if entrant.may_win and not entrant.failure]
        alive = _ranked(able, validation_rows)[:survivors]
    if not alive:
        return None
    # If it has stopped, the limit is for its other runs.
    return alive[0], alive[0].reach(seconds / 2 if alive[0].stopped else left())


def _ranked(entrants: Sequence[Entrant], rows: int | None) -> list[Entrant]:
    """Rank by merit, but keep the given order where a lead is under half a standard error."""
    merits, ranked = [(entrant, entrant.merit) for entrant in entrants], []
    while merits:
        best = max(merit for _, merit in merits)
        # A row's variance: that of a share or, for an error, that of a normal one's size.
        variance = max(0, best * (1 - best)) if best >= 0 else best**2 / 2
        enough = best - (math.sqrt(variance / rows) / 2 if rows else 0)
        ranked.append(merits.pop(next(i for i, m in enumerate(merits) if m[1] >= enough))[0])
    return ranked
