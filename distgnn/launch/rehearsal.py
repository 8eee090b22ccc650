"""Compiling a job's training kernels on another core, while the command prepares its data.

A second process takes a step on a miniature of the graph. What it compiles reaches the command
through numba's cache on disk, so if it fails, the command merely compiles for itself.
"""

import os
import pickle
import subprocess
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import replace
from pathlib import Path
from queue import Empty, SimpleQueue
from threading import Thread
from typing import Any

import torch

from distgnn.cache.entry import ArrayEntry, Entry
from distgnn.cache.matrices import is_sparse
from distgnn.config.job import Job
from distgnn.distributed.communicator import Communicator
from distgnn.kernels.backend import set_threads
from distgnn.kernels.cpu.code_cache import before_first_compilation
from distgnn.kernels.cpu.compile import compiling_in_reverse
from distgnn.launch.resources import find_gpus
from distgnn.prepare.miniature import Counts
from distgnn.prepare.stages import Prepared
from distgnn.tasks.registry import task_type
from distgnn.training.probe import Probe
from distgnn.training.trainer import compute_context

# Enough for the kernels that serve only tall matrices.
_MOST_NODES, _MOST_VALUES, _DEGREE = 12_000, 1 << 24, 4
_IDLE_SECONDS = 10
_listeners: list[Callable[[bytes], None]] = []


def expect(job: Job, graph: Entry) -> None:
    """Say that this job is about to prepare its stages of the graph, and then to train."""
    if not _listeners or job.model.code_path() or job.train.loss:  # a user's code runs only once
        return
    on_gpu = job.cluster.device != "cpu" and find_gpus().count
    if not (on_gpu or task_type(job, graph.info).batched):
        _listeners[-1](pickle.dumps((job, graph)))


@contextmanager
def rehearsing() -> Iterator[None]:
    """Start the second process once a job is expected and a kernel is not found on disk."""
    jobs, started = SimpleQueue[bytes](), list[subprocess.Popen[bytes]]()
    compiles: list[bool] = []

    def start_if_due() -> None:
        if compiles and not jobs.empty() and not started and torch.get_num_threads() > 1:
            with suppress(OSError):
                started.append(_start(jobs))

    def on_job(job: bytes) -> None:
        jobs.put(job)
        start_if_due()

    def on_compilation() -> None:
        compiles.append(True)
        start_if_due()

    _listeners.append(on_job)
    try:
        with before_first_compilation(on_compilation):
            yield
    finally:
        _listeners.remove(on_job)
        jobs.put(b"")
        for process in started:
            process.kill()
            process.wait()


def _start(jobs: SimpleQueue[bytes]) -> subprocess.Popen[bytes]:
    path = os.pathsep.join(str(Path(folder).absolute()) for folder in sys.path)
    process = subprocess.Popen(
        [sys.executable, "-P", "-m", __name__],
        stdin=subprocess.PIPE,
        stdout=subprocess.DEVNULL,
        stderr=subprocess.DEVNULL,
        env=os.environ | {"PYTHONPATH": path},
        start_new_session=True,  # after Ctrl-C, the command still needs a step to save
    )

    def feed() -> None:
        assert process.stdin is not None
        with suppress(OSError), process.stdin as pipe:
            for job in iter(jobs.get, b""):
                pipe.write(job)
                pipe.flush()

    Thread(target=feed, daemon=True).start()
    return process


def rehearse(job: Job, graph: Entry) -> None:
    """Compile the kernels of a step and of an evaluation."""
    fitting = max(64, _MOST_VALUES // max(1, graph.info["features"]))
    nodes, kind = min(graph.info["nodes"], _MOST_NODES, fitting), task_type(job, graph.info)
    training = min(job.train.batch_size or nodes, nodes // 2)
    counts = Counts(nodes, _DEGREE * nodes, 0, training, max(4, nodes - training), nodes)
    small = Probe(job, _stand_in(job, graph), torch.device("cpu")).on_miniature(counts)
    with compute_context(job), compiling_in_reverse():
        task = kind.build(small.job, small.prepared, Communicator())
        for loss in task.losses(1):
            loss.backward()
            break
        task.model.eval()
        with torch.no_grad():
            task.evaluate()


def _stand_in(job: Job, graph: Entry) -> Prepared:
    """The stages that the job will have, with as much of each as a miniature reads."""
    needs = task_type(job, graph.info).needs(job)
    stage = ArrayEntry("", "", {"width": 2 * ((needs.degree_hops or 0) + 1)}, {})
    uses_hops = not (needs.passes_messages and is_sparse(graph, "features"))
    hops: Any = {norm: [stage] * order for norm, order in needs.hops.items() if uses_hops}
    links, partition = (stage if wanted else None for wanted in (needs.links, needs.partition))
    return replace(
        Prepared(graph, links, partition, None, hops, {}, {}),
        degree_hops=None if needs.degree_hops is None else stage,
        label_hops=[stage] * bool(needs.label_hops),
    )


def _serve() -> None:
    """Rehearse each job from the pipe. It closes when the command dies, which ends this too."""
    jobs = SimpleQueue[tuple[Job, Entry]]()

    def read() -> None:
        try:
            while True:
                jobs.put(pickle.load(sys.stdin.buffer))
        finally:
            os._exit(0)

    Thread(target=read, daemon=True).start()
    set_threads(1)
    with suppress(Empty):  # an idle process would hold its memory for all of the training
        while True:
            job = jobs.get(timeout=_IDLE_SECONDS)
            with suppress(Exception):
                rehearse(*job)
    os._exit(0)


if __name__ == "__main__":
    _serve()
