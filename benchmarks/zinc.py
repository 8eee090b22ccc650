"""Time a training epoch of zinc-lrga beside the same model in plain DGL, taking turns."""

import argparse
import itertools
import statistics
import sys
import time

import numpy as np

from benchmarks.zinc_dgl import dgl_epoch
from distgnn import api
from distgnn.cli.display import PlainProgress
from distgnn.config.files import parse_overrides
from distgnn.data.dataset import TRAIN
from distgnn.distributed.communicator import Communicator
from distgnn.errors import DistgnnError
from distgnn.kernels.backend import set_threads
from distgnn.prepare.split import run_split
from distgnn.training.state import TrainingState
from distgnn.training.trainer import build_task


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("overrides", nargs="*", help="such as data.path=FOLDER")
    parser.add_argument("--threads", type=int, default=1)
    parser.add_argument("--repeats", type=int, default=3, help="timed epochs, after one untimed")
    options = parser.parse_args()
    inputs = api.prepare("zinc-lrga", parse_overrides(options.overrides), PlainProgress())
    set_threads(options.threads)
    job, entry, epochs = inputs.job, inputs.prepared.graph, itertools.count(1)
    task = build_task(job, inputs.prepared, Communicator(), 0)
    state = TrainingState(task.model, job.train, Communicator())
    theirs, model = dgl_epoch(job, entry, np.flatnonzero(run_split(entry, job.data, 0) == TRAIN))
    if sum(p.numel() for p in model.parameters()) != state.parameter_count():
        sys.exit("DGL does not train the same model: its parameters differ.")

    def ours() -> None:
        for loss in task.losses(next(epochs)):
            state.step(loss)

    times: dict[str, list[tuple[float, float]]] = {"DGL": [], "distgnn": []}
    for _ in range(1 + options.repeats):
        for taken, epoch in zip(times.values(), (theirs, ours), strict=True):
            clock, processor = time.perf_counter(), time.process_time()
            epoch()
            taken.append((time.perf_counter() - clock, time.process_time() - processor))
    medians = {
        name: [statistics.median(kind) for kind in zip(*taken[1:], strict=True)]
        for name, taken in times.items()
    }
    print(f"{state.parameter_count():,} parameters, {task.steps} steps an epoch")
    for name, (clock, processor) in medians.items():
        speeds = medians["DGL"][0] / clock, medians["DGL"][1] / processor
        print(
            f"{name:8} {clock:6.2f} s, {speeds[0]:.1f}× as fast;"
            f" {processor:6.2f} s of processor time, {speeds[1]:.1f}×"
        )


if __name__ == "__main__":
    try:
        main()
    except DistgnnError as error:
        sys.exit(f"Error: {error}")
