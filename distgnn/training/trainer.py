"""The training loop, for every model and task, for `train` and `tune`, on any number of workers."""

import math
import statistics
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from threading import Event
from typing import Any

import torch

from distgnn.config.job import Job
from distgnn.distributed.clock import Clock
from distgnn.distributed.communicator import Communicator
from distgnn.errors import Diverged
from distgnn.kernels import buffers
from distgnn.kernels.precision import mixed_precision
from distgnn.models.checkpointing import can_checkpoint, set_activation_checkpointing
from distgnn.prepare.stages import Prepared
from distgnn.progress import Progress
from distgnn.tasks.base import Task
from distgnn.tasks.registry import task_type
from distgnn.training import memory
from distgnn.training.replay import Steps
from distgnn.training.state import TrainingState
from distgnn.training.summary import summarise, worker_statistics

Record = dict[str, Any]
"""An epoch's line of `history.jsonl`."""


class Callback:
    """What happens around the loop, such as saving or pruning. All workers call each hook."""

    def on_run_start(self, trainer: "Trainer") -> None:
        """Called once the task and its state are built. It may restore a checkpoint."""

    def on_step_end(self, trainer: "Trainer") -> None:
        """Called after each step but the last of an epoch."""

    def on_epoch_end(self, trainer: "Trainer", record: Record) -> None:
        """Called after each epoch, and after its evaluation if one was due."""

    def on_run_end(self, trainer: "Trainer") -> None:
        """Called with the run's best weights in the model, and their scores in `runs[-1]`."""


@dataclass
class Trainer:
    """Trains each run of a resolved job, as one of the workers of `comm`."""

    job: Job
    prepared: Prepared
    comm: Communicator
    callback: Callback
    progress: Progress
    stop: Event
    task: Task = field(init=False)
    state: TrainingState = field(init=False)
    run: int = 0
    runs: list[dict[str, Any]] = field(default_factory=list)
    """The best epoch and its scores, for each run that has ended."""
    history: list[Record] = field(default_factory=list)
    last_scores: dict[str, float] | None = None
    """The scores of a run's last epoch, if `train.eval_every` passed over it."""
    pruned: bool = False
    """A callback sets this, on every worker, to abandon the job after this epoch."""
    ended_by_callback: bool = False
    """Whether a user's callback has cut one of the runs short."""
    clock: Clock = field(default_factory=Clock)

    def fit(self) -> dict[str, Any]:
        """Train every run, and return their metrics."""
        config = self.job.train
        with compute_context(self.job):
            while self.run < config.runs and not self.pruned:
                self.task = build_task(self.job, self.prepared, self.comm, self.run)
                self.state = TrainingState(self.task.model, config, self.comm)
                metric, parameters = self.task.metric, self.state.parameter_count()
                if self.run == 0:
                    self.progress.start_training(config.runs, config.epochs, metric)
                self._fit_run()
                del self.task, self.state  # so that two runs are never in memory at once
                self.run += 1
        summary = summarise(metric, self.runs, self.history)
        if self.ended_by_callback:
            summary["ended_by_callback"] = True
        return summary | {"epochs": config.epochs, "parameters": parameters}

    def _fit_run(self) -> None:
        config, task, state = self.job.train, self.task, self.state
        steps = Steps(task, state)
        with self.clock.running():
            self.callback.on_run_start(self)
            while not (state.is_finished or self.pruned):
                record = self._train_epoch(steps)
                if state.epoch % config.eval_every == 0:
                    record |= self._evaluate(record["loss"])
                    best_epoch = state.best["best_epoch"]
                    state.schedule = state.schedule.after(state.epoch, best_epoch, config)
                self.history.append(record)
                self.callback.on_epoch_end(self, record)
            if state.schedule.stopped and config.runs == 1:
                asked = state.schedule.by_callback
                reason = "a callback asked for that" if asked else "validation no longer improved"
                self.progress.note(f"Stopped early, after epoch {state.epoch}: {reason}.")
            # What follows is in no checkpoint, so an extended run goes on as if it had not ended.
            self.last_scores = self._evaluate() if state.epoch % config.eval_every else None
        task.model.load_state_dict(state.best_weights)
        task.model.eval()
        with torch.no_grad():
            final = {} if self.pruned else task.final_scores()
        scores = state.best | final | {f"{part}_uncorrected": state.best[part] for part in final}
        run = {"run": self.run, "seed": config.seed + self.run, "epochs": state.epoch}
        self.runs.append(run | scores)
        self.ended_by_callback |= state.schedule.by_callback
        self.callback.on_run_end(self)

    def _train_epoch(self, steps: Steps) -> Record:
        """Take the steps that are left of the next epoch. The host waits for a GPU only after."""
        task, state = self.task, self.state
        task.model.train()
        epoch, started = state.epoch + 1, time.perf_counter()
        for loss in steps.of(epoch, first=len(state.losses)):
            state.losses.append(loss)
            state.seconds.append(time.perf_counter() - started)
            if len(state.losses) < task.steps:
                self.callback.on_step_end(self)
            started = time.perf_counter()
        record: Record = {"run": self.run, "epoch": epoch, "loss": None}
        if state.losses:
            record["loss"] = torch.stack(state.losses).mean().item()
            state.seconds[-1] += time.perf_counter() - started  # only now has a GPU finished
            self._stop_if_diverged("The loss is", record["loss"], epoch)
        if self.job.train.plateau:
            record["lr"] = state.schedule.lr
        record["seconds"] = math.fsum(state.seconds)
        record["step_seconds"] = statistics.median(state.seconds or [0.0])
        state.epoch, state.losses, state.seconds = epoch, [], []
        return record

    @torch.no_grad()
    def _evaluate(self, loss: float | None = None) -> dict[str, float]:
        self.task.model.eval()
        scores = self.task.evaluate()
        self._stop_if_diverged("The model's outputs are", sum(scores.values()), self.state.epoch)
        # Release 0.1.0 kept the first of equal epochs, and its runs go on as they began.
        loss = loss if self.job.data.version > 1 else None
        self.state.keep_if_best(scores, self.task.metric, loss)
        return scores

    def _stop_if_diverged(self, subject: str, value: float, epoch: int) -> None:
        # Every worker holds the same value, so they all stop together.
        if not math.isfinite(value):
            raise Diverged(
                f"{subject} {'NaN' if math.isnan(value) else 'infinite'} at epoch {epoch}: "
                f"training diverged. Lower train.lr (now {self.job.train.lr:g}), or scale down "
                "very large features."
            )


def train_on_worker(
    job: Job,
    prepared: Prepared,
    callback: Callback,
    comm: Communicator,
    progress: Progress,
    stop: Event,
) -> dict[str, Any]:
    """Fit the job, and add each worker's time and memory. A launcher runs this for `train`."""
    memory.reset_peak()
    trainer = Trainer(job, prepared, comm, callback, progress, stop)
    return trainer.fit() | worker_statistics(trainer.clock, prepared, comm)


def build_task(job: Job, prepared: Prepared, comm: Communicator, run: int) -> Task:
    """Build a run's task for training, with activation checkpointing if memory calls for it."""
    task = task_type(job, prepared.graph.info).build(job, prepared, comm, run)
    share = float(bool(job.cluster.recompute))
    if job.cluster.recompute is None and can_checkpoint(task.model) and not task.batched:
        share = memory.checkpoint_share(job, prepared, task, comm)
    set_activation_checkpointing(task.model, share)
    task.initialize()
    return task


@contextmanager
def compute_context(job: Job) -> Iterator[None]:
    """Apply the job's mixed precision, explain a lack of memory, and free pooled memory after."""
    try:
        with memory.explaining_out_of_memory(), mixed_precision(job.train.dtype == "bfloat16"):
            yield
    finally:
        buffers.be_frugal(False)
        buffers.trim()
