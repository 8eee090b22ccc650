"""Time and memory of the jobs on ogbl-ppa: a step of each, and a whole epoch without neighbours."""

import argparse
import json
import tempfile
from pathlib import Path

from benchmarks.size import watch

REFERENCE, JOBS = "ogbl-ppa-lrga", ("ogbl-ppa-sign", "ogbl-ppa-gnamrff")


def run(job: str, folder: str, workers: int, steps: int | None) -> tuple[float, str]:
    """Train for one epoch, and return the median step's seconds and a line of figures."""
    given = [job, f"data.path={folder}"]
    prepare = watch(["prepare", *given])
    with tempfile.TemporaryDirectory() as name:
        given += [f"run_dir={name}", "train.epochs=1", f"train.steps={steps or 'null'}"]
        usage = watch(["train", *given, f"cluster={{workers: {workers}, device: cpu}}"])
        metrics = json.loads(Path(name, "metrics.json").read_text())
        epoch = json.loads(Path(name, "history.jsonl").read_text())
    return epoch["step_seconds"], (
        f"{job} on {workers}: step {epoch['step_seconds']:.3f} s, "
        f"{f'{steps} steps' if steps else 'epoch'} {epoch['seconds']:.0f} s, "
        f"with evaluation and results {usage.seconds:.0f} s, prepare {prepare.seconds:.0f} s, "
        f"largest worker's peak {metrics['peak_memory_mb'] * 2**20 / 1e9:.2f} GB"
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", help="ogbl-ppa in OGB's layout, at any scale")
    parser.add_argument("--workers", type=int, nargs="+", default=[1, 2])
    parser.add_argument("--steps", type=int, help="end the epochs after so many steps")
    options = parser.parse_args()
    reference, line = run(REFERENCE, options.folder, 1, 5)
    print(line, flush=True)
    for job in JOBS:
        for workers in options.workers:
            step, line = run(job, options.folder, workers, options.steps)
            print(f"{line}; a step is {reference / step:.1f} times as fast", flush=True)


if __name__ == "__main__":
    main()
