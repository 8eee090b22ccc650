"""The optimiser and its learning-rate schedule.

Adam is torch's fused function, without `torch.optim.Optimizer`: that class imports torch's
compiler, which costs each worker seconds and some 150 MB.
"""

from collections.abc import Mapping
from dataclasses import dataclass

import torch
from torch import Tensor, nn
from torch.optim.adam import adam

from distgnn.config.job import TrainConfig


class Adam:
    def __init__(self, parameters: Mapping[str, nn.Parameter], config: TrainConfig) -> None:
        self._parameters, self._config = parameters, config
        self.state: dict[str, dict[str, Tensor]] = {
            "exp_avg": {name: torch.zeros_like(p) for name, p in parameters.items()},
            "exp_avg_sq": {name: torch.zeros_like(p) for name, p in parameters.items()},
            "step": {name: torch.zeros((), device=p.device) for name, p in parameters.items()},
        }

    @torch.no_grad()
    def step(self, grads: Mapping[str, Tensor], lr: float | Tensor) -> None:
        """Update the parameters that have a gradient, and clear it.

        A parameter's attribute `lr_scale`, if it has one, multiplies its learning rate.
        """
        groups: dict[float, dict[str, Tensor]] = {}
        for name, grad in grads.items():
            groups.setdefault(getattr(self._parameters[name], "lr_scale", 1), {})[name] = grad
        for scale, group in groups.items():
            self._update(group, lr * scale)

    def _update(self, grads: Mapping[str, Tensor], lr: float | Tensor) -> None:
        averages, squares, steps = ([kind[name] for name in grads] for kind in self.state.values())
        adam(
            [self._parameters[name] for name in grads],
            list(grads.values()),
            averages,
            squares,
            [],
            steps,
            fused=True,
            decoupled_weight_decay=self._config.optimizer == "adamw",
            amsgrad=False,
            beta1=0.9,
            beta2=0.999,
            lr=lr,
            weight_decay=self._config.weight_decay or 0.0,
            eps=1e-8,
            maximize=False,
        )
        for name in grads:
            self._parameters[name].grad = None


@dataclass(frozen=True)
class Schedule:
    """Halves the learning rate on a plateau, and stops a run early."""

    lr: float
    halved_at: int = 0
    """The epoch after which the rate was last halved."""
    stopped: bool = False
    by_callback: bool = False
    """Whether it was a user's callback that stopped it."""

    def after(self, epoch: int, best_epoch: int, config: TrainConfig) -> "Schedule":
        """Return the schedule once `epoch` has been evaluated."""
        lr, halved_at = self.lr, self.halved_at
        if config.plateau and epoch - max(best_epoch, halved_at) >= config.plateau:
            lr, halved_at = lr / 2, epoch
        stale = 0 < config.patience <= epoch - best_epoch
        return Schedule(lr, halved_at, stale or lr < config.min_lr)
