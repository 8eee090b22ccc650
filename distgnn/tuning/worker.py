"""What each worker does in a trial: it trains the job, and saves nothing but the scores."""

import time
from dataclasses import replace
from threading import Event

from distgnn.config.job import Job
from distgnn.config.resolve import CachedData, resolve
from distgnn.distributed.communicator import Communicator
from distgnn.progress import Progress
from distgnn.training.trainer import Trainer
from distgnn.tuning.pruning import Pruner
from distgnn.tuning.trial import Trial

_KEPT = ("metric", "valid", "valid_std", "test", "test_std", "parameters", "epoch_seconds")


def run_trial(
    trial: Trial,
    job: Job,
    data: CachedData | None,
    thresholds: tuple[float, ...],
    comm: Communicator,
    _: Progress,
    stop: Event,
) -> Trial:
    """Return `trial` with its results. Without `data`, it reads the job's data itself."""
    started, silent, pruner = time.perf_counter(), Progress(), Pruner(thresholds)
    inputs = resolve(job, "", silent, data)
    trainer = Trainer(inputs.job, inputs.prepared, comm, pruner, silent, stop)
    metrics = trainer.fit()
    trial = replace(
        trial,
        checks=pruner.scores,
        runs=len(trainer.runs),
        epochs=len(trainer.history),
        seconds=round(time.perf_counter() - started, 3),
        **{key: metrics[key] for key in _KEPT},
    )
    return replace(trial, state="stopped", test=None, test_std=None) if trainer.pruned else trial
