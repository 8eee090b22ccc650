"""Replaying a step as one CUDA graph, which spares a small graph's GPU its waits for Python."""

import math
import warnings
from collections.abc import Callable, Iterator, Mapping

import numpy as np
import torch
from torch import Tensor

from distgnn.kernels.gpu.capture import capture, suits_capture
from distgnn.kernels.gpu.self_check import KernelFallback
from distgnn.kernels.mapped import upload
from distgnn.models.layers.activation import Masks
from distgnn.tasks.base import Task
from distgnn.training.state import TrainingState

# Some gradients are summed in no fixed order. A stale mask or count is off by far more.
_TOLERANCE = 1e-2
_failed: set[torch.device] = set()
_Effects = dict[str, list[Tensor]]


class Steps:
    """Takes a run's steps. If they are all alike, it captures one, and checks it on the second."""

    def __init__(self, task: Task, state: TrainingState) -> None:
        self._task, self._state, self._device = task, state, state.comm.device
        self._replay: Callable[[int], Tensor] | None = None
        self._epochs = 0

    def of(self, epoch: int, first: int) -> Iterator[Tensor]:
        """Take each step of the epoch from `first` on, and yield its loss."""
        self._epochs += 1
        if self._replay:
            yield self._replay(epoch)
        elif self._epochs == 2 and self._may_capture():  # the first compiles, checks and uploads
            yield self._trial(epoch)
        else:
            yield from map(self._state.step, self._task.losses(epoch, first))

    def _may_capture(self) -> bool:
        alone = self._state.comm.world_size == 1 and self._device not in _failed
        return self._task.repeats_step and alone and suits_capture(self._device)

    def _trial(self, epoch: int) -> Tensor:
        """Replay the step and undo that, and then take it as usual. Keep a replay that agreed."""
        state, fault = self._state, None
        live = {key: t for key, t in state.tensors().items() if not key.startswith("best/")}
        before = {name: tensor.clone() for name, tensor in live.items()}

        def undo() -> None:
            state.model.zero_grad()
            for name, tensor in live.items():
                tensor.copy_(before[name])

        try:
            replay = self._captured()
            undo()
            replayed = _effects(replay(epoch), before, live)
        except Exception as error:  # those of CUDA, Triton and torch have no common base
            fault = f"{type(error).__name__}: {str(error).strip()}"
        undo()
        loss = state.step(next(self._task.losses(epoch)))
        if fault := fault or _mismatch(replayed, _effects(loss, before, live)):
            _failed.add(self._device)
            warnings.warn(
                f"Steps are not replayed as a CUDA graph on {self._device}. The results are the "
                f"same, but a small graph trains more slowly. {fault}",
                KernelFallback,
                1,
            )
        else:
            self._replay = replay
        return loss

    def _captured(self) -> Callable[[int], Tensor]:
        """Capture the step, with all that differs between epochs in two tensors."""
        task, state, device = self._task, self._state, self._device
        masks = [part for part in task.model.modules() if isinstance(part, Masks) and part.rate]
        keys = torch.zeros(len(masks), 2, dtype=torch.int64, device=device)
        lr = torch.zeros((), dtype=torch.float32, device=device)
        try:
            for mask, own in zip(masks, keys, strict=True):
                mask.device_keys = own
            # No epoch is numbered 0, so whatever else depends on the epoch will fail the check.
            run = capture(lambda: state.step(next(task.losses(0)), lr), device)
        finally:
            for mask in masks:
                mask.device_keys = None

        def replay(epoch: int) -> Tensor:
            task.graph.step = epoch
            drawn = np.array([mask.mask(task.graph).keys for mask in masks], np.int64)
            keys.copy_(upload(drawn.reshape(keys.shape), device))
            lr.fill_(state.schedule.lr)
            return run()

        return replay


def _effects(loss: Tensor, before: Mapping[str, Tensor], after: Mapping[str, Tensor]) -> _Effects:
    """Return the loss, and how each kind of tensor has changed."""
    effects = {"loss": [loss]}
    for key, tensor in after.items():
        kind, _, name = key.partition("/")
        change = tensor - before[key]
        if kind == "model" and (squares := after.get(f"adam.exp_avg_sq/{name}")) is not None:
            # Adam divides by this, and so makes real steps of a gradient that is rounding error.
            kind, change = "update", change * squares.sqrt()
        effects.setdefault(kind, []).append(change)
    return effects


def _mismatch(actual: _Effects, expected: _Effects) -> str | None:
    for kind, parts in expected.items():
        error = math.hypot(*map(torch.dist, actual[kind], parts))
        size = math.hypot(*(part.norm() for part in parts))
        if not error <= _TOLERANCE * size:
            return f"Its check failed: {kind} is off by {error:.1e} in {size:.1e}."
    return None
