"""Time and memory on ogbn-products: a cold `prepare`, then each model. Linux only.

Beside each measured peak stands the estimate of `distgnn plan`.
"""

import argparse
import json
import subprocess
import sys
import tempfile
import time
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from benchmarks.memory import planned_bytes

MODELS = ("gnamrff", "gcn", "lrga", "sign-lrga")


@dataclass
class Usage:
    seconds: float = 0
    peak_gb: float = 0
    own_gb: float = 0
    """Without mapped files."""
    first_line_seconds: float = 0


def watch(arguments: Sequence[str], history: Path | None = None) -> Usage:
    usage, started = Usage(), time.perf_counter()
    command = [sys.executable, "-m", "distgnn", *arguments]
    with subprocess.Popen(command, stdout=subprocess.DEVNULL) as process:
        while process.poll() is None:
            usage.seconds = time.perf_counter() - started
            with suppress(OSError, KeyError):
                lines = Path(f"/proc/{process.pid}/status").read_text().splitlines()
                gb = {
                    line.split(":")[0]: int(line.split()[1]) * 1024e-9
                    for line in lines
                    if line.endswith(" kB")
                }
                usage.peak_gb = max(usage.peak_gb, gb["VmHWM"])
                usage.own_gb = max(usage.own_gb, gb["RssAnon"])
                if history and not usage.first_line_seconds and history.stat().st_size:
                    usage.first_line_seconds = usage.seconds
            time.sleep(0.05)
    if process.returncode:
        sys.exit(process.returncode)
    return usage


def train(job: Sequence[str], epochs: int, workers: int) -> tuple[float, str]:
    """Return the seconds of an epoch, and a line about the run."""
    with tempfile.TemporaryDirectory() as name:
        history = Path(name, "history.jsonl")
        overrides = [f"train={{epochs: {epochs}, eval_every: {epochs + 1}}}", f"run_dir={name}"]
        usage = watch(
            ["train", *job, *overrides, f"cluster={{workers: {workers}, device: cpu}}"], history
        )
        metrics = json.loads(Path(name, "metrics.json").read_text())
        first_epoch = json.loads(history.read_text().splitlines()[0])["seconds"]
    peak, start = metrics["peak_memory_mb"] * 2**20 / 1e9, usage.first_line_seconds - first_epoch
    line = f"epoch {metrics['epoch_seconds']:.2f} s, largest worker's peak {peak:.2f} GB"
    planned = planned_bytes(job, workers) / 1e9
    line += f" (planned {planned:.2f} GB, {planned / peak - 1:+.0%})"
    if workers == 1:
        line += f", own {usage.own_gb:.2f} GB, training starts after {start:.1f} s"
    return metrics["epoch_seconds"], f"{line}, whole command {usage.seconds:.0f} s"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", help="the jobs' set in OGB's layout, at any scale")
    parser.add_argument(
        "--steps", nargs="+", choices=["prepare", *MODELS], default=["prepare", *MODELS]
    )
    parser.add_argument("--workers", type=int, nargs="+", default=[1])
    parser.add_argument("--jobs", choices=["ogbn-products", "ogbn-arxiv"], default="ogbn-products")
    parser.add_argument("--epochs", type=int, default=2)
    options = parser.parse_args()
    seconds = {}
    for step in options.steps:
        job = [
            f"{options.jobs}-{'gcn' if step == 'prepare' else step}",
            f"data.path={options.folder}",
        ]
        if step == "prepare":
            with tempfile.TemporaryDirectory() as cache:
                usage = watch(["prepare", *job, f"cache_dir={cache}"])
            print(f"prepare: {usage.seconds:.0f} s, peak {usage.peak_gb:.2f} GB", flush=True)
            continue
        watch(["prepare", *job])
        for workers in options.workers:
            seconds[step, workers], line = train(job, options.epochs, workers)
            if step == "sign-lrga" and (other := seconds.get(("lrga", workers))):
                line += f", an epoch {other / seconds[step, workers]:.1f} times as fast as lrga's"
            print(f"{step} on {workers}: {line}", flush=True)


if __name__ == "__main__":
    main()
