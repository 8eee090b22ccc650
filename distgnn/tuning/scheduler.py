"""The trial scheduler: which trials may start, given those that have ended.

Trial n learns from trials 1 to n − `parallel`, and waits for them. It ignores any later one that
happens to have ended. So neither timing nor a restart changes a search.
"""

from collections.abc import Callable, Iterator
from functools import partial

from distgnn.config.files import as_typed
from distgnn.config.search import Search
from distgnn.errors import DistgnnError, JobError, StorageError
from distgnn.metrics import as_text
from distgnn.progress import Progress
from distgnn.tuning.folder import SearchFolder
from distgnn.tuning.proposals import Values, grid_point, propose
from distgnn.tuning.pruning import pruning_thresholds
from distgnn.tuning.shared_data import SharedData
from distgnn.tuning.trial import Trial, best_of
from distgnn.tuning.worker import run_trial


class TrialScheduler:
    def __init__(
        self, search: Search, data: SharedData, folder: SearchFolder, progress: Progress
    ) -> None:
        self._search, self._data, self._folder, self._progress = search, data, folder, progress
        stored = folder.trials()
        if search.grid or not best_of(stored):  # no result rests on a failure, so try those again
            stored = [trial for trial in stored if trial.state != "failed"]
        self._ended = {trial.number: trial for trial in stored}
        self._running: dict[int, Values] = {}

    @property
    def trials(self) -> list[Trial]:
        return [self._ended[number] for number in sorted(self._ended)]

    @property
    def remaining(self) -> int:
        return len(self._pending())

    def ready(self) -> Iterator[tuple[int, Callable[..., Trial]]]:
        """Yield each trial that can start now and has not been handed out, with its work."""
        search = self._search
        for number in self._pending():
            if number in self._running:
                continue
            sources = range(0) if search.grid else range(1, number - search.parallel + 1)
            enough_queued = len(self._running) >= 2 * search.parallel
            if enough_queued or any(source in self._running for source in sources):
                return
            known = [self._ended[source] for source in sources]
            values = self._running[number] = self._values(number, known)
            try:
                job = search.job_at(values)
            except JobError as error:
                self.record(number, error)
                continue
            thresholds = pruning_thresholds(known) if search.stop_early else ()
            trial = Trial(number, values, "complete")
            yield number, partial(run_trial, trial, job, self._data.get(job.data), thresholds)

    def record(self, number: int, outcome: Trial | DistgnnError) -> None:
        if isinstance(outcome, StorageError):  # which is no fault of the trial's values
            raise outcome
        values = self._running.pop(number)
        if isinstance(outcome, DistgnnError):
            outcome = Trial(number, values, "failed", error=str(outcome))
        self._ended[number] = outcome
        self._folder.save(self.trials)
        self._progress.note(self._describe(outcome))

    def _pending(self) -> list[int]:
        return [number for number in range(1, self._search.trials + 1) if number not in self._ended]

    def _values(self, number: int, known: list[Trial]) -> Values:
        if self._search.grid:
            return grid_point(self._search.space, number)
        # Later trials too, which may have ended before a restart with another `parallel`.
        taken = [*self._running.values(), *(trial.values for trial in self._ended.values())]
        return propose(self._search, number, known, taken)

    def _describe(self, trial: Trial) -> str:
        values = " ".join(f"{key}={as_typed(value)}" for key, value in trial.values.items())
        start = f"trial {trial.number}/{self._search.trials}"
        if trial.valid is None:
            return f"{start}  failed  {values}: {trial.error}"
        remark = "best so far" if trial is best_of(self._ended.values()) else trial.state
        return f"{start}  valid {as_text(trial.metric, trial.valid)}  {remark:11}  {values}"
