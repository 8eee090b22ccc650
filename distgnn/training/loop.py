"""The training loop, for every task and any number of workers."""

import math
import time
from collections.abc import Iterator
from typing import Any

import numpy as np
import torch

from distgnn.errors import TrainingError
from distgnn.job.job import TrainOptions
from distgnn.tasks.task import Task
from distgnn.training.state import TrainingState


def epochs(task: Task, state: TrainingState, options: TrainOptions) -> Iterator[dict[str, Any]]:
    """Train from where the state stands to the last epoch, yielding a record after each."""
    while state.epoch < options.epochs:
        state.epoch += 1
        task.model.train()
        losses, times = [], [time.perf_counter()]
        for share in task.losses(state.epoch):
            losses.append(state.step(share))
            times.append(time.perf_counter())
        record: dict[str, Any] = {"epoch": state.epoch, "loss": None}
        if losses:
            record["loss"] = torch.stack(losses).mean().item()
            times[-1] = time.perf_counter()  # only now has a GPU finished
            _stop_if_diverged("The loss is", record["loss"], state.epoch, options)
        record["seconds"] = times[-1] - times[0]
        record["step_seconds"] = float(np.median(np.diff(times))) if losses else 0.0
        if state.epoch % options.eval_every == 0:
            record |= evaluate(task, state, options)
        yield record


def evaluate(task: Task, state: TrainingState, options: TrainOptions) -> dict[str, float]:
    task.model.eval()
    with torch.no_grad():
        scores = task.evaluate()
    _stop_if_diverged("The model's outputs are", sum(scores.values()), state.epoch, options)
    state.keep_if_best(scores)
    return scores


def _stop_if_diverged(subject: str, value: float, epoch: int, options: TrainOptions) -> None:
    # Every worker holds the same value, so they all stop together.
    if not math.isfinite(value):
        raise TrainingError(
            f"{subject} {'NaN' if math.isnan(value) else 'infinite'} at epoch {epoch}: training "
            f"diverged. Lower train.lr (now {options.lr:g}), or scale down very large features."
        )
