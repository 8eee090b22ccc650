"""Each kind of study: from a set and its place to the figures that are plotted."""

import csv
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

import distgnn
from benchmarks.studies.timing import epoch_times
from distgnn import api
from distgnn.cache.digests import key_of
from distgnn.cli.display import PlainProgress
from distgnn.config.files import settings_of
from distgnn.distributed.communicator import Communicator
from distgnn.errors import TrainingError
from distgnn.kernels.backend import set_threads
from distgnn.models.gnamrff import Gnamrff
from distgnn.progress import Progress
from distgnn.training.trainer import build_task

Settings = Mapping[str, Any]

GRIDS = {path.stem: path for path in sorted(Path(__file__).parent.glob("*.yaml"))}
# The paper's R for each set whose α it shows.
_ORDERS = {"cornell": 6, "mutag": 7, "mutagenicity": 6}
_ALPHA_RUNS = 5
_TIMED = (
    "cora",
    "citeseer",
    "pubmed",
    "cornell",
    "mutag",
    "proteins",
    "mutagenicity",
    "nci1",
    "ptc",
)


def grid(name: str, overrides: Settings, runs: Path) -> dict[str, Any]:
    settings = settings_of(GRIDS[name], overrides)
    [key] = settings["search"]["grid"]
    folder = _folder(runs, name, settings)
    api.tune(settings, {"run_dir": str(folder)}, PlainProgress())
    with (folder / "trials.csv").open(newline="") as file:
        rows = list(csv.DictReader(file))
    for row in rows:
        if row["state"] != "complete":
            raise TrainingError(f"The trial with {key}={row[key]} failed: {row['error']}")
    scores = ("valid", "valid_std", "test", "test_std")
    trials = [
        {"value": int(row[key]), "runs": int(row["runs"])}
        | {score: round(float(row[score]), 5) if row[score] else None for score in scores}
        for row in rows
    ]
    return {"trials": sorted(trials, key=lambda trial: trial["value"])}


def alpha(name: str, overrides: Settings, runs: Path) -> dict[str, Any]:
    """A run folder keeps only its best run's model, so each seed and split has its own."""
    set_name, started, learned = name.removesuffix("-alpha"), [], []
    for run in range(_ALPHA_RUNS):
        split = {"split": run} if set_name == "cornell" else {"split_seed": run, "folds": None}
        own = {"data": split, "model.order": _ORDERS[set_name], "train": {"seed": run, "runs": 1}}
        settings = settings_of(f"{set_name}-gnamrff", {**overrides, **own})
        inputs = api.prepare(settings, {}, Progress())
        untrained = build_task(inputs.job, inputs.prepared, Communicator(), 0).model
        [model] = [module for module in untrained.modules() if isinstance(module, Gnamrff)]
        started.append([round(value, 5) for value in model.alpha.tolist()])
        trained = distgnn.train(settings, run_dir=str(_folder(runs, name, settings)))
        learned.append([round(value, 5) for value in trained.explain("filter")["alpha"]])
    return {"started": started, "learned": learned}


def time(name: str, overrides: Settings, _: Path) -> dict[str, Any]:
    inputs = api.prepare(f"{name.removesuffix('-time')}-gnamrff", overrides, PlainProgress())
    set_threads(1)  # idle threads spin, which processor time would count
    return epoch_times(inputs)


def _folder(runs: Path, name: str, settings: Settings) -> Path:
    return runs / f"{name}-{key_of(settings)[:8]}"


# By SET-KIND.
STUDIES: dict[str, Callable[[str, Settings, Path], dict[str, Any]]] = {
    **dict.fromkeys(GRIDS, grid),
    **{f"{name}-alpha": alpha for name in _ORDERS},
    **{f"{name}-time": time for name in _TIMED},
}
