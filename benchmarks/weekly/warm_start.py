"""A warm start beside a cold one: python -m benchmarks.weekly.warm_start RATINGS [key=value ...]

RATINGS is soc-sign-bitcoinotc.csv, whose links are predicted and split by time. The cold run trains
on those before 2014. The warm run starts from a run on those up to a month earlier, and is scored
on the same pairs as the cold one.
"""

import json
import sys
import tempfile
from pathlib import Path
from typing import Any

import pandas as pd

import distgnn
from distgnn.config.files import parse_overrides

_EARLIER, _LAST = "2013-12-01", "2014-01-01"
_SEEDS = 3


def train(ratings: pd.DataFrame, until: str, folder: Path, keys: dict[str, Any]) -> distgnn.Run:
    edges = ratings[ratings.time < pd.Timestamp(until).timestamp()]
    job = {"data": {"time": "time"}, "cache_dir": str(folder / "cache"), "task": "link"}
    return distgnn.train(job, graph=edges, run_dir=tempfile.mkdtemp(dir=folder), **keys)


def reaching(run: distgnn.Run, score: float) -> int | str:
    lines = map(json.loads, (run.path / "history.jsonl").read_text().splitlines())
    return next((line["epoch"] for line in lines if line.get("valid", -1) >= score), "never")


def compare(ratings: pd.DataFrame, folder: Path, keys: dict[str, Any]) -> dict[str, Any]:
    cold, earlier = (train(ratings, until, folder, keys) for until in (_LAST, _EARLIER))
    warm = train(ratings, _LAST, folder, keys | {"train.init_from": earlier.run_dir})
    pd.testing.assert_frame_equal(
        *(run.predictions().drop(columns="score") for run in (cold, warm))
    )
    row = {"seed": keys["train.seed"]}
    for name, run in (("cold", cold), ("warm", warm)):
        row |= {f"{name} {key}": run.metrics[key] for key in ("valid", "test", "best_epoch")}
    return row | {"warm reaches cold valid at": reaching(warm, cold.metrics["valid"])}


def main(path: str, *overrides: str) -> None:
    ratings = pd.read_csv(path, names=["source", "target", "rating", "time"])
    seeds = (parse_overrides(overrides) | {"train.seed": seed} for seed in range(_SEEDS))
    with tempfile.TemporaryDirectory() as scratch:
        table = pd.DataFrame(compare(ratings, Path(scratch), keys) for keys in seeds)
    print(table.to_string(index=False, float_format="{:.4g}".format))


if __name__ == "__main__":
    main(*sys.argv[1:])
