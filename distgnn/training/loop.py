"""The training loop, for every task and any number of workers."""

import math
import time
from collections.abc import Iterator
from typing import Any

import numpy as np
import torch

from distgnn.config.job import TrainConfig
from distgnn.errors import TrainingError
from distgnn.tasks.node import NodeTask
from distgnn.tasks.task import Task
from distgnn.training.state import TrainingState


def steps(
    task: Task, state: TrainingState, options: TrainConfig
) -> Iterator[dict[str, Any] | None]:
    """Train from where the state stands to the last epoch, or until the schedule stops it.

    Yields wherever the state can be saved: a record after an epoch, and None between its steps.
    """
    while not state.is_finished(options):
        task.model.train()
        epoch, done, started = state.epoch + 1, len(state.losses), time.perf_counter()
        for share in task.losses(epoch, done):
            state.losses.append(state.step(share))
            state.seconds.append(time.perf_counter() - started)
            if len(state.losses) < task.steps:
                yield None
            started = time.perf_counter()
        record: dict[str, Any] = {"epoch": epoch, "loss": None}
        if state.losses:
            record["loss"] = torch.stack(state.losses).mean().item()
            state.seconds[-1] += time.perf_counter() - started  # only now has a GPU finished
            _stop_if_diverged("The loss is", record["loss"], epoch, options)
        if options.plateau:
            record["lr"] = state.schedule.lr
        record["seconds"] = math.fsum(state.seconds)
        record["step_seconds"] = float(np.median(state.seconds or [0]))
        state.epoch, state.losses, state.seconds = epoch, [], []
        if epoch % options.eval_every == 0:
            record |= evaluate(task, state, options)
            state.schedule = state.schedule.after(epoch, state.best["best_epoch"], options)
        yield record


def evaluate(task: Task, state: TrainingState, options: TrainConfig) -> dict[str, float]:
    task.model.eval()
    with torch.no_grad():
        scores = task.evaluate()
    _stop_if_diverged("The model's outputs are", sum(scores.values()), state.epoch, options)
    state.keep_if_best(scores, task.metric)
    return scores


def conclude(task: Task, state: TrainingState) -> None:
    """Apply Correct & Smooth, if the task has it, to the best weights, and take its scores.

    Call it after the last checkpoint: an extended run goes on from the scores without it.
    """
    if not isinstance(task, NodeTask) or not task.correction:
        return
    task.model.load_state_dict(state.best_weights)
    task.model.eval()
    with torch.no_grad():
        scores = task.corrected_scores()
    state.best |= scores | {f"{part}_uncorrected": state.best[part] for part in scores}


def _stop_if_diverged(subject: str, value: float, epoch: int, options: TrainConfig) -> None:
    # Every worker holds the same value, so they all stop together.
    if not math.isfinite(value):
        raise TrainingError(
            f"{subject} {'NaN' if math.isnan(value) else 'infinite'} at epoch {epoch}: training "
            f"diverged. Lower train.lr (now {options.lr:g}), or scale down very large features."
        )
