"""The learning rate, which halves on a plateau, and when a run stops early."""

from dataclasses import dataclass

from distgnn.config.job import TrainConfig


@dataclass(frozen=True)
class Schedule:
    lr: float
    halved_at: int = 0
    """The epoch after which the rate was last halved."""
    stopped: bool = False

    def after(self, epoch: int, best_epoch: int, options: TrainConfig) -> "Schedule":
        """The schedule once `epoch` has been evaluated."""
        lr, halved_at = self.lr, self.halved_at
        if options.plateau and epoch - max(best_epoch, halved_at) >= options.plateau:
            lr, halved_at = lr / 2, epoch
        stale = 0 < options.patience <= epoch - best_epoch
        return Schedule(lr, halved_at, stale or lr < options.min_lr)
