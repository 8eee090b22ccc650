"""Workers that torchrun has started. Rank 0 does all that a lone command does; the rest only train.

torchrun ends every rank once one has failed. So the first to fail reports why, and the others
hold still until then.
"""

import os
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from functools import partial
from threading import Event
from typing import Any, TypeVar, cast

import torch

from distgnn.config.job import ClusterConfig
from distgnn.distributed.communicator import Rendezvous
from distgnn.errors import JobError
from distgnn.kernels.backend import set_threads
from distgnn.launch.resources import resources_for
from distgnn.launch.signals import deferred_signals
from distgnn.launch.work import Launch, Work
from distgnn.progress import Progress

Result = TypeVar("Result")

_POLL_SECONDS = 0.05
_LEADERS_HEAD_START_SECONDS = 2
_HOLD_SECONDS = 20


def detected() -> bool:
    return all(name in os.environ for name in ("TORCHELASTIC_RUN_ID", "RANK", "LOCAL_RANK"))


def follows() -> bool:
    return detected() and os.environ["RANK"] != "0"


def cluster_of(cluster: ClusterConfig) -> ClusterConfig:
    """torchrun sets the number of workers, and OMP_NUM_THREADS the threads of each."""
    if cluster.address:
        raise JobError("cluster.address is for Ray, but torchrun has started this. Use only one.")
    alone, local = resources_for(replace(cluster, workers=1)), int(os.environ["LOCAL_WORLD_SIZE"])
    if alone.gpu and (gpus := torch.cuda.device_count()) < local:
        raise JobError(
            f"torchrun started {local} workers here, but each needs a GPU and there are {gpus}. "
            "Lower --nproc-per-node, or set cluster.device=cpu."
        )
    return replace(cluster, workers=int(os.environ["WORLD_SIZE"]))


def run(lead: Callable[[Callable[[ClusterConfig], Launch]], Result]) -> Result:
    """Rank 0 calls `lead` with the way to launch all ranks. Every rank returns its result."""
    meeting = Rendezvous(f"distgnn/{os.environ.get('TORCHELASTIC_RESTART_COUNT', 0)}")

    def launch(cluster: ClusterConfig, work: Work, progress: Progress, stop: Event) -> Any:
        meeting.post("work", (cluster, work))
        return _serve(meeting, cluster, work, progress, stop)

    with _one_report(meeting):
        if not follows():
            result = lead(lambda cluster: partial(launch, cluster))
            meeting.post("result", result)
            return result
        if _first_of(meeting, "work", "result") == "work":
            cluster, work = meeting.read("work")
            with deferred_signals(stop := Event()):
                _serve(meeting, cluster, work, Progress(), stop)
        return cast(Result, meeting.read(_first_of(meeting, "result")))


def _serve(
    meeting: Rendezvous, cluster: ClusterConfig, work: Work, progress: Progress, stop: Event
) -> Any:
    resources = resources_for(replace(cluster, workers=1))
    set_threads(resources.threads)
    device = torch.device(f"cuda:{os.environ['LOCAL_RANK']}" if resources.gpu else "cpu")
    with meeting.process_group(device, cluster.timeout) as comm:
        return work(comm, progress, stop)


def _first_of(meeting: Rendezvous, *names: str) -> str:
    """Wait for a post. A collective would time out while rank 0 prepares a large graph."""
    while not meeting.has("failures"):
        for name in names:
            if meeting.has(name):
                return name
        time.sleep(_POLL_SECONDS)
    raise RuntimeError("another rank has failed")


@contextmanager
def _one_report(meeting: Rendezvous) -> Iterator[None]:
    try:
        yield
    except Exception:
        if follows():  # an error that all ranks meet is rank 0's to report
            time.sleep(_LEADERS_HEAD_START_SECONDS)
        if meeting.count("failures") == 1:
            raise
        time.sleep(_HOLD_SECONDS)
        raise SystemExit(1) from None
