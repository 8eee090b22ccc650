"""The memory estimate of `distgnn plan` beside the true peak, for every model on ogbn-arxiv.

It fails if an estimate is off by more than a quarter. Linux only.
"""

import argparse
import json
import subprocess
import sys
import tempfile
from collections.abc import Sequence
from pathlib import Path

from distgnn import api
from distgnn.config.files import parse_overrides
from distgnn.planner.plan import Planner
from distgnn.progress import Progress

TOLERANCE = 0.25
_LINKS = "ogbn-arxiv-gcn task=link train.steps=2"
JOBS = {
    "mlp": "ogbn-arxiv-gcn model.name=mlp",
    "gcn": "ogbn-arxiv-gcn",
    "gcn-checkpointed": "ogbn-arxiv-gcn model.layers=5 cluster.recompute=true",
    "gcn-residual": "ogbn-arxiv-gcn model.layers=5 model.residual=true model.norm=layer",
    "sage": "ogbn-arxiv-gcn model.name=sage",
    "gat": "ogbn-arxiv-gcn model.name=gat",
    "gin": "ogbn-arxiv-gcn model.name=gin",
    "gatedgcn": "ogbn-arxiv-gcn model.name=gatedgcn model.hidden=32",
    "lrga": "ogbn-arxiv-lrga",
    "sign": "ogbn-arxiv-sign model.hidden=256",
    "gnamrff": "ogbn-arxiv-gnamrff",
    "labelprop": "ogbn-arxiv-labelprop",
    "correct-and-smooth": "ogbn-arxiv-correct-and-smooth",
    "link-gcn": _LINKS,
    "link-ncn": f"{_LINKS} model.decoder=ncn",
    "link-ra": "ogbn-arxiv-gcn task=link model=null model.name=ra",
}


def planned_bytes(job: Sequence[str], workers: int) -> int:
    """Return the largest worker's estimated peak on the CPU. It also fills the cache."""
    inputs = api.prepare(job[0], parse_overrides([*job[1:], "cluster.device=cpu"]), Progress())
    return max(worker.peak for worker in Planner(inputs.job, inputs.prepared).plan(workers).workers)


def measured_bytes(job: Sequence[str], workers: int) -> int:
    """Return the largest worker's peak in two epochs, in a process of its own."""
    with tempfile.TemporaryDirectory() as run:
        settings = ["train.epochs=2", "train.eval_every=1", "cluster.device=cpu", f"run_dir={run}"]
        command = [sys.executable, "-m", "distgnn", "train", *job, f"cluster.workers={workers}"]
        subprocess.run([*command, *settings], stdout=subprocess.DEVNULL, check=True)
        return int(json.loads(Path(run, "metrics.json").read_text())["peak_memory_mb"] * 2**20)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", help="ogbn-arxiv in OGB's layout")
    parser.add_argument("--models", nargs="+", choices=JOBS, default=JOBS)
    parser.add_argument("--workers", type=int, default=1)
    options, missed = parser.parse_args(), []
    print("| Model | Planned, GB | Measured, GB | Error |\n|---|--:|--:|--:|")
    for name in options.models:
        job = [*JOBS[name].split(), f"data.path={options.folder}"]
        planned, peak = (find(job, options.workers) for find in (planned_bytes, measured_bytes))
        error = planned / peak - 1
        print(f"| {name} | {planned / 1e9:.2f} | {peak / 1e9:.2f} | {error:+.0%} |", flush=True)
        if abs(error) > TOLERANCE:
            missed.append(name)
    if missed:
        sys.exit(f"Off by more than {TOLERANCE:.0%}: {', '.join(missed)}")


if __name__ == "__main__":
    main()
