"""The trainer's callback for `train`: it resumes from the run folder, and writes to it."""

import time
from dataclasses import replace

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
        if state.epoch:  # these epochs are from before a restart, or from a race
            ends = trainer.comm.is_main and trainer.progress.ends_run(self._lines(trainer))
            self._checkpoint(trainer, due=False, ends=ends)

    def on_step_end(self, trainer: Trainer) -> None:
        self._checkpoint(trainer, due=False)

    def on_epoch_end(self, trainer: Trainer, record: Record) -> None:
        if self._history:
            with self._folder.explaining():
                self._history.append(record)
        trainer.progress.epoch(record)
        state, every = trainer.state, trainer.job.train.checkpoint_every
        ends = trainer.comm.is_main and trainer.progress.ends_run([record])
        self._checkpoint(trainer, due=state.epoch % every == 0 or state.is_finished, ends=ends)

    def _lines(self, trainer: Trainer) -> list[Record]:
        records = self._history.records if self._history else []
        return [line for line in records if line["run"] == trainer.run]

    def _checkpoint(self, trainer: Trainer, due: bool, ends: bool = False) -> None:
        """Save if it is time. If any worker is asked to stop, all save and raise `Stopped`.

        If any worker `ends` the run, it is finished, and stays so.
        """
        late = time.monotonic() - self._saved_at > _MAX_UNSAVED_SECONDS
        stopping, late, ends = trainer.comm.any(trainer.stop.is_set(), late, ends)
        if ends and not (state := trainer.state).is_finished:
            state.schedule, due = replace(state.schedule, stopped=True, by_callback=True), True
        if due or late or stopping:
            with self._folder.explaining():
                if self._history:
                    self._history.flush()  # a checkpoint is never ahead of the history
                checkpoints = self._folder.checkpoints(trainer.run)
                checkpoints.save(trainer.state, self._lines(trainer))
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
