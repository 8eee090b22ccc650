"""Time a training step of distgnn beside its peers, with peak memory."""

import argparse
import json
import os
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator, Sequence
from itertools import pairwise
from pathlib import Path
from typing import Any

import torch

from benchmarks.command import ROOT
from benchmarks.inputs import data_overrides, export
from benchmarks.settings import JOBS
from distgnn import api
from distgnn.config.files import parse_overrides
from distgnn.errors import DistgnnError
from distgnn.progress import Progress

_STACK_PEERS = ["DGL", "DGL, huge pages", "PyG", "expert", "floor"]
PEERS = {
    "gcn": _STACK_PEERS,
    "lrga": _STACK_PEERS,
    "gnamrff": ["literal", "expert"],
    "link": ["DGL", "expert"],
}
Figures = dict[str, Any]


def run_peer(
    peer: str, model: str, options: argparse.Namespace, data: Path, job: Sequence[str]
) -> Figures:
    environment = os.environ | {"OMP_NUM_THREADS": str(options.threads)}
    environment["THP_MEM_ALLOC_ENABLE"] = "1" if "huge pages" in peer or peer == "expert" else "0"
    arguments = [peer.split(",")[0].lower(), model, options.threads, options.repeats, data, *job]
    command = [sys.executable, "-m", "benchmarks.contender", *map(str, arguments)]
    return dict(
        json.loads(subprocess.check_output(command, cwd=ROOT, env=environment).splitlines()[-1])
    )


def run_distgnn(job: Sequence[str], epochs: int, workers: int, threads: int) -> Figures:
    """Through the command, as a user would. Its peak memory covers evaluation too."""
    with tempfile.TemporaryDirectory() as folder:
        overrides = [
            f"run_dir={folder}",
            f"train={{epochs: {epochs}, eval_every: {epochs}, steps: 1}}",
            f"cluster={{workers: {workers}, threads: {threads}, device: cpu}}",
        ]
        subprocess.check_output([sys.executable, "-m", "distgnn", "train", *job, *overrides])
        return dict(json.loads((Path(folder) / "metrics.json").read_text()))


def run_with_evaluation(job: Sequence[str], epochs: int, threads: int) -> Figures:
    """Time from the end of one epoch to that of the next, when each one is evaluated."""
    ends: list[float] = []
    settings = [f"train={{epochs: {epochs}, eval_every: 1}}", f"cluster.threads={threads}"]
    with tempfile.TemporaryDirectory() as folder:
        overrides = parse_overrides(
            [*job[1:], *settings, "cluster.device=cpu", f"run_dir={folder}"]
        )
        run = api.train(job[0], overrides, Progress(), [lambda _: ends.append(time.perf_counter())])
    seconds = statistics.median(after - before for before, after in pairwise(ends))
    return {"step_seconds": seconds, "parameters": run.metrics["parameters"]}


def contenders(model: str, options: argparse.Namespace) -> Iterator[tuple[str, Figures]]:
    """The first is the one that the others are measured against."""
    name, job = JOBS[model]
    job, epochs = [*job, *data_overrides(name, options.data)], 1 + 2 * options.repeats
    with tempfile.TemporaryDirectory() as folder:
        export(job, data := Path(folder) / "data.safetensors")
        # One step first, so that compiling the kernels is not counted as training's memory.
        if model != "link":  # whose evaluation takes too long to do twice
            run_distgnn(job, 1, 1, options.threads)
        for peer in PEERS[model] if not options.scaling else []:
            yield peer, run_peer(peer, model, options, data, job)
    if options.scaling:
        for workers in (1, 2):
            yield f"distgnn, {workers} × 1 thread", run_distgnn(job, epochs, workers, 1)
    else:
        yield "distgnn", run_distgnn(job, epochs, 1, options.threads)
    if model != "link" and not options.scaling:
        yield "with evaluation", run_with_evaluation(job, epochs, options.threads)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("models", nargs="*", help=f"of {', '.join(JOBS)}; default: all but link")
    parser.add_argument("--data", type=Path, help="a folder with ogbn_arxiv or ogbl_ppa in it")
    parser.add_argument("--threads", type=int, default=torch.get_num_threads())
    parser.add_argument("--repeats", type=int, default=5, help="timed steps, after one untimed")
    parser.add_argument("--scaling", action="store_true", help="two workers against one instead")
    options = parser.parse_args()
    if unknown := set(options.models) - set(JOBS):
        parser.error(f"no such model: {', '.join(unknown)}")
    results: dict[str, dict[str, Figures]] = {}
    for model in options.models or ["gcn", "lrga", "gnamrff"]:
        rows = results[model] = {}
        for name, figures in contenders(model, options):
            rows[name] = figures
            first = next(iter(rows.values()))
            if figures["parameters"] != first["parameters"]:
                sys.exit(f"{name} does not train the same {model}: its parameters differ.")
            seconds, peak = figures["step_seconds"], figures.get("peak_memory_mb")
            speed = first["step_seconds"] / seconds
            line = f"{model:8} {name:22} {seconds:7.3f} s {speed:5.1f}× as fast"
            if peak and name != "floor":
                line += f" {peak:7,.0f} MB {peak / first['peak_memory_mb']:5.2f}× the memory"
            print(line, flush=True)
        if not options.scaling:
            peer = min(set(PEERS[model]) - {"floor"}, key=lambda name: rows[name]["step_seconds"])
            lead = rows[peer]["step_seconds"] / rows["distgnn"]["step_seconds"]
            print(f"{model:8} distgnn is {lead:.2f}× as fast as its strongest peer, {peer}")
    target = ROOT / "build" / ("scaling.json" if options.scaling else "benchmark.json")
    target.parent.mkdir(exist_ok=True)
    earlier = json.loads(target.read_text()) if target.exists() else {}
    target.write_text(json.dumps(earlier | results, indent=2))


if __name__ == "__main__":
    try:
        main()
    except DistgnnError as error:
        sys.exit(f"Error: {error} Or give --data.")
