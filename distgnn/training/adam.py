"""torch's fused Adam, without `torch.optim.Optimizer`.

That class imports torch's compiler, which costs each worker seconds and some 150 MB.
"""

from collections.abc import Mapping

import torch
from torch import Tensor, nn
from torch.optim.adam import adam

from distgnn.config.job import TrainConfig


class Adam:
    def __init__(self, parameters: Mapping[str, nn.Parameter], options: TrainConfig) -> None:
        self._parameters, self._options = parameters, options
        self.state: dict[str, dict[str, Tensor]] = {
            "exp_avg": {name: torch.zeros_like(p) for name, p in parameters.items()},
            "exp_avg_sq": {name: torch.zeros_like(p) for name, p in parameters.items()},
            "step": {name: torch.zeros((), device=p.device) for name, p in parameters.items()},
        }

    @torch.no_grad()
    def step(self, grads: Mapping[str, Tensor], lr: float) -> None:
        """Update the parameters that have a gradient, and clear it.

        A parameter's attribute `pace`, if it has one, multiplies its learning rate.
        """
        by_pace: dict[float, dict[str, Tensor]] = {}
        for name, grad in grads.items():
            by_pace.setdefault(getattr(self._parameters[name], "pace", 1), {})[name] = grad
        for pace, some in by_pace.items():
            self._update(some, lr * pace)

    def _update(self, grads: Mapping[str, Tensor], lr: float) -> None:
        averages, squares, steps = ([kind[name] for name in grads] for kind in self.state.values())
        adam(
            [self._parameters[name] for name in grads],
            list(grads.values()),
            averages,
            squares,
            [],
            steps,
            fused=True,
            decoupled_weight_decay=self._options.optimizer == "adamw",
            amsgrad=False,
            beta1=0.9,
            beta2=0.999,
            lr=lr,
            weight_decay=self._options.weight_decay or 0.0,
            eps=1e-8,
            maximize=False,
        )
        for name in grads:
            self._parameters[name].grad = None
