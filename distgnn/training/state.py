"""The state of a run: weights, optimiser and progress. A checkpoint holds all of it."""

from collections.abc import Mapping
from dataclasses import asdict
from typing import Any, NamedTuple

import torch
from torch import Tensor, nn

from distgnn.config.job import TrainConfig
from distgnn.distributed.communicator import Communicator
from distgnn.metrics import merit
from distgnn.models.embedding import sharded_parameters
from distgnn.training.optimizer import Adam, Schedule

# A smaller fall of the training loss is no reason to keep later weights, or to train on.
_LOSS_STEP = 0.01


class Position(NamedTuple):
    epoch: int
    """The last epoch that is finished."""
    step: int
    """How many steps of the next one are done."""

    def __str__(self) -> str:
        return f"step {self.step} of epoch {self.epoch + 1}" if self.step else f"epoch {self.epoch}"


class TrainingState:
    def __init__(self, model: nn.Module, config: TrainConfig, comm: Communicator) -> None:
        self.model, self.comm, self._config = model, comm, config
        self.sharded = sharded_parameters(model)
        self._parameters = dict(model.named_parameters())
        self._optimizer = Adam(self._parameters, config)
        self.schedule = Schedule(config.lr)
        self.epoch = 0
        self.losses: list[Tensor] = []
        self.seconds: list[float] = []
        """The loss and the time of each step of the unfinished epoch."""
        self.best: dict[str, Any] = {}
        """The epoch with the best validation score so far, and its scores."""
        self.best_weights: dict[str, Tensor] = {}
        self._best_loss: float | None = None

    @property
    def position(self) -> Position:
        return Position(self.epoch, len(self.losses))

    def parameter_count(self) -> int:
        return sum(
            self.sharded[name].nodes * p.shape[1] if name in self.sharded else p.numel()
            for name, p in self._parameters.items()
        )

    def step(self, loss: Tensor, lr: Tensor | None = None) -> Tensor:
        """Run backward, all-reduce and clip the gradients, and update. Return the total loss.

        `lr` stands for the schedule's, in a step that is captured.
        """
        loss.backward()
        grads = {name: g for name, p in self._parameters.items() if (g := p.grad) is not None}
        shared = [grad for name, grad in grads.items() if name not in self.sharded]
        # A sharded gradient is whole already: the exchanges brought its parts to their owner.
        own = [grads[name] for name in self.sharded if self._config.clip]
        total_loss, own_square = loss.detach().clone(), _square_norm(own, loss)
        self.comm.all_reduce_in_place([*shared, total_loss, own_square])
        if self._config.clip:
            norm = (_square_norm(shared, loss) + own_square).sqrt()
            torch._foreach_mul_(
                list(grads.values()), (self._config.clip / (norm + 1e-6)).clamp_max(1)
            )
        self._optimizer.step(grads, self.schedule.lr if lr is None else lr)
        return total_loss

    def keep_if_best(
        self, scores: Mapping[str, float], metric: str, loss: float | None = None
    ) -> None:
        """Keep the weights if validation has improved, or is perfect and the `loss` has fallen.

        A small validation set can be ranked perfectly by a model that has hardly been trained.
        """
        now = merit(metric, scores["valid"])
        fallen = loss is not None and loss < (self._best_loss or 0) - _LOSS_STEP
        if not self.best or now > merit(metric, self.best["valid"]) or (now == 1 and fallen):
            self.best, self._best_loss = {"best_epoch": self.epoch, **scores}, loss
            self.best_weights = {name: t.clone() for name, t in self.model.state_dict().items()}

    def gathered_best_weights(self) -> dict[str, Tensor]:
        """Return the best weights. On the main worker, sharded ones have all rows, by id."""
        weights = dict(self.best_weights)
        for name, module in self.sharded.items():
            ids = self.comm.gather(module.ids.to(self.comm.device))
            weights[name] = self.comm.gather(weights[name])[ids.argsort()]
        return weights

    def tensors(self) -> dict[str, Tensor]:
        """Return the tensors of a checkpoint, named `<kind>/<name in the model>`."""
        groups = {"model": self.model.state_dict(), "best": self.best_weights}
        groups |= {f"adam.{kind}": group for kind, group in self._optimizer.state.items()}
        return {f"{kind}/{name}": t for kind, group in groups.items() for name, t in group.items()}

    def notes(self) -> dict[str, Any]:
        """Return the rest of a checkpoint, as JSON values."""
        losses = torch.stack(self.losses).tolist() if self.losses else []
        notes = {"epoch": self.epoch, "losses": losses, "seconds": self.seconds, "best": self.best}
        return notes | {"schedule": asdict(self.schedule), "best_loss": self._best_loss}

    @property
    def is_finished(self) -> bool:
        return self.epoch >= self._config.epochs or self.schedule.stopped

    def restore(self, tensors: Mapping[str, Tensor], notes: Mapping[str, Any]) -> None:
        groups: dict[str, dict[str, Tensor]] = {"model": {}, "best": {}}
        for key, tensor in tensors.items():
            kind, _, name = key.partition("/")
            groups.setdefault(kind, {})[name] = tensor
        self.model.load_state_dict(groups["model"])
        self.epoch, self.seconds, self.best = notes["epoch"], notes["seconds"], notes["best"]
        self.schedule, self._best_loss = Schedule(**notes["schedule"]), notes.get("best_loss")
        self.losses = [next(self.model.parameters()).new_tensor(loss) for loss in notes["losses"]]
        self.best_weights = {name: t.to(self.comm.device) for name, t in groups["best"].items()}
        for kind, group in self._optimizer.state.items():
            for name, tensor in group.items():
                tensor.copy_(groups[f"adam.{kind}"][name])


def _square_norm(tensors: list[Tensor], like: Tensor) -> Tensor:
    return sum((t.flatten() @ t.flatten() for t in tensors), like.new_zeros(()))
