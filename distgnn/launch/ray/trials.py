"""In the driver: a search's trials, on Ray Tune.

The command chooses the trials and keeps their results. Tune finds them room, hands a finished
trial's processes to the next, and starts a trial again when its worker or host is lost.
"""

import os
import time
import uuid
from collections import deque
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from ray import tune
from ray.tune.schedulers import FIFOScheduler
from ray.tune.search import Searcher
from ray.util import get_current_placement_group

from distgnn.errors import PeerLost, TrainingError
from distgnn.launch.events import EventFile, Send
from distgnn.launch.ray.hosts import muster, worker_resources
from distgnn.launch.ray.request import Request
from distgnn.launch.ray.workers import seat_workers, serve_together, strategy

_IDLE_SECONDS = 0.05
_HANDOVER_SECONDS = 1
_LEAST_PATIENCE_SECONDS = 120


def run_trials(request: Request, scratch: Path, send: Send) -> None:
    """Goes on until the command, which knows when the search is over, ends this process."""
    workers, _ = muster(request, send, first=True)
    send("note", f"Running up to {request.at_once} trial{'s' * (request.at_once > 1)} at once.")
    os.environ["TUNE_MAX_PENDING_TRIALS_PG"] = str(request.at_once)
    os.environ["TUNE_DISABLE_AUTO_CALLBACK_LOGGERS"] = "1"
    os.environ["TUNE_GLOBAL_CHECKPOINT_S"] = "1000000"  # a search resumes from its own folder
    desk = _Desk(request, EventFile(scratch / "orders"), send)
    places = tune.PlacementGroupFactory(
        [{}, *[worker_resources(request)] * workers], strategy(request)
    )
    tune.Tuner(
        tune.with_resources(DistgnnTrial, places),
        param_space={"request": request, "workers": workers, "scratch": str(scratch)},
        tune_config=tune.TuneConfig(
            search_alg=_Orders(desk),
            scheduler=_Handover(desk),
            num_samples=-1,
            reuse_actors=True,
            trial_dirname_creator=lambda trial: trial.trial_id,
        ),
        run_config=tune.RunConfig(
            name="search",
            storage_path=str(scratch),
            failure_config=tune.FailureConfig(max_failures=request.restarts),
            checkpoint_config=tune.CheckpointConfig(checkpoint_at_end=False),
            verbose=0,
        ),
    ).fit()
    raise TrainingError("Ray Tune ended early; ray.log has the details. The same command resumes.")


class DistgnnTrial(tune.Trainable):
    """Leads one trial after another on the same workers. Its first step is the whole trial."""

    def setup(self, config: dict[str, Any]) -> None:
        group = get_current_placement_group()
        self._workers = seat_workers(config["request"], group, config["workers"])
        self.reset_config(config)

    def reset_config(self, config: dict[str, Any]) -> bool:
        self._order, self._event = config, None
        return True

    def step(self) -> dict[str, Any]:
        if self._event:
            time.sleep(_IDLE_SECONDS)
        else:
            request, work = self._order["request"], bytes.fromhex(self._order["work"])
            meeting = Path(self._order["scratch"]) / uuid.uuid4().hex[:8]
            events = serve_together(request, self._workers, work, None, meeting)
            self._event = next(filter(None, events), None)
            if not self._event:
                raise PeerLost("The workers lost each other.")
        return {"event": self._event}


@dataclass
class _Desk:
    """The command's orders, from their arrival to their answer."""

    request: Request
    inbox: EventFile
    send: Send
    waiting: deque[list[Any]] = field(default_factory=deque)
    unanswered: dict[str, int] = field(default_factory=dict)
    """By the id that Tune gave it, a trial's number."""

    def has_orders(self) -> bool:
        self.waiting.extend(self.inbox.new_events())
        return bool(self.waiting)

    def answer(self, trial_id: str, event: list[Any]) -> None:
        if trial_id in self.unanswered:
            if event[0] == "error":
                print(event[-1], flush=True)  # the traceback is for the log
            self.send("trial", self.unanswered.pop(trial_id), *event)


class _Orders(Searcher):
    def __init__(self, desk: _Desk) -> None:
        super().__init__()
        self._desk, self._live = desk, 0

    def suggest(self, trial_id: str) -> dict[str, Any] | None:
        if self._live >= self._desk.request.at_once or not self._desk.has_orders():
            return None
        _, self._desk.unanswered[trial_id], work = self._desk.waiting.popleft()
        self._live += 1
        return {"work": work}

    def on_trial_complete(self, trial_id: str, result: Any = None, error: bool = False) -> None:
        self._live -= 1
        lost = (
            f"Its worker was lost, and cluster.restarts ({self._desk.request.restarts}) allows no "
            "more restarts. If memory is short, lower search.parallel. ray.log has the details."
        )
        self._desk.answer(trial_id, ["error", "TrainingError", lost])


class _Handover(FIFOScheduler):
    """Keeps a finished trial idling until another needs its processes.

    Tune would end them, and new ones take seconds to import torch.
    """

    def __init__(self, desk: _Desk) -> None:
        super().__init__()
        self._desk, self._last_running = desk, time.monotonic()
        self._pending_since: dict[str, float] = {}

    def choose_trial_to_run(self, controller: Any) -> Any:
        now, request, trials = time.monotonic(), self._desk.request, controller.get_trials()
        pending = (trial.trial_id for trial in trials if trial.status == "PENDING")
        self._pending_since = {name: self._pending_since.get(name, now) for name in pending}
        if not self._pending_since or any(trial.status == "RUNNING" for trial in trials):
            self._last_running = now
        if now - self._last_running > max(request.timeout, _LEAST_PATIENCE_SECONDS) + request.wait:
            problem = "No trial found room within cluster.timeout. The same command resumes."
            self._desk.send("error", "TrainingError", problem)
        return super().choose_trial_to_run(controller)

    def on_trial_result(self, controller: Any, trial: Any, result: dict[str, Any]) -> str:
        self._desk.answer(trial.trial_id, result["event"])
        # One that has only just become pending is already being handed some processes.
        waits = (time.monotonic() - since for since in self._pending_since.values())
        needed = self._desk.has_orders() or any(wait > _HANDOVER_SECONDS for wait in waits)
        return str(self.STOP if needed else self.CONTINUE)
