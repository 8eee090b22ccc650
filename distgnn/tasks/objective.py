"""What a step minimises: each row's loss, the task's or the user's, times that row's weight."""

from collections.abc import Mapping
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np
import pyarrow as pa
import torch
from torch import Tensor

from distgnn.cache.entry import Entry
from distgnn.data.label_values import FLAGS, matching
from distgnn.data.tables.rows import listed, quoted
from distgnn.errors import JobError
from distgnn.kernels.adjacency import Array
from distgnn.kernels.mapped import upload
from distgnn.tasks.own_loss import Loss, check_loss, open_loss
from distgnn.tasks.targets import Target

if TYPE_CHECKING:
    from distgnn.config.job import Job


class Objective:
    """It reads weights and imports code only once it is used, which `predict` never does."""

    def __init__(self, job: "Job", entry: Entry, target: Target, is_training: Array) -> None:
        self._job, self._entry, self._target, self._is_training = job, entry, target, is_training

    def __call__(self, outputs: Tensor, labels: Tensor, weights: Tensor | None) -> Tensor:
        """Sum the loss over these rows."""
        losses = self._target.losses(outputs, labels, self._own)
        return (losses if weights is None else losses * weights).sum()

    def weights(self, rows: Array, device: torch.device) -> Tensor | None:
        """Return the weights of these rows of the labels, unless all weigh the same."""
        return None if self._weights is None else upload(self._weights[rows], device)

    @cached_property
    def _weights(self) -> Array | None:
        return _row_weights(self._job, self._entry, self._is_training)

    @cached_property
    def _own(self) -> Loss | None:
        return open_loss(self._job.train)


def check_objective(job: "Job", entry: Entry, is_training: Array) -> None:
    """Refuse now the weights or the loss that would fail on the workers."""
    _row_weights(job, entry, is_training)
    check_loss(job.train, entry.info["label_kind"], len(entry.info["classes"]))


def _row_weights(job: "Job", entry: Entry, is_training: Array) -> Array | None:
    """Weigh each row by its sample and its class, so that the training rows' mean is 1."""
    by_class = job.train.class_weights
    if by_class is None and job.train.metric == "balanced_accuracy":
        by_class = "balanced"
    if not (by_class or job.data.sample_weight):
        return None
    weights = is_training.astype(np.float64)
    if job.data.sample_weight:
        weights *= entry["sample_weights"]
    if by_class:
        info, labels = entry.info, entry["labels"]
        if info["label_kind"] not in ("binary", "multiclass"):
            raise JobError(
                f"train.class_weights is for one class in each row, but the label is "
                f"{info['label_kind']}. Use data.sample_weight or train.loss."
            )
        if isinstance(by_class, Mapping):
            weights *= _named_weights(by_class, info["classes"])[labels]
        else:  # each class weighs the same in all
            totals = np.bincount(labels[is_training], weights[is_training], len(info["classes"]))
            weights /= np.where(totals > 0, totals, 1)[labels]
    if not (total := weights.sum()):
        raise JobError(
            "Every training row has the weight 0, so there is nothing to learn from. Check "
            "data.sample_weight and train.class_weights."
        )
    return (weights * (np.count_nonzero(is_training) / total)).astype(job.train.stored_dtype)


def _named_weights(given: Mapping[str, float], classes: list[Any]) -> Array:
    weights = np.ones(len(classes))
    for name, weight in given.items():
        found = np.array([str(value) == name for value in classes])
        if not found.any():
            found = matching(pa.array(classes), [FLAGS.get(name.lower(), name)])
        if found.sum() != 1:
            raise JobError(
                f"train.class_weights names {quoted(name)}, which is not one of the classes: "
                f"{listed(classes)}."
            )
        weights[found] = weight
    return weights
