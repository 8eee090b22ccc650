"""`--ids` beside the whole prediction: python -m benchmarks.weekly.few_nodes RUN_DIR...

Each is timed as processor time on one thread, with a warm cache: as a command, which includes
Python's start and its imports, and as a call in a process that has predicted before.
"""

import os
import resource
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import pandas as pd

import distgnn

_NODES, _DRAWS = 10, 3


def command_seconds(*arguments: str) -> float:
    before = resource.getrusage(resource.RUSAGE_CHILDREN)
    command = [sys.executable, "-m", "distgnn", "predict", *arguments, "cluster.threads=1"]
    subprocess.run(command, check=True, stdout=subprocess.DEVNULL)
    return sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2]) - sum(before[:2])


def measure(run_dir: str, scratch: Path) -> None:
    run, cluster = distgnn.load(run_dir), {"threads": 1}
    ids, random = run.predictions()["id"], np.random.default_rng(0)
    draws = [random.choice(ids, _NODES, replace=False).tolist() for _ in range(_DRAWS)]
    run.predict(ids=draws[0], cluster=cluster)

    def call(asked: list[object] | None) -> tuple[pd.DataFrame, float]:
        started = time.process_time()
        return run.predict(ids=asked, cluster=cluster), time.process_time() - started

    few, (whole, whole_seconds) = [call(asked) for asked in draws], call(None)
    found = pd.concat(table for table, _ in few).set_index("id")
    expected = whole.set_index("id").loc[found.index]
    pd.testing.assert_frame_equal(found, expected, rtol=1e-4)
    difference = (found.select_dtypes("floating") - expected.select_dtypes("floating")).abs()
    print(f"{run_dir}: the largest difference is {difference.max(axis=None):.1e}")
    show("call", statistics.median(seconds for _, seconds in few), whole_seconds)
    out = [run_dir, "--overwrite", "--out", os.fspath(scratch / "answer.parquet")]
    named = command_seconds(*out, "--ids", ",".join(map(str, draws[0])))
    show("command", named, command_seconds(*out))


def show(way: str, few: float, whole: float) -> None:
    print(
        f"  {way}: {few:.2f} s for {_NODES} nodes, {whole:.1f} s for all, {whole / few:.1f} times"
    )


if __name__ == "__main__":
    for name in sys.argv[1:]:
        with tempfile.TemporaryDirectory() as folder:
            measure(name, Path(folder))
