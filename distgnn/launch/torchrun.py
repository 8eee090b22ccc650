"""Workers that torchrun has started. Rank 0 runs the command, and the others only do its work."""

import atexit
import itertools
import os
import signal
import socket
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import replace
from functools import partial
from ipaddress import ip_address
from threading import Event
from typing import Any, TypeVar, cast

import torch

from distgnn.config.job import ClusterConfig
from distgnn.distributed.communicator import Rendezvous, process_group
from distgnn.errors import JobError
from distgnn.kernels.backend import set_threads
from distgnn.launch.ranks import is_secondary_rank
from distgnn.launch.resources import find_gpus, open_device, resources_for
from distgnn.launch.work import Launch, Work
from distgnn.launch.worker import fallback_subject, filtering_fallbacks, use_interface_of
from distgnn.progress import Progress
from distgnn.signals import deferred_signals

Result = TypeVar("Result")

_POLL_SECONDS = 0.05
_MAIN_RANK_HEAD_START_SECONDS = 2
_EXIT_SECONDS = 20
_LOOPBACK = "127.0.0.1"
_calls = itertools.count()  # a script may train and then predict, through the same store


def resolve_cluster(cluster: ClusterConfig) -> ClusterConfig:
    """torchrun sets the number of workers, and OMP_NUM_THREADS the threads of each."""
    if cluster.address:
        raise JobError("cluster.address is for Ray, but torchrun has started this. Use only one.")
    resources_for(replace(cluster, workers=1))
    return replace(cluster, workers=int(os.environ["WORLD_SIZE"]))


def run(command: Callable[[Callable[[ClusterConfig], Launch]], Result]) -> Result:
    """On rank 0, call `command` with a way to launch all ranks. Every rank returns its result."""
    restart = os.environ.get("TORCHELASTIC_RESTART_COUNT", 0)
    rendezvous = Rendezvous(f"distgnn/{restart}/{next(_calls)}")

    def launch(cluster: ClusterConfig, work: Work, progress: Progress, stop: Event) -> Any:
        # Rank 0 decides what `auto` means, since all hosts must take the same kind of device.
        on_gpu = resources_for(replace(cluster, workers=1)).gpu
        cluster = replace(cluster, device="cuda" if on_gpu else "cpu")
        rendezvous.set("work", (cluster, work))
        return _run_rank(rendezvous, cluster, work, progress, stop)

    with _reporting_first_failure(rendezvous):
        if not is_secondary_rank():
            result = command(lambda cluster: partial(launch, cluster))
            rendezvous.set("result", result)
            return result
        if _wait_for(rendezvous, "work", "result") == "work":
            cluster, work = rendezvous.get("work")
            with deferred_signals(stop := Event()):
                _run_rank(rendezvous, cluster, work, Progress(), stop)
        return cast(Result, rendezvous.get(_wait_for(rendezvous, "result")))


def _run_rank(
    rendezvous: Rendezvous, cluster: ClusterConfig, work: Work, progress: Progress, stop: Event
) -> Any:
    resources = resources_for(replace(cluster, workers=1))
    set_threads(resources.threads)
    use_interface_of(_own_address(rendezvous))
    device, backend = torch.device("cpu"), None
    if resources.gpu:
        gpus, local_rank = find_gpus().count, int(os.environ["LOCAL_RANK"])
        open_device(device := torch.device("cuda", local_rank % gpus))
        if any(rendezvous.all_gather("shares", local_rank >= gpus)):
            backend = "gloo"  # NCCL refuses two ranks on one GPU
            progress.note("Ranks share a GPU, so they communicate over gloo, which is slower.")
    where = (rendezvous.rank, rendezvous.world_size, device)
    with (
        process_group(rendezvous, *where, backend, cluster.timeout) as comm,
        filtering_fallbacks(lambda text: rendezvous.increment(fallback_subject(text)) == 1),
    ):
        return work(comm, progress, stop)


def _own_address(rendezvous: Rendezvous) -> str:
    """The address at which the other ranks can reach this host."""
    if os.environ["LOCAL_WORLD_SIZE"] == os.environ["WORLD_SIZE"]:
        return _LOOPBACK
    addresses = rendezvous.all_gather("address", _address_towards(os.environ["MASTER_ADDR"]))
    external = [address for address in addresses if not ip_address(address).is_loopback]
    own: str = addresses[rendezvous.rank]
    # On the master's host, its name often means loopback. The route to any other host tells more.
    return own if own in external or not external else _address_towards(external[0])


def _address_towards(host: str) -> str:
    """This host's end of the route to another. Connecting a UDP socket sends nothing."""
    for family, kind, _, _, address in socket.getaddrinfo(host, 9, type=socket.SOCK_DGRAM):
        with suppress(OSError), socket.socket(family, kind) as route:
            route.connect(address)
            return str(route.getsockname()[0])
    return _LOOPBACK


def _wait_for(rendezvous: Rendezvous, *keys: str) -> str:
    """The first of the keys to be set. A collective would time out while rank 0 prepares data."""
    while not rendezvous.has("failures"):
        for key in keys:
            if rendezvous.has(key):
                return key
        time.sleep(_POLL_SECONDS)
    raise RuntimeError("another rank has failed")


@contextmanager
def _reporting_first_failure(rendezvous: Rendezvous) -> Iterator[None]:
    """Let only the first rank to fail raise its error. The rest wait for torchrun to end them."""
    try:
        yield
    except Exception:
        # With a collective still pending, NCCL can hang the interpreter's exit.
        atexit.register(signal.alarm, _EXIT_SECONDS)
        if is_secondary_rank():  # an error that all ranks meet is rank 0's to report
            time.sleep(_MAIN_RANK_HEAD_START_SECONDS)
        if rendezvous.increment("failures") == 1:
            raise
        time.sleep(_EXIT_SECONDS)
        raise SystemExit(1) from None
