"""The training loop, for every task and any number of workers."""

import math
import time
from collections.abc import Iterator
from typing import Any

import torch

from distgnn.errors import TrainingError
from distgnn.job.job import TrainOptions
from distgnn.tasks.task import Task
from distgnn.training.state import TrainingState


def epochs(task: Task, state: TrainingState, options: TrainOptions) -> Iterator[dict[str, Any]]:
    """Train from where the state stands to the last epoch, yielding a record after each."""
    while state.epoch < options.epochs:
        state.epoch += 1
        started = time.perf_counter()
        task.model.train()
        losses = [state.step(loss) for loss in task.losses(state.epoch)]
        loss = torch.stack(losses).mean().item()
        record = {"epoch": state.epoch, "loss": loss, "seconds": time.perf_counter() - started}
        _stop_if_diverged("The loss is", loss, state.epoch, options)
        if state.epoch % options.eval_every == 0 or state.epoch == options.epochs:
            task.model.eval()
            with torch.no_grad():
                scores = task.evaluate()
            _stop_if_diverged("The model's outputs are", scores["valid"], state.epoch, options)
            state.keep_if_best(scores)
            record |= scores
        yield record


def _stop_if_diverged(subject: str, value: float, epoch: int, options: TrainOptions) -> None:
    # Every worker holds the same value, so they all stop together.
    if not math.isfinite(value):
        raise TrainingError(
            f"{subject} {'NaN' if math.isnan(value) else 'infinite'} at epoch {epoch}: training "
            f"diverged. Lower train.lr (now {options.lr:g}), or scale down very large features."
        )
