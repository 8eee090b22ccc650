"""In the driver: groups of workers that run a search's trials, one after another.

The command chooses the trials and keeps their results. A group keeps its processes from one trial
to the next, since new ones take seconds to import torch.
"""

import time
import traceback
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import suppress
from pathlib import Path
from queue import PriorityQueue
from threading import Event
from typing import Any, NoReturn

import ray

from distgnn.errors import PeerLost, TrainingError
from distgnn.launch.events import EventFile, Send, error_event
from distgnn.launch.ray.hosts import wait_for_workers
from distgnn.launch.ray.request import Request
from distgnn.launch.ray.workers import LEAST_START_SECONDS, placed_workers, run_on_workers

_POLL_SECONDS = 0.02


class TrialRunner:
    def __init__(self, request: Request, scratch: Path, send: Send) -> None:
        self._request, self._scratch, self._send = request, scratch, send
        self._patience = max(request.timeout, LEAST_START_SECONDS) + request.wait
        self._queue: PriorityQueue[tuple[int, bytes, int]] = PriorityQueue()
        """Each waiting trial's number, its work, and how often it has been restarted."""
        self._placed: set[int] = set()
        """The groups that have workers."""

    def run(self) -> NoReturn:
        """Run the trials that the command submits, until it ends this process."""
        count, _ = wait_for_workers(self._request, self._send, first=True)
        parallel = self._request.parallel_trials
        self._send("note", f"Running up to {parallel} trial{'s' * (parallel > 1)} at once.")
        pool, submitted = ThreadPoolExecutor(parallel), EventFile(self._scratch / "trials")
        groups = [pool.submit(self._keep_group, index, count) for index in range(parallel)]
        last_placed = time.monotonic()
        while time.monotonic() - last_placed < self._patience:
            for number, work in submitted.new_events():
                self._queue.put((number, bytes.fromhex(work), 0))
            for crashed in wait(groups, _POLL_SECONDS).done:
                crashed.result()
            if self._placed:
                last_placed = time.monotonic()
        raise TrainingError("No trial found room within cluster.timeout. The same command resumes.")

    def _keep_group(self, index: int, count: int) -> None:
        """A group takes trials only while it has workers, so none waits for room that is gone."""
        while True:
            with (
                suppress(PeerLost),
                placed_workers(self._request, count, self._patience) as workers,
            ):
                self._placed.add(index)
                while self._run_next(workers):
                    pass
                self._placed.remove(index)

    def _run_next(self, workers: list[Any]) -> bool:
        """Wait for a trial and run it. Returns whether the workers are fit for another."""
        request, (number, work, restarts) = self._request, self._queue.get()
        try:
            event = run_on_workers(request, workers, work, self._scratch, self._forward, Event())
        except (ray.exceptions.RayError, PeerLost):
            traceback.print_exc()
            if restarts < request.restarts:
                self._queue.put((number, work, restarts + 1))
            else:
                lost = TrainingError(
                    f"Its worker was lost, and cluster.restarts ({request.restarts}) allows no "
                    "more restarts. If memory is short, lower search.parallel. See ray.log."
                )
                self._send("trial", number, *error_event(lost))
            return False
        self._send("trial", number, *event)
        # An error can leave peers in a collective, or a CUDA context broken for good.
        return event[0] == "result" or (len(workers) == 1 and not request.gpu)

    def _forward(self, kind: str, *arguments: Any) -> None:
        if kind == "fallback":  # a trial's own progress is not shown
            self._send(kind, *arguments)
