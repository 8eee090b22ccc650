"""What each worker does, from the cache to the run folder. Only the leader writes results."""

from dataclasses import dataclass
from typing import Any

import torch

from distgnn.graph.team import Team
from distgnn.job.job import Job
from distgnn.kernels import buffers
from distgnn.kernels.precision import half_width
from distgnn.prepare.stages import Prepared
from distgnn.progress import Progress
from distgnn.tasks.task import Task
from distgnn.training import memory
from distgnn.training.assemble import build_task
from distgnn.training.folder import RunFolder
from distgnn.training.loop import epochs, evaluate
from distgnn.training.state import TrainingState
from distgnn.training.summary import summarise


@dataclass(frozen=True)
class Assignment:
    """The same for every worker."""

    job: Job
    prepared: Prepared
    folder: RunFolder


def work(assignment: Assignment, team: Team, progress: Progress) -> dict[str, Any]:
    """Train every run of the job. Returns the metrics, which are whole on the leader only."""
    job, folder = assignment.job, assignment.folder
    memory.reset_peak()
    progress.start_training(job.train.runs, job.train.epochs)
    runs: list[dict[str, Any]] = []
    try:
        with (
            folder.writing(),
            memory.explaining_shortage(),
            half_width(job.train.dtype == "bfloat16"),
        ):
            for run in range(job.train.runs):
                task = build_task(job, assignment.prepared, team, run)
                state = _train(assignment, task, team, run, progress)
                if all(state.best["valid"] > earlier["valid"] for earlier in runs):
                    _save_results(folder, task, state)
                runs.append({"run": run, "seed": job.train.seed + run, **state.best})
                metric, parameters = task.metric, state.parameter_count()
                del task, state  # so that two runs are never in memory at once
    finally:
        buffers.be_frugal(False)
        buffers.trim()
    return summarise(metric, runs, folder.history.read() if team.leads else []) | {
        "epochs": job.train.epochs,
        "parameters": parameters,
        "peak_memory_mb": round(max(team.each(memory.peak_mb()))),
        "workers": team.size,
        "device": team.device.type,
    }


def _train(
    assignment: Assignment, task: Task, team: Team, run: int, progress: Progress
) -> TrainingState:
    options, history = assignment.job.train, assignment.folder.history
    state = TrainingState(task.model, options, team)
    checkpoints = assignment.folder.checkpoints(run)
    checkpoints.resume(state, progress)
    if 0 < state.epoch < options.epochs:
        progress.note(f"Resuming after epoch {state.epoch}.")
    if team.leads:
        history.rewind(run, state.epoch, {} if state.epoch % options.eval_every else None)
    for record in epochs(task, state, options):
        if team.leads:
            history.append({"run": run, **record})
        progress.epoch({"run": run, **record})
        if state.epoch % options.checkpoint_every == 0 or state.epoch == options.epochs:
            checkpoints.save(state)
    # After the checkpoint, so that a run that is extended does not remember where it once ended.
    if state.epoch % options.eval_every:
        scores = evaluate(task, state, options)
        if team.leads:
            history.rewind(run, state.epoch, scores)
    return state


def _save_results(folder: RunFolder, task: Task, state: TrainingState) -> None:
    task.model.load_state_dict(state.best_weights)
    task.model.eval()
    with torch.no_grad():
        predictions = task.predictions()
    buffers.trim()  # writing the files needs memory of its own
    weights = state.gathered_best_weights()
    if state.team.leads:
        folder.write_model(weights)
        folder.write_predictions(predictions)
