"""What each worker does in a trial: the job's training, with nothing saved but its scores."""

import statistics
import time
from collections.abc import Iterator
from dataclasses import dataclass, replace
from threading import Event
from typing import Any

from distgnn.cache.remote import open_cache
from distgnn.config.job import Job, TrainConfig
from distgnn.distributed.communicator import Communicator
from distgnn.progress import Progress
from distgnn.tasks.task import Task
from distgnn.training.assemble import build_task
from distgnn.training.inputs import Data, open_data, settled_inputs
from distgnn.training.loop import conclude, evaluate, steps
from distgnn.training.state import TrainingState
from distgnn.training.summary import summarise
from distgnn.training.worker import training
from distgnn.tuning.stopping import Checks
from distgnn.tuning.trial import Trial

_SUMMED_UP = ("metric", "valid", "valid_std", "test", "test_std", "epoch_seconds")


@dataclass(frozen=True)
class Order:
    number: int
    values: dict[str, Any]
    job: Job
    data: Data | None
    """None if no probe had this data, so that the trial must read it."""
    bars: tuple[float, ...]


def run_trial(order: Order, comm: Communicator, _: Progress, __: Event) -> Trial:
    started, silent = time.perf_counter(), Progress()
    cache = open_cache(order.job.cache_dir, silent)
    data = order.data or open_data(cache, order.job.data, silent)
    job, prepared = settled_inputs(cache, order.job, data, silent)
    options, checks, stopped = job.train, Checks(order.bars), False
    runs: list[dict[str, Any]] = []
    history: list[dict[str, Any]] = []
    with training(job):
        while len(runs) < options.runs and not stopped:
            task = build_task(job, prepared, comm, len(runs))
            metric, state = task.metric, TrainingState(task.model, options, comm)
            # Every worker holds the same scores, so they all stop together.
            for share in _evaluations(task, state, options, history):
                score = statistics.fmean(run["valid"] for run in [*runs, state.best])
                if stopped := checks.fails((len(runs) + share) / options.runs, metric, score):
                    break
            runs.append({"run": len(runs), **state.best})
            parameters = state.parameter_count()
            del task, state  # so that two runs are never in memory at once
    summary = summarise(metric, runs, history)
    trial = Trial(
        order.number,
        order.values,
        "complete",
        checks=checks.scores,
        runs=len(runs),
        epochs=len(history),
        parameters=parameters,
        seconds=round(time.perf_counter() - started, 3),
        **{key: summary[key] for key in _SUMMED_UP},
    )
    return replace(trial, state="stopped", test=None, test_std=None) if stopped else trial


def _evaluations(
    task: Task, state: TrainingState, options: TrainConfig, history: list[dict[str, Any]]
) -> Iterator[float]:
    """Train one run. After each evaluation, yields the share of the run that is done."""
    for record in filter(None, steps(task, state, options)):
        history.append(record)
        if "valid" in record and not state.is_finished(options):
            yield state.epoch / options.epochs
    if state.epoch % options.eval_every:
        evaluate(task, state, options)
    conclude(task, state)
    yield 1
