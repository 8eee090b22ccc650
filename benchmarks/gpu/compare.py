"""How far a case's run is from its reference, read from the files that both have left."""

import json
import math
from pathlib import Path

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike, NDArray
from safetensors.numpy import load_file

MEASURES = ("loss", "gradient", "update", "outputs", "score")
# The loss and the outputs are continuous in the rounding errors, so their limits are tight. The
# gradient is not: rounding carries a value across a ReLU's kink in a few runs of a hundred, which
# changes it by about 1 / √(nodes × width). Adam's update divides by the gradient's size, and so
# magnifies that. A score moves by one prediction at a tie.
LIMITS = {
    "float64": dict(zip(MEASURES, (1e-9, 1e-6, 1e-6, 1e-6, 1e-6), strict=True)),
    "float32": dict(zip(MEASURES, (1e-5, 1e-2, 5e-2, 2e-4, 2e-2), strict=True)),
    "bfloat16": dict(zip(MEASURES, (1e-2, 0.3, 0.5, 5e-2, 5e-2), strict=True)),
}
# A gradient smaller than this share of the largest may be rounding error alone.
_NEGLIGIBLE = 1e-3
# Within the limit for outputs, this leaves float32 a few units in the last place of a probability.
_LEAST_SPREAD = 5e-3

Tensors = dict[str, NDArray[np.float64]]


def errors(actual: Path, expected: Path) -> dict[str, float]:
    """Relative errors, but for the score's. A model without weights has only the last two."""
    found = {}
    runs = actual / "run", expected / "run"
    if (losses := _losses(runs[1])) and None not in losses:
        found["loss"] = _relative(_losses(runs[0]), losses)
        half = len(losses) // 2
        found["gradient"] = _gradient_error(*(_saved(run, half, "adam.exp_avg") for run in runs))
        found["update"] = _relative(_update(runs[0], half), _update(runs[1], half))
    files = ("run/predictions.parquet", "predicted.parquet")
    found["outputs"] = worst([_table_error(actual / name, expected / name) for name in files])
    ours, theirs = (json.loads((run / "metrics.json").read_text()) for run in runs)
    found["score"] = worst([abs(ours[part] - theirs[part]) for part in ("valid", "test")])
    return found


def exceeded(found: dict[str, float], dtype: str) -> list[str]:
    limits = LIMITS[dtype]
    return [
        f"{measure} is off by {error:.1e}, and may be by {limits[measure]:.0e}"
        for measure, error in found.items()
        if not error <= limits[measure]
    ]


def worst(values: list[float]) -> float:
    """Unlike `max`, it keeps a NaN."""
    return float(np.max(values))


def _relative(actual: ArrayLike, expected: ArrayLike, floor: float = 0) -> float:
    if np.shape(actual) != np.shape(expected):
        return math.inf
    return _norm(np.subtract(actual, expected)) / max(_norm(expected), floor, 1e-30)


def _norm(values: ArrayLike) -> float:
    return float(np.linalg.norm(np.asarray(values, np.float64)))


def _losses(run: Path) -> list[float]:
    lines = (run / "history.jsonl").read_text().splitlines()
    return [json.loads(line)["loss"] for line in lines]


def _gradient_error(actual: Tensors, expected: Tensors) -> float:
    """That of the worst parameter, since Adam's steps would hide a gradient of the wrong size."""
    floor = _NEGLIGIBLE * max(map(_norm, expected.values()))
    return worst([_relative(actual[name], expected[name], floor) for name in expected])


def _update(run: Path, half: int) -> NDArray[np.float64]:
    """What the epochs after the resume did to the weights."""
    first, last = (_saved(run, epoch, "model") for epoch in (half, 2 * half))
    trained = sorted(_saved(run, half, "adam.exp_avg"))
    return np.concatenate([(last[name] - first[name]).ravel() for name in trained])


def _saved(run: Path, epoch: int, kind: str) -> Tensors:
    """One kind of a checkpoint's tensors. Rows that workers saved are put in the order of ids."""
    (checkpoint,) = (run / "checkpoints").rglob(f"epoch-{epoch:06d}")
    tensors = load_file(checkpoint / "shared.safetensors")
    if shards := [load_file(path) for path in checkpoint.glob("rows-*")]:
        rows = {key: np.concatenate([shard[key] for shard in shards]) for key in shards[0]}
        tensors |= {key: values[rows["ids"].argsort()] for key, values in rows.items()}
    return {
        key.removeprefix(f"{kind}/"): values.astype(np.float64)
        for key, values in tensors.items()
        if key.startswith(f"{kind}/")
    }


def _table_error(actual: Path, expected: Path) -> float:
    """Relative to the columns' spread: an untrained model's probabilities are all nearly equal."""
    ours, theirs = pd.read_parquet(actual), pd.read_parquet(expected)
    outputs = list(theirs.select_dtypes("floating").filter(regex="^(?!label)"))
    given = list(theirs.filter(regex="^(id|graph|source|target|split|label.*)$"))
    if not outputs or list(ours) != list(theirs) or not ours[given].equals(theirs[given]):
        return math.inf
    values = theirs[outputs].to_numpy(np.float64)
    mean, floor = values.mean(0), _LEAST_SPREAD * _norm(values)
    return _relative(ours[outputs].to_numpy(np.float64) - mean, values - mean, floor)
