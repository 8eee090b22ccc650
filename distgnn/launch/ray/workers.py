"""A group of workers, each a Ray actor, and the loop in which the driver follows them.

Ray Train would add five processes that import Ray Data, one of which outlives the job, and its own
restarts wait without end for resources that are gone. Only the workers import torch.
"""

import math
import os
import pickle
import socket
import sys
import time
import uuid
from collections import deque
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from queue import SimpleQueue
from threading import Event
from typing import Any

import ray
from ray.util import remove_placement_group
from ray.util.scheduling_strategies import PlacementGroupSchedulingStrategy

from distgnn.errors import PeerLost
from distgnn.launch.events import QUESTION, Send, capture, pause
from distgnn.launch.imports import first_imports
from distgnn.launch.ray.hosts import Host, release_all, reserve, worker_resources
from distgnn.launch.ray.request import Request

LEAST_START_SECONDS, PLACEMENT_SECONDS = 120, 20
_POLL_SECONDS = 0.2
_NO_TIMEOUT = 1e6


@dataclass(frozen=True)
class Location:
    host: str
    host_cpus: int
    gpu: str | None


@contextmanager
def placed_workers(
    request: Request, count: int, seconds: float, kind: type | None = None
) -> Iterator[list[Any]]:
    """Start `count` actors, and end them afterwards, even those that hang."""
    needs = worker_resources(request)
    # A host's GPUs talk fastest to each other; CPU workers gain from more hosts' cores.
    group = reserve(request, count, "PACK" if request.gpu else "SPREAD")
    try:
        if not group.wait(seconds):
            raise PeerLost(f"Ray could not place {count} workers within {seconds:g} s.")
        options = {"num_cpus": needs["CPU"], "num_gpus": needs.get("GPU", 0)}
        bundles = (PlacementGroupSchedulingStrategy(group, rank) for rank in range(count))
        kind = kind or DistgnnWorker
        yield [_start(kind, scheduling_strategy=bundle, **options) for bundle in bundles]
    finally:
        remove_placement_group(group)


def run_on_host(request: Request, host: Host, work: bytes, scratch: Path, send: Send) -> list[Any]:
    """Run the work in one process with all of a host's cores, for however long it takes."""
    actor = _start(DistgnnPreparer, scheduling_strategy=host.affinity, num_cpus=0)
    try:
        request = replace(request, gpu=False, threads=None, timeout=_NO_TIMEOUT)
        return run_on_workers(request, [actor], work, scratch, send, Event())
    finally:
        ray.kill(actor)
        release_all()


def run_on_workers(
    request: Request, workers: Sequence[Any], work: bytes, scratch: Path, send: Send, stop: Event
) -> list[Any]:
    """Return rank 0's `result` event, or the first `error` event of any rank without delay.

    After an error the others may be waiting in a collective, so the caller must end them. Raises
    `PeerLost` or one of Ray's errors if a worker is lost.
    """
    try:
        patience = max(request.timeout, LEAST_START_SECONDS)
        locations = ray.get([worker.locate.remote() for worker in workers], timeout=patience)
        # A file where possible: torch's TCP store listens on every interface, and queries DNS.
        rendezvous = f"file://{scratch / uuid.uuid4().hex[:8]}"
        if request.address:
            rendezvous = ray.get(workers[0].free_port.remote(), timeout=patience)
        running = calls = [
            worker.run.remote(request, work, rendezvous, rank, locations)
            for rank, worker in enumerate(workers)
        ]
        questioned_at = -math.inf
        while running:
            done, running = ray.wait(running, timeout=pause(questioned_at, _POLL_SECONDS))
            errors = [event for event in ray.get(done) if event[0] == "error"]
            # Polling also finds a worker that hangs while no peer is waiting for it.
            polls = [worker.poll.remote(stop.is_set()) for worker in workers]
            for events in ray.get(polls, timeout=request.timeout):
                for event in events:
                    answer = send(*event)
                    if event[0] == QUESTION:
                        workers[0].answer.remote(answer)
                        questioned_at = time.monotonic()
            if errors:
                print(errors[0][-1], file=sys.stderr, flush=True)  # the traceback, for ray.log
                return list(errors[0])
    except ray.exceptions.GetTimeoutError as error:
        raise PeerLost("A worker did not answer within cluster.timeout.") from error
    return list(ray.get(calls[0]))


def _start(kind: Any, **options: Any) -> Any:
    return ray.remote(max_concurrency=kind.calls_at_once, max_restarts=0, **options)(kind).remote()


def gpus_of_host(locations: Sequence[Location], rank: int) -> tuple[str, int]:
    """CUDA_VISIBLE_DEVICES for a worker, and its own device among those.

    NCCL copies directly only between GPUs that it sees, so a host's workers see each other's.
    """
    gpus = [str(other.gpu) for other in locations if other.host == locations[rank].host]
    return ",".join(gpus), gpus.index(str(locations[rank].gpu))


class DistgnnWorker:
    """The actor. Its name is what `ps` and Ray's dashboard show."""

    calls_at_once = 2  # so that `poll` answers during `run`

    def __init__(self) -> None:
        self._events: deque[tuple[Any, ...]] = deque()
        self._stop, self._answers = Event(), SimpleQueue[bool]()

    def locate(self) -> Location:
        here, gpus = ray.get_runtime_context().get_node_id(), ray.get_gpu_ids()
        resources = next(node for node in ray.nodes() if node["NodeID"] == here)["Resources"]
        return Location(here, int(resources.get("CPU", 1)), str(gpus[0]) if gpus else None)

    def free_port(self) -> str:
        host = ray.util.get_node_ip_address()
        with socket.socket(socket.AF_INET6 if ":" in host else socket.AF_INET) as probe:
            probe.bind((host, 0))
            return f"tcp://{f'[{host}]' if ':' in host else host}:{probe.getsockname()[1]}"

    def poll(self, stop: bool) -> list[tuple[Any, ...]]:
        """Take the events since the last call, and ask the work to stop if `stop` is set."""
        if stop:
            self._stop.set()
        return [self._events.popleft() for _ in range(len(self._events))]

    def answer(self, answer: bool) -> None:
        self._answers.put(answer)

    def run(
        self, request: Request, work: bytes, rendezvous: str, rank: int, locations: list[Location]
    ) -> list[Any]:
        """Do this rank's part of the work, and return its `result` or `error` event."""
        device, own = "cpu", locations[rank]
        if request.gpu:
            os.environ["CUDA_VISIBLE_DEVICES"], index = gpus_of_host(locations, rank)
            device = f"cuda:{index}"
        on_this_host = sum(other.host == own.host for other in locations)
        threads = request.threads or max(1, own.host_cpus // on_this_host)

        def send(*event: Any) -> bool | None:
            if event[0] == QUESTION and not request.answers:
                return False
            self._events.append(event)
            return self._answers.get() if event[0] == QUESTION else None

        def task() -> Any:
            with first_imports():
                import torch

                from distgnn.launch.worker import WorkerContext, run_worker, use_interface_of

                unpickled = pickle.loads(work)
            use_interface_of(ray.util.get_node_ip_address())
            context = WorkerContext(
                rendezvous, rank, len(locations), torch.device(device), threads, request.timeout
            )
            return run_worker(unpickled, context, send, self._stop)

        return capture(task)


class DistgnnPreparer(DistgnnWorker):
    """The same actor, under the name that it has while it prepares data."""
