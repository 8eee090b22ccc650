"""How long one epoch of the demo takes on two workers, beside `import torch`, in elapsed time.

python -m benchmarks.time_to_result.two_workers [--turns 3]
"""

import argparse
import statistics
import subprocess
import sys
import tempfile
import time

from benchmarks.command import ROOT
from benchmarks.time_to_result import compile_sources

LIMIT = 6
_DEMO = ["-m", "distgnn", "train", "demo-lrga", "train.epochs=1"]
_CLUSTER = "cluster={workers: 2, device: cpu}"


def seconds(*arguments: str) -> float:
    started = time.perf_counter()
    subprocess.run([sys.executable, *arguments], cwd=ROOT, stdout=subprocess.DEVNULL, check=True)
    return time.perf_counter() - started


def turn(cache: str) -> tuple[float, float]:
    with tempfile.TemporaryDirectory() as run:
        demo = *_DEMO, _CLUSTER, f"cache_dir={cache}", f"run_dir={run}"
        return seconds("-c", "import torch"), seconds(*demo)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--turns", type=int, default=3, help="timed, after one that fills caches")
    count = parser.parse_args().turns + 1
    compile_sources()
    with tempfile.TemporaryDirectory() as cache:
        turns = [turn(cache) for _ in range(count)]
    torch, demo = map(statistics.median, zip(*turns[1:], strict=True))
    print(f"import torch: {torch:.2f} s. The demo takes {demo:.1f} s, or {demo / torch:.1f}×.")
    if demo > LIMIT * torch:
        sys.exit(f"That is more than {LIMIT}×.")
