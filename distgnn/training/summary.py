"""The figures of `metrics.json`."""

import platform
import statistics
from collections.abc import Mapping, Sequence
from importlib.metadata import PackageNotFoundError, version
from typing import Any

import distgnn
from distgnn.metrics import is_score, merit

FORMAT = 1


def summarise(
    metric: str, runs: Sequence[Mapping[str, Any]], history: Sequence[Mapping[str, Any]]
) -> dict[str, Any]:
    """Means over the runs. `best_epoch` is that of the best run, whose model is the one saved."""
    best = max(runs, key=lambda run: merit(metric, run["valid"]))
    summary: dict[str, Any] = {"format": FORMAT, "metric": metric}
    for score in filter(is_score, best):
        values = [run[score] for run in runs]
        summary[score] = statistics.fmean(values)
        summary[f"{score}_std"] = statistics.stdev(values) if len(runs) > 1 else None
    # The first epoch also loads kernels and faults in memory.
    timed = [line for line in history if line["epoch"] > 1] or history
    return summary | {
        "best_epoch": best["best_epoch"],
        "best_run": best["run"],
        "runs": list(runs),
        "epoch_seconds": statistics.median([line["seconds"] for line in timed] or [0]),
        "step_seconds": statistics.median([line["step_seconds"] for line in timed] or [0]),
    }


def versions() -> dict[str, str]:
    found = {"distgnn": distgnn.__version__, "python": platform.python_version()}
    for package in ("torch", "numpy", "numba", "dgl", "ray"):
        try:
            found[package] = version(package)
        except PackageNotFoundError:
            continue
    return found
