"""All that changes while a model trains."""

from collections.abc import Mapping
from typing import Any

import torch
from torch import Tensor, nn

from distgnn.graph.team import Team
from distgnn.job.job import TrainOptions


class TrainingState:
    def __init__(self, model: nn.Module, options: TrainOptions, team: Team) -> None:
        self.model, self.team = model, team
        self._parameters = dict(model.named_parameters())
        kind = torch.optim.AdamW if options.optimizer == "adamw" else torch.optim.Adam
        self._optimizer = kind(
            self._parameters.values(), options.lr, weight_decay=options.weight_decay, fused=True
        )
        self.epoch = 0
        self.best: dict[str, Any] = {}
        """The epoch with the best validation score so far, and its scores."""
        self.best_weights: dict[str, Tensor] = {}

    def step(self, loss: Tensor) -> Tensor:
        """Descend on the sum of all workers' losses, and return that sum."""
        loss.backward()
        shares = [p.grad for p in self._parameters.values() if p.grad is not None]
        shares.append(loss.detach())
        if self.team.size > 1:
            totals = self.team.total(torch.cat([share.flatten() for share in shares]))
            for share, total in zip(shares, totals.split([s.numel() for s in shares]), strict=True):
                share.copy_(total.view_as(share))
        self._optimizer.step()
        self._optimizer.zero_grad()
        return shares[-1]

    def keep_if_best(self, scores: Mapping[str, float]) -> None:
        if not self.best or scores["valid"] > self.best["valid"]:
            self.best = {"best_epoch": self.epoch, **scores}
            self.best_weights = {name: t.clone() for name, t in self.model.state_dict().items()}

    def tensors(self) -> dict[str, Tensor]:
        """Named `<kind>/<name in the model>`."""
        groups = {"model": self.model.state_dict(), "best": self.best_weights}
        for name, parameter in self._parameters.items():
            for moment, tensor in self._optimizer.state.get(parameter, {}).items():
                groups.setdefault(f"adam.{moment}", {})[name] = tensor
        return {f"{kind}/{name}": t for kind, group in groups.items() for name, t in group.items()}

    def restore(self, tensors: Mapping[str, Tensor], epoch: int, best: dict[str, Any]) -> None:
        groups: dict[str, dict[str, Tensor]] = {"best": {}}
        for key, tensor in tensors.items():
            kind, _, name = key.partition("/")
            groups.setdefault(kind, {})[name] = tensor
        self.model.load_state_dict(groups.pop("model"))
        self.epoch, self.best, self.best_weights = epoch, best, groups.pop("best")
        moments = {
            index: {
                kind.removeprefix("adam."): group[name]
                for kind, group in groups.items()
                if name in group
            }
            for index, name in enumerate(self._parameters)
        }
        self._optimizer.load_state_dict(self._optimizer.state_dict() | {"state": moments})
