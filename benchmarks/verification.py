"""What verifying the data and the cache costs, as a share of a 20-epoch run on ogbn-arxiv.

python -m benchmarks.verification [--data FOLDER] [JOB ...]

The run is timed inside a warm process, which leaves out start-up and so overstates the share.
"""

import argparse
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

import numpy as np

from benchmarks.inputs import data_overrides
from distgnn import api
from distgnn.config.files import parse_overrides
from distgnn.progress import Progress

LIMIT = 0.05


def seconds(work: Callable[[], object]) -> np.ndarray:
    """The wall time and the CPU time."""
    before = np.array([time.perf_counter(), time.process_time()])
    work()
    return np.array([time.perf_counter(), time.process_time()]) - before


def measure(job: str, folder: Path | None) -> float:
    """With a full cache, `prepare` verifies all that `train` does, and does little else."""
    with tempfile.TemporaryDirectory(prefix="distgnn-") as scratch:
        texts = [*data_overrides("ogbn-arxiv", folder), "train.runs=1", "cluster.device=cpu"]

        def train(epochs: int) -> None:
            run = {"train.epochs": epochs, "run_dir": f"{scratch}/{epochs}"}
            api.train(job, parse_overrides(texts) | run, Progress())

        train(1)
        verifying = seconds(lambda: api.prepare(job, parse_overrides(texts), Progress()))
        run = seconds(lambda: train(20))
    for clock, part, whole in zip(("wall", "CPU"), verifying, run, strict=True):
        print(f"{job}, {clock}: {part:.3f} s of {whole:.1f} s, {part / whole:.1%}", flush=True)
    return float(verifying[0] / run[0])


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("jobs", nargs="*", default=["ogbn-arxiv-gcn", "ogbn-arxiv-gnamrff"])
    parser.add_argument("--data", type=Path, help="a folder that holds ogbn_arxiv")
    options = parser.parse_args()
    if max(measure(job, options.data) for job in options.jobs) > LIMIT:
        sys.exit(f"Verifying took more than {LIMIT:.0%} of a run.")
