"""Sparse features beside the same ones stored densely: cache, memory, epoch and losses.

    python -m benchmarks.sparse ms_academic_phy.npz model.name=gcn train.epochs=5

Each form is prepared and trained in a process of its own, on one thread. Linux only.
"""

import argparse
import json
import statistics
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from pathlib import Path
from typing import Any

import torch

from distgnn import api
from distgnn.config.files import parse_overrides
from distgnn.data import sparsity
from distgnn.distributed.communicator import Communicator
from distgnn.kernels.backend import set_threads
from distgnn.progress import Progress
from distgnn.training.state import TrainingState
from distgnn.training.trainer import build_task


def measure(settings: dict[str, Any], form: str) -> dict[str, Any]:
    if form == "dense":
        sparsity.NARROWEST = 2**31
    set_threads(1)
    with tempfile.TemporaryDirectory() as cache:
        start = time.process_time()
        inputs = api.prepare({}, settings | {"cache_dir": cache}, Progress())
        preparing, job = time.process_time() - start, inputs.job
        size = sum(file.stat().st_size for file in Path(cache).rglob("*") if file.is_file())
        task = build_task(job, inputs.prepared, Communicator(), 0)
        state, losses, seconds = TrainingState(task.model, job.train, Communicator()), [], []
        own = 0.0
        for epoch in range(1, job.train.epochs + 1):
            start = time.process_time()
            task.model.train()
            for loss in task.losses(epoch):
                state.step(loss)
                losses.append(loss.item())
            task.model.eval()
            with torch.no_grad():
                task.evaluate()
            seconds.append(time.process_time() - start)
            own = max(own, _megabytes("RssAnon"))
    return {
        "cache MB": round(size / 1e6),
        "peak MB": _megabytes("VmHWM"),
        "own MB": own,
        "preparing s": round(preparing, 1),
        "epoch with evaluation s": round(statistics.median(seconds[1:]), 3),
        "losses": losses,
    }


def _megabytes(key: str) -> int:
    lines = Path("/proc/self/status").read_text().splitlines()
    return next(round(int(line.split()[1]) * 1024e-6) for line in lines if line.startswith(key))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("path")
    parser.add_argument("overrides", nargs="*")
    parser.add_argument("--forms", nargs="+", default=["sparse", "dense"])
    given = parser.parse_args()
    settings = parse_overrides([f"data.path={given.path}", "train.epochs=5", *given.overrides])
    losses = []
    for form in given.forms:
        with ProcessPoolExecutor(1, get_context("spawn")) as pool:
            found = pool.submit(measure, settings, form).result()
        losses.append(found.pop("losses"))
        print(form, json.dumps(found), f"last loss {losses[-1][-1]:.6f}", flush=True)
    apart = max(max(step) / min(step) - 1 for step in zip(*losses, strict=True))
    print(f"The losses differ by at most {apart:.1e} of their size.")


if __name__ == "__main__":
    main()
