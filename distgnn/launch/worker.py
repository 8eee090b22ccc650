"""Setting up a worker's process: its GPU, its network interface and its warnings."""

import os
import re
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager, nullcontext
from dataclasses import dataclass
from threading import Event
from typing import Any

import psutil
import torch

from distgnn.distributed.communicator import Communicator, process_group
from distgnn.kernels.backend import set_threads
from distgnn.kernels.gpu.self_check import KernelFallback
from distgnn.launch.events import EventProgress, Send
from distgnn.launch.resources import open_device
from distgnn.launch.work import Work
from distgnn.progress import Progress


@dataclass(frozen=True)
class WorkerContext:
    rendezvous: str
    """A torch `init_method`."""
    rank: int
    world_size: int
    device: torch.device
    threads: int
    timeout: float


def run_worker(work: Work, context: WorkerContext, send: Send, stop: Event) -> Any:
    """Do one rank's part of the work, and send its progress. Only rank 0 returns its result."""
    set_threads(context.threads)
    open_device(context.device)
    where = (context.rank, context.world_size, context.device)
    group = process_group(context.rendezvous, *where, timeout=context.timeout)

    def forward(message: str) -> bool:
        send("fallback", message)
        return True

    with (
        group if context.world_size > 1 else nullcontext(Communicator(*where)) as comm,
        filtering_fallbacks(forward),
    ):
        result = work(comm, EventProgress(send) if comm.is_main else Progress(), stop)
    return result if comm.is_main else None


def use_interface_of(address: str) -> None:
    """Point gloo and NCCL at the network interface with this address, unless the user has chosen.

    By default gloo takes the host name's address, often loopback, and NCCL may take a bridge.
    """
    for interface, addresses in psutil.net_if_addrs().items():
        if any(own.address == address for own in addresses):
            os.environ.setdefault("GLOO_SOCKET_IFNAME", interface)
            os.environ.setdefault("NCCL_SOCKET_IFNAME", f"={interface}")


@contextmanager
def filtering_fallbacks(is_shown: Callable[[str], bool]) -> Iterator[None]:
    """Pass the text of each `KernelFallback` to `is_shown`, which says whether to print it here."""
    usual = warnings.showwarning

    def show(message: Warning | str, category: type[Warning], *rest: Any, **named: Any) -> None:
        if not issubclass(category, KernelFallback) or is_shown(str(message)):
            usual(message, category, *rest, **named)

    warnings.showwarning = show
    try:
        yield
    finally:
        warnings.showwarning = usual


def fallback_subject(message: str) -> str:
    """A fallback's first clause, which names the kernel. The rest differs from rank to rank."""
    return re.split(r"cuda:\d+|[.:;] ", message)[0]
