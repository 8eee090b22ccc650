"""One attempt: a fixed number of workers, each a Ray actor.

Ray Train would add five processes that import Ray Data, one of which outlives the job, and its own
restarts wait without end for resources that are gone. Only the workers import torch.
"""

import os
import socket
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from threading import Event
from typing import Any

import psutil
import ray
from ray.util import placement_group, remove_placement_group
from ray.util.scheduling_strategies import PlacementGroupSchedulingStrategy

from distgnn.errors import JobError, PeerLost
from distgnn.launch.events import Send, last_event, reporting_errors
from distgnn.launch.ray.hosts import worker_resources
from distgnn.launch.ray.mailbox import Mailbox
from distgnn.launch.ray.request import Request

_SEATING_SECONDS = 20
_LEAST_START_SECONDS = 120
_SECONDS_BETWEEN_PINGS = 5


@dataclass(frozen=True)
class Place:
    host: str
    cpus: int
    """The host's."""
    gpu: str | None


def run_workers(request: Request, count: int, work: bytes, mailbox: Mailbox, meeting: Path) -> None:
    """Raises `PeerLost` or one of Ray's errors as soon as any worker fails."""
    group = placement_group([worker_resources(request)] * count, strategy(request))
    try:
        workers = seat_workers(request, group, count)
        if not group.wait(_SEATING_SECONDS + request.wait):
            raise PeerLost("Something else took the workers' places.")
        serve_together(request, workers, work, mailbox, meeting)
    finally:
        remove_placement_group(group)  # which ends its actors, even those that hang


def strategy(request: Request) -> str:
    """A host's GPUs talk fastest to each other; CPU workers gain from more hosts' cores."""
    return "PACK" if request.gpu else "SPREAD"


def seat_workers(request: Request, group: Any, count: int) -> list[Any]:
    needs = worker_resources(request)
    actor = ray.remote(
        num_cpus=needs["CPU"], num_gpus=needs.get("GPU", 0), max_concurrency=2, max_restarts=0
    )(DistgnnWorker)
    seats = (PlacementGroupSchedulingStrategy(group, rank) for rank in range(count))
    return [actor.options(scheduling_strategy=seat).remote() for seat in seats]


def serve_together(
    request: Request, workers: Sequence[Any], work: bytes, mailbox: Mailbox | None, meeting: Path
) -> list[Any]:
    """Returns what each worker's `serve` does."""
    try:
        patience = max(request.timeout, _LEAST_START_SECONDS)
        places = ray.get([worker.place.remote() for worker in workers], timeout=patience)
        # torch's own port listens on every interface and asks DNS for the name of each client.
        address = f"file://{meeting}"
        if request.address:
            address = ray.get(workers[0].free_port.remote(), timeout=patience)
        running = calls = [
            worker.serve.remote(request, work, mailbox, address, rank, places)
            for rank, worker in enumerate(workers)
        ]
        while running:
            done, running = ray.wait(running, timeout=_SECONDS_BETWEEN_PINGS)
            ray.get(done)
            # A worker that hangs with no peer waiting for it would otherwise go unnoticed.
            ray.get([worker.ping.remote() for worker in workers], timeout=request.timeout)
    except ray.exceptions.GetTimeoutError as error:
        raise PeerLost("A worker did not answer within cluster.timeout.") from error
    return list(ray.get(calls))


def gpus_of_host(places: Sequence[Place], rank: int) -> tuple[str, int]:
    """CUDA_VISIBLE_DEVICES for a worker, and its own device among those.

    NCCL copies directly only between GPUs that it sees, so a host's workers see each other's.
    """
    gpus = [str(place.gpu) for place in places if place.host == places[rank].host]
    return ",".join(gpus), gpus.index(str(places[rank].gpu))


class DistgnnWorker:
    """Its name is what `ps` and Ray's dashboard show."""

    def ping(self) -> None:
        pass

    def place(self) -> Place:
        here, gpus = ray.get_runtime_context().get_node_id(), ray.get_gpu_ids()
        cpus = next(node for node in ray.nodes() if node["NodeID"] == here)["Resources"]["CPU"]
        return Place(here, int(cpus), str(gpus[0]) if gpus else None)

    def free_port(self) -> str:
        host = ray.util.get_node_ip_address()
        with socket.socket(socket.AF_INET6 if ":" in host else socket.AF_INET) as probe:
            probe.bind((host, 0))
            return f"tcp://{f'[{host}]' if ':' in host else host}:{probe.getsockname()[1]}"

    def serve(
        self,
        request: Request,
        work: bytes,
        mailbox: Mailbox | None,
        meeting: str,
        rank: int,
        places: Sequence[Place],
    ) -> list[Any] | None:
        """Without a mailbox, this worker's result or error is returned, as an event."""
        task = partial(self._serve, request, work, meeting, rank, places)
        if not mailbox:
            return last_event(partial(task, Event()))
        task(mailbox.stop_event(), mailbox.send)
        return None

    def _serve(
        self,
        request: Request,
        work: bytes,
        meeting: str,
        rank: int,
        places: Sequence[Place],
        stop: Event,
        send: Send,
    ) -> None:
        device, mine = "cpu", places[rank]
        if request.gpu:
            os.environ["CUDA_VISIBLE_DEVICES"], index = gpus_of_host(places, rank)
            device = f"cuda:{index}"
        # Left alone, gloo often takes loopback, and NCCL a container's bridge.
        for interface, addresses in psutil.net_if_addrs().items():
            if any(own.address == ray.util.get_node_ip_address() for own in addresses):
                os.environ.setdefault("GLOO_SOCKET_IFNAME", interface)
                os.environ.setdefault("NCCL_SOCKET_IFNAME", f"={interface}")
        sharing = sum(place.host == mine.host for place in places)
        threads = request.threads or max(1, mine.cpus // sharing)
        with reporting_errors(send):
            import torch

            from distgnn.launch.member import Seat, serve

            if request.gpu and not torch.cuda.is_available():
                raise JobError(
                    f"Ray gave a worker on {socket.gethostname()} a GPU, but torch "
                    f"{torch.__version__} there finds none. Install a CUDA build and its driver, "
                    "or set cluster.device=cpu."
                )
            seat = Seat(meeting, rank, len(places), torch.device(device), threads, request.timeout)
            serve(work, seat, send, stop)
