"""A warm start beside a cold one: python -m benchmarks.warm_start RATINGS [key=value ...]

RATINGS is soc-sign-bitcoinotc.csv, whose links are predicted and split by time. The cold run trains
on those up to the last date. Each warm run starts from a run on those up to an earlier date, and
is scored on the same pairs as the cold one.
"""

import json
import statistics
import sys
import tempfile
from pathlib import Path
from typing import Any

import pandas as pd

import distgnn
from distgnn.config.files import parse_overrides

_EARLIER, _LAST = ("2013-12-25", "2013-12-01", "2013-07-01"), "2014-01-01"
_SEEDS = 3


def train(ratings: pd.DataFrame, until: str, folder: Path, keys: dict[str, Any]) -> distgnn.Run:
    edges = ratings[ratings.time < pd.Timestamp(until).timestamp()]
    job = {"data": {"time": "time"}, "cache_dir": str(folder / "cache"), "task": "link"}
    return distgnn.train(job, graph=edges, run_dir=tempfile.mkdtemp(dir=folder), **keys)


def reaching(run: distgnn.Run, score: float) -> int | None:
    lines = map(json.loads, (run.path / "history.jsonl").read_text().splitlines())
    return next((line["epoch"] for line in lines if line.get("valid", -1) >= score), None)


def main(path: str, *overrides: str) -> None:
    ratings = pd.read_csv(path, names=["source", "target", "rating", "time"])
    rows = []
    with tempfile.TemporaryDirectory() as scratch:
        for seed in range(_SEEDS):
            keys = parse_overrides(overrides) | {"train.seed": seed}
            cold = train(ratings, _LAST, Path(scratch), keys)
            for date in _EARLIER:
                start = {"train.init_from": train(ratings, date, Path(scratch), keys).run_dir}
                warm = train(ratings, _LAST, Path(scratch), keys | start)
                pairs = (run.predictions().drop(columns="score") for run in (cold, warm))
                pd.testing.assert_frame_equal(*pairs)
                row = {"from": date, "seed": seed}
                for name, run in (("cold", cold), ("warm", warm)):
                    row |= {f"{name} {k}": run.metrics[k] for k in ("valid", "test", "best_epoch")}
                rows.append(row | {"warm reaches cold": reaching(warm, cold.metrics["valid"])})
    table = pd.DataFrame(rows).sort_values(["from", "seed"])
    print(table.to_string(index=False, float_format="{:.4g}".format))
    shares = (
        table["warm reaches cold"].astype(float).fillna(float("inf")) / table["cold best_epoch"]
    )
    print(f"Median share of the cold run's epochs: {statistics.median(shares):.2f}")


if __name__ == "__main__":
    main(*sys.argv[1:])
