"""Worker processes that outlive a test, since importing torch takes longer than most runs."""

import multiprocessing
import os
import pickle
import tempfile
from concurrent.futures import ProcessPoolExecutor
from contextlib import nullcontext
from pathlib import Path
from threading import Event

import torch

from distgnn.distributed import halo
from distgnn.kernels.backend import reference_kernels
from distgnn.launch.events import EventFile, outcome
from distgnn.launch.member import Seat, serve


def _member(scratch, work, rank, workers, reference):
    os.environ["GLOO_SOCKET_IFNAME"] = "lo"
    # So that the tests' graphs take both ways: halos whole below this size, and in pieces above.
    halo._LARGE_SHARD_ROWS, halo._PIECES = 50, 2
    with reference_kernels() if reference else nullcontext():
        seat = Seat(f"file://{scratch / 'meeting'}", rank, workers, torch.device("cpu"), 1, 200)
        serve(work, seat, EventFile(scratch / "events").send, Event())


class GlooWorkers:
    def __init__(self, size):
        context = multiprocessing.get_context("spawn")
        self._processes = [ProcessPoolExecutor(1, context) for _ in range(size)]
        self.reference = False

    def run(self, request, work, progress, stop):
        with tempfile.TemporaryDirectory() as name:
            scratch, work, count = Path(name), pickle.dumps(work), max(1, request.most)
            calls = [
                self._processes[rank].submit(_member, scratch, work, rank, count, self.reference)
                for rank in range(count)
            ]
            failures = [call.exception(timeout=240) for call in calls]
            for event in EventFile(scratch / "events").new_events():
                if event[0] in ("result", "error"):
                    return outcome(*event)
            raise AssertionError(failures)

    def close(self):
        for pool in self._processes:
            for process in (pool._processes or {}).values():
                process.kill()
            pool.shutdown()
