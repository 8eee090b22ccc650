"""Worker processes that outlive a test, since importing torch takes longer than most runs."""

import multiprocessing
import os
import pickle
import tempfile
from concurrent.futures import ProcessPoolExecutor
from contextlib import nullcontext
from threading import Event

import torch

from distgnn.distributed import communicator, halo
from distgnn.kernels.backend import reference_kernels
from distgnn.launch.events import capture, unwrap
from distgnn.launch.worker import WorkerContext, run_worker


def _run_rank(scratch, work, rank, workers, reference):
    os.environ["GLOO_SOCKET_IFNAME"] = "lo"
    # So that the tests' graphs take both ways: halos whole below this size, and in pieces above.
    halo._LARGE_SHARD_ROWS, halo._PIECES = 50, 2
    context = WorkerContext(f"file://{scratch}/store", rank, workers, torch.device("cpu"), 1, 200)
    try:
        with reference_kernels() if reference else nullcontext():
            work = pickle.loads(work)
            return capture(lambda: run_worker(work, context, lambda *_: None, Event()))
    finally:
        if communicator.dist.is_initialized():  # after an error; this frees the waiting peers
            communicator.dist.destroy_process_group()


class GlooWorkers:
    def __init__(self, size):
        context = multiprocessing.get_context("spawn")
        self._processes = [ProcessPoolExecutor(1, context) for _ in range(size)]
        self.reference = False

    def run(self, request, work, progress, stop):
        with tempfile.TemporaryDirectory() as scratch:
            work, count = pickle.dumps(work), max(1, request.most)
            calls = [
                self._processes[rank].submit(_run_rank, scratch, work, rank, count, self.reference)
                for rank in range(count)
            ]
            failures = [call.exception(timeout=240) for call in calls]
        events = [call.result() for call in calls if not call.exception()]
        errors = [event for event in events if event[0] == "error"]
        assert errors or not any(failures), failures
        return unwrap(*(errors or events)[0])

    def close(self):
        for pool in self._processes:
            for process in (pool._processes or {}).values():
                process.kill()
            pool.shutdown()
