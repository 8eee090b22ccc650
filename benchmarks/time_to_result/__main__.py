"""Seconds from starting a command to a validation accuracy, with an empty cache and a warm one."""

import json
import os
import statistics
import subprocess
import sys
import tempfile
import time
from argparse import ArgumentParser
from collections.abc import Callable
from functools import partial
from pathlib import Path

from benchmarks.command import ROOT

JOB = [
    "model={name: sign, order: 2, layers: 2, hidden: 128, dropout: 0.2}",
    "train={epochs: 200, lr: 0.005, batch_size: 1024}",
    "cluster={workers: 1, device: cpu}",
]
Reached = tuple[float, int]
"""The seconds, and the epoch."""


def with_dgl(way: str, folder: Path, accuracy: float, cache: Path) -> Reached:
    script = "benchmarks.time_to_result.dgl_script"
    command = [sys.executable, "-m", script, way, str(folder), f"{cache}/graph.bin", str(accuracy)]
    environment, started = os.environ | {"THP_MEM_ALLOC_ENABLE": "1"}, time.perf_counter()
    with subprocess.Popen(command, cwd=ROOT, env=environment, stdout=subprocess.PIPE) as process:
        assert process.stdout is not None
        if not (line := process.stdout.readline()):
            sys.exit(f"DGL, {way}: no result.")
        return time.perf_counter() - started, int(line.split()[0])


def with_distgnn(folder: Path, accuracy: float, cache: Path) -> Reached:
    """Follow the history of the command that a user would run."""
    with tempfile.TemporaryDirectory() as run:
        given = [*JOB, f"data.path={folder}", f"cache_dir={cache}", f"run_dir={run}"]
        command, history = [sys.executable, "-m", "distgnn", "train", *given], "history.jsonl"
        started = time.perf_counter()
        with subprocess.Popen(command, cwd=ROOT, stdout=subprocess.DEVNULL) as process:
            while process.poll() is None:
                time.sleep(0.02)
                text = Path(run, history).read_text() if Path(run, history).exists() else ""
                for record in map(json.loads, text.split("\n")[:-1]):
                    if record["valid"] >= accuracy:
                        process.kill()
                        return time.perf_counter() - started, record["epoch"]
    sys.exit(f"distgnn did not reach {accuracy}.")


def main() -> None:
    parser = ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, help="a set in ogbn-arxiv's layout")
    parser.add_argument("--accuracy", type=float, default=0.75)
    parser.add_argument("--repeats", type=int, default=3, help="runs from the warm cache")
    options = parser.parse_args()
    given = options.folder.absolute(), options.accuracy
    contenders: dict[str, Callable[[Path], Reached]] = {
        "DGL, whole graph": partial(with_dgl, "whole", *given),
        "DGL, sampled neighbours": partial(with_dgl, "sampled", *given),
        "distgnn": partial(with_distgnn, *given),
    }
    with tempfile.TemporaryDirectory() as cache:  # compiles the kernels, as an install does once
        with_distgnn(*given, Path(cache))
    print("| Contender | Epochs | Empty cache | Warm cache |\n|---|--:|--:|--:|")
    for name, contender in contenders.items():
        with tempfile.TemporaryDirectory() as cache:
            cold, epochs = contender(Path(cache))
            warm = statistics.median(contender(Path(cache))[0] for _ in range(options.repeats))
        print(f"| {name} | {epochs} | {cold:.1f} s | {warm:.1f} s |", flush=True)


if __name__ == "__main__":
    main()
