"""`model.name: auto` on public sets: python -m benchmarks.auto --data FOLDER [NAME | KEY=VALUE]...

Each is timed as the whole `distgnn train` command on one thread, with its cache built. The default
`gcn` is timed for a few epochs, and extrapolated to its 500 unless `--full` is given.
"""

import json
import os
import subprocess
import sys
import tempfile
import time
from argparse import ArgumentParser
from pathlib import Path
from threading import Event
from typing import Any

from benchmarks.command import ROOT, run
from distgnn import api
from distgnn.config.files import parse_overrides
from distgnn.distributed.communicator import Communicator
from distgnn.errors import DataError, TrainingError
from distgnn.kernels.backend import set_threads
from distgnn.metrics import with_spread
from distgnn.progress import Progress
from distgnn.training.trainer import Callback, Record, Trainer

# By name: a file or folder to look for, and the keys, in which {} stands for its path.
SETS = {
    "minesweeper": ("minesweeper.npz", "data.path={}"),
    "chameleon": ("chameleon_filtered.npz", "data.path={} train.runs=10"),
    "computers": ("amazon_electronics_computers.npz", "data.path={}"),
    "cora": ("cora", "data.path={}"),
    "citeseer": ("citeseer", "data.path={}"),
    "pubmed": ("pubmed", "data.path={}"),
    "cornell": ("cornell", "data.path={} train.runs=10"),
    "twitch": (
        "twitch",
        "data.edges={}/ENGB_edges.csv data.nodes={}/ENGB_target.csv data.id=new_id "
        "data.label=partner",
    ),
    "arxiv-guesses": ("arxiv_guesses", "data.path={}"),
}
_TIMED_EPOCHS = 6


class _Laps(Callback):
    def __init__(self) -> None:
        self.times: list[float] = []

    def on_epoch_end(self, trainer: Trainer, record: Record) -> None:
        self.times.append(time.process_time())


def train(words: list[str]) -> tuple[dict[str, Any], float]:
    """Run the command, and return its metrics and its processor time."""
    api.prepare({}, parse_overrides(words), Progress())
    with tempfile.TemporaryDirectory() as folder:
        command = [sys.executable, "-m", "distgnn", "train", *words, f"run_dir={folder}"]
        with subprocess.Popen(command, cwd=ROOT, stdout=subprocess.DEVNULL) as process:
            _, status, usage = os.wait4(process.pid, 0)
        if status:
            raise TrainingError(f"distgnn train {' '.join(words)} failed.")
        metrics = json.loads((Path(folder) / "metrics.json").read_text())
    return metrics, usage.ru_utime + usage.ru_stime


def extrapolated(words: list[str]) -> float:
    """Return the processor time of all of a job's epochs, from that of a few."""
    inputs, laps = api.prepare({}, parse_overrides(words), Progress()), _Laps()
    short = inputs.job.with_values("train", epochs=_TIMED_EPOCHS, runs=1)
    Trainer(short, inputs.prepared, Communicator(), laps, Progress(), Event()).fit()
    epoch = (laps.times[-1] - laps.times[1]) / (_TIMED_EPOCHS - 2)
    return epoch * inputs.job.train.epochs * inputs.job.train.runs


def _row(name: str, words: list[str], full: bool) -> list[str]:
    def test(metrics: dict[str, Any]) -> str:
        return with_spread(metrics["metric"], metrics["test"], metrics["test_std"])

    (auto, seconds), gcn = train(words), [*words, "model.name=gcn"]
    plain, usual = train(gcn) if full else (None, extrapolated(gcn))
    for candidate in auto["candidates"]:
        shown = (
            f"{key} {candidate[key]:.4g}"
            for key in ("valid", "epochs", "seconds")
            if candidate[key]
        )
        print(f"{name}, {candidate['model']}: {', '.join(shown)}", file=sys.stderr)
    chosen = next(candidate["model"] for candidate in auto["candidates"] if candidate["chosen"])
    times = [f"{seconds:.0f} s", f"{usual:.0f} s", f"{seconds / usual:.1f}"]
    return [name, chosen, test(auto), *([test(plain)] if plain else []), *times]


def main() -> None:
    parser = ArgumentParser(description=__doc__)
    parser.add_argument("words", nargs="*", metavar="NAME | KEY=VALUE", help=", ".join(SETS))
    parser.add_argument(
        "--data", type=Path, action="append", required=True, help="a folder of sets"
    )
    parser.add_argument("--full", action="store_true", help="train gcn for all its epochs")
    options = parser.parse_intermixed_args()
    given = ["cluster.threads=1", "cluster.device=cpu", *(w for w in options.words if "=" in w)]
    set_threads(1)
    columns = ["Set", "Chosen", "Test", *["`gcn`'s"] * options.full, "Time", "`gcn`'s", "Ratio"]
    print(f"| {' | '.join(columns)} |\n|{'---|' * len(columns)}")
    for name in [word for word in options.words if "=" not in word] or SETS:
        file, keys = SETS.get(name, (name, "data.path={}"))
        if not (path := next((p for folder in options.data for p in folder.rglob(file)), None)):
            raise DataError(f"No --data folder holds {file}.")
        words = [key.format(path.absolute()) for key in keys.split()]
        print(f"| {' | '.join(_row(name, words + given, options.full))} |", flush=True)


if __name__ == "__main__":
    run(main)
