"""Seconds from starting a command to a validation accuracy, with an empty cache and a warm one.

Each contender is a new process on all cores. Its clock includes the imports, and stops at the first
evaluation that is good enough. All have the same width, and each is tuned on the validation score.
"""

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
from benchmarks.time_to_result import compile_sources

JOB = [
    "model={name: sign, order: 2, layers: 1, hidden: 64, dropout: 0}",
    "train={epochs: 100, lr: 0.02, batch_size: 2048}",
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


def measure(contender: Callable[[Path], Reached], repeats: int) -> tuple[int, float, float]:
    """Return the epochs, and the seconds from an empty cache and from a warm one."""
    with tempfile.TemporaryDirectory() as cache:
        cold, _ = contender(Path(cache))
        warm, epochs = statistics.median_low(contender(Path(cache)) for _ in range(repeats))
    return epochs, cold, warm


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
    compile_sources()
    with tempfile.TemporaryDirectory() as kernels, tempfile.TemporaryDirectory() as cache:
        os.environ["NUMBA_CACHE_DIR"] = kernels
        first, _ = with_distgnn(*given, Path(cache))
        rows = {name: measure(contender, options.repeats) for name, contender in contenders.items()}
    print("| Contender | Epochs | Empty cache | Warm cache | Warm, against distgnn |")
    print("|---|--:|--:|--:|--:|")
    for name, (epochs, cold, warm) in rows.items():
        ratio = warm / rows["distgnn"][2]
        print(f"| {name} | {epochs} | {cold:.1f} s | {warm:.1f} s | {ratio:.1f}× |")
    print(f"\ndistgnn's first run after an install, which compiles kernels, takes {first:.0f} s.")


if __name__ == "__main__":
    main()
