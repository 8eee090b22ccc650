"""Worker processes that outlive a test, since importing torch takes longer than most runs."""

import multiprocessing
import os
import tempfile
from concurrent.futures import ProcessPoolExecutor
from contextlib import nullcontext
from dataclasses import replace
from pathlib import Path

import torch

from distgnn.graph import halo
from distgnn.kernels.backend import reference_kernels
from distgnn.launch.events import EventReader
from distgnn.launch.member import hand_out, train_as_member


def _member(scratch, rank, reference):
    os.environ["GLOO_SOCKET_IFNAME"] = "lo"
    # So that the tests' graphs take both ways: halos whole below this size, and in pieces above.
    halo._LARGE_SHARD_ROWS, halo._PIECES = 50, 2
    with reference_kernels() if reference else nullcontext():
        train_as_member(scratch, rank, torch.device("cpu"))


class GlooWorkers:
    def __init__(self, size):
        context = multiprocessing.get_context("spawn")
        self._processes = [ProcessPoolExecutor(1, context) for _ in range(size)]
        self.reference = False

    def train(self, assignment, resources, progress):
        with tempfile.TemporaryDirectory() as scratch:
            events = hand_out(Path(scratch), assignment, replace(resources, threads=1))
            calls = [
                self._processes[rank].submit(_member, Path(scratch), rank, self.reference)
                for rank in range(resources.workers)
            ]
            for call in calls:
                call.result(timeout=240)
            return list(EventReader(events).new_events())[-1][1]

    def close(self):
        for pool in self._processes:
            for process in (pool._processes or {}).values():
                process.kill()
            pool.shutdown()
