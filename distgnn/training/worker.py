"""What each worker does, from the cache to the run folder. Only the leader writes results."""

import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from threading import Event
from typing import Any

import torch

from distgnn.config.job import Job
from distgnn.distributed.clock import Clock
from distgnn.distributed.communicator import Communicator
from distgnn.errors import Stopped
from distgnn.kernels import buffers
from distgnn.kernels.precision import half_width
from distgnn.metrics import merit
from distgnn.prepare.stages import Prepared
from distgnn.progress import Progress
from distgnn.tasks.task import Task
from distgnn.training import memory
from distgnn.training.assemble import build_task
from distgnn.training.effort import by_worker
from distgnn.training.folder import RunFolder
from distgnn.training.history import History
from distgnn.training.loop import conclude, evaluate, steps
from distgnn.training.state import TrainingState
from distgnn.training.summary import summarise

# However long epochs take, a lost worker costs no more than this and one step.
_MOST_UNSAVED_SECONDS = 600


@dataclass(frozen=True)
class Assignment:
    """The same for every worker."""

    job: Job
    prepared: Prepared
    folder: RunFolder


def work(
    assignment: Assignment, comm: Communicator, progress: Progress, stop: Event
) -> dict[str, Any]:
    """Train every run of the job. Returns the metrics, which are whole on the leader only.

    If `stop` is set on any worker, all save a checkpoint after their step and raise `Stopped`.
    """
    job, folder = assignment.job, assignment.folder
    memory.reset_peak()
    runs: list[dict[str, Any]] = []
    clock = Clock()
    with folder.explaining(), training(job):
        history = History(folder.files) if comm.is_main else None
        for run in range(job.train.runs):
            task = build_task(job, assignment.prepared, comm, run)
            metric, state = task.metric, TrainingState(task.model, job.train, comm)
            if run == 0:
                progress.start_training(job.train.runs, job.train.epochs, metric)
            with clock.running():
                _train(assignment, task, state, run, history, progress, stop)
            conclude(task, state)
            if all(merit(metric, state.best["valid"]) > merit(metric, r["valid"]) for r in runs):
                _save_results(folder, task, state)
            runs.append(
                {"run": run, "seed": job.train.seed + run, "epochs": state.epoch, **state.best}
            )
            parameters = state.parameter_count()
            del task, state  # so that two runs are never in memory at once
    workers = by_worker(clock, assignment.prepared, comm)
    return summarise(metric, runs, history.records if history else []) | {
        "epochs": job.train.epochs,
        "parameters": parameters,
        "peak_memory_mb": max(worker["peak_memory_mb"] for worker in workers),
        "workers": comm.world_size,
        "by_worker": workers,
        "device": comm.device.type,
    }


@contextmanager
def training(job: Job) -> Iterator[None]:
    """The job's precision, and afterwards the memory that it held set free."""
    try:
        with memory.explaining_shortage(), half_width(job.train.dtype == "bfloat16"):
            yield
    finally:
        buffers.be_frugal(False)
        buffers.trim()


def _train(
    assignment: Assignment,
    task: Task,
    state: TrainingState,
    run: int,
    history: History | None,
    progress: Progress,
    stop: Event,
) -> None:
    options, checkpoints = assignment.job.train, assignment.folder.checkpoints(run)
    checkpoints.resume(state, progress)
    if any(state.position) and not state.is_finished(options):
        progress.note(f"Resuming after {state.position}.")
    if history:
        history.rewind(run, state.epoch, {} if state.epoch % options.eval_every else None)
    saved_at = time.monotonic()
    for record in steps(task, state, options):
        if record:
            if history:
                history.append({"run": run, **record})
            progress.epoch({"run": run, **record})
        due = record and (state.epoch % options.checkpoint_every == 0 or state.is_finished(options))
        late = time.monotonic() - saved_at > _MOST_UNSAVED_SECONDS
        stopping, late = state.comm.any(stop.is_set(), late)
        if due or late or stopping:
            if history:
                history.flush()  # a checkpoint is never ahead of the history
            checkpoints.save(state)
            saved_at = time.monotonic()
        if stopping:
            progress.note(f"Saved a checkpoint after {state.position}.")
            state.comm.barrier()  # the first to leave ends them all
            raise Stopped("Stopped.")
    if state.schedule.stopped and assignment.job.train.runs == 1:
        progress.note(f"Stopped early, after epoch {state.epoch}: validation no longer improved.")
    # After the checkpoint, so that a run that is extended does not remember where it once ended.
    scores = evaluate(task, state, options) if state.epoch % options.eval_every else None
    if history:
        history.rewind(run, state.epoch, scores)


def _save_results(folder: RunFolder, task: Task, state: TrainingState) -> None:
    task.model.load_state_dict(state.best_weights)
    task.model.eval()
    with torch.no_grad():
        predictions = task.predictions()
    buffers.trim()  # writing the files needs memory of its own
    weights = state.gathered_best_weights()
    if state.comm.is_main:
        folder.write_model(weights)
        folder.write_predictions(predictions)
