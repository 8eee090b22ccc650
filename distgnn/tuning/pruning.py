"""Median pruning: a trial ends at a check if it does worse than the median of earlier trials."""

import math
import statistics
from collections.abc import Sequence

from distgnn.metrics import merit
from distgnn.training.trainer import Callback, Record, Trainer
from distgnn.tuning.trial import Trial

CHECKS = (0.25, 0.5)
"""When to check, as shares of all the epochs of all a trial's runs."""
_MIN_TRIALS = 4


def pruning_thresholds(trials: Sequence[Trial]) -> tuple[float, ...]:
    """Return the merit that a new trial must have at each check."""
    thresholds = []
    for check in range(len(CHECKS)):
        merits = [merit(t.metric, t.checks[check]) for t in trials if len(t.checks) > check]
        thresholds.append(statistics.median(merits) if len(merits) >= _MIN_TRIALS else -math.inf)
    return tuple(thresholds)


class Pruner(Callback):
    """The trainer's callback in a trial. All workers hold the same scores, so they agree."""

    def __init__(self, thresholds: Sequence[float]) -> None:
        self._thresholds = thresholds
        self.scores: list[float] = []
        """The validation score at each check so far."""

    def on_epoch_end(self, trainer: Trainer, record: Record) -> None:
        state = trainer.state
        if "valid" in record and not state.is_finished:
            self._check(trainer, state.epoch / trainer.job.train.epochs, state.best["valid"])

    def on_run_end(self, trainer: Trainer) -> None:
        if not trainer.pruned:
            self._check(trainer, 1)

    def _check(self, trainer: Trainer, share: float, *unfinished: float) -> None:
        score = statistics.fmean([*(run["valid"] for run in trainer.runs), *unfinished])
        done = (trainer.run + share) / trainer.job.train.runs
        trainer.pruned = self.fails(done, trainer.task.metric, score)

    def fails(self, done: float, metric: str, score: float) -> bool:
        """Record the checks that are due once the share `done` of the trial is over."""
        while (check := len(self.scores)) < len(self._thresholds) and done >= CHECKS[check]:
            self.scores.append(score)
            if done < 1 and merit(metric, score) < self._thresholds[check]:
                return True
        return False
