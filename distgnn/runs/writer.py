"""The trainer's callback for `train`: it resumes from the run folder, and writes to it."""

import time

import torch

from distgnn.errors import Stopped
from distgnn.kernels import buffers
from distgnn.metrics import merit
from distgnn.runs.folder import RunFolder
from distgnn.runs.history import History
from distgnn.training.trainer import Callback, Record, Trainer

# However long epochs take, a lost worker costs no more than this and one step.
_MAX_UNSAVED_SECONDS = 600


class RunWriter(Callback):
    """Every worker saves its rows of a checkpoint. Only the main worker writes the other files."""

    def __init__(self, folder: RunFolder, finished_epochs: int) -> None:
        self._folder, self._finished_epochs, self._saved_at = folder, finished_epochs, 0.0
        self._history: History | None = None

    def on_run_start(self, trainer: Trainer) -> None:
        state = trainer.state
        with self._folder.explaining():
            checkpoints = self._folder.checkpoints(trainer.run)
            saved = checkpoints.resume(state, trainer.job.train.epochs, trainer.progress)
            if trainer.comm.is_main:
                self._history = self._history or History(self._folder.files)
                if saved is not None:
                    self._history.restore(trainer.run, trainer.job.train.runs, saved)
                skipped = state.epoch % trainer.job.train.eval_every
                self._history.rewind(trainer.run, state.epoch, {} if skipped else None)
        if any(state.position) and not state.is_finished:
            trainer.progress.note(f"Resuming after {state.position}.")
        self._saved_at = time.monotonic()

    def on_step_end(self, trainer: Trainer) -> None:
        self._checkpoint(trainer, due=False)

    def on_epoch_end(self, trainer: Trainer, record: Record) -> None:
        if self._history:
            with self._folder.explaining():
                self._history.append(record)
        trainer.progress.epoch(record)
        state, every = trainer.state, trainer.job.train.checkpoint_every
        self._checkpoint(trainer, due=state.epoch % every == 0 or state.is_finished)

    def _checkpoint(self, trainer: Trainer, due: bool) -> None:
        """Save if it is time. If any worker is asked to stop, all save and raise `Stopped`."""
        late = time.monotonic() - self._saved_at > _MAX_UNSAVED_SECONDS
        stopping, late = trainer.comm.any(trainer.stop.is_set(), late)
        if due or late or stopping:
            with self._folder.explaining():
                lines = []
                if self._history:
                    self._history.flush()  # a checkpoint is never ahead of the history
                    lines = [line for line in self._history.records if line["run"] == trainer.run]
                checkpoints = self._folder.checkpoints(trainer.run)
                checkpoints.save(trainer.state, lines)
                if trainer.comm.is_main:
                    checkpoints.prune(self._finished_epochs)
            self._saved_at = time.monotonic()
        if stopping:
            trainer.progress.note(f"Saved a checkpoint after {trainer.state.position}.")
            trainer.comm.barrier()  # the launcher ends all workers as soon as one has left
            raise Stopped("Stopped.")

    def on_run_end(self, trainer: Trainer) -> None:
        *earlier, latest = (merit(trainer.task.metric, run["valid"]) for run in trainer.runs)
        with self._folder.explaining():
            if self._history:
                self._history.rewind(trainer.run, trainer.state.epoch, trainer.last_scores)
                trainer.history = list(self._history.records)  # with the epochs before a restart
            if all(latest > other for other in earlier):
                self.save_results(trainer)

    def save_results(self, trainer: Trainer) -> None:
        with torch.no_grad():
            predictions = trainer.task.predictions()
        buffers.trim()  # writing the files needs memory of its own
        weights = trainer.state.gathered_best_weights()
        if trainer.comm.is_main:
            self._folder.stage(weights, predictions)
