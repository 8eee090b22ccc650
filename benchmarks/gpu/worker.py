"""One process of the check: it trains and predicts its cases in turn, with distgnn's commands.

python -m benchmarks.gpu.worker FOLDER GROUP DEVICE CASE ...
"""

import json
import os
import sys
import traceback
from contextlib import nullcontext
from pathlib import Path

import torch

from benchmarks.gpu import internals
from benchmarks.gpu.cases import CASES

REFERENCE = "reference"


def case_folder(folder: Path, group: str, name: str) -> Path:
    return folder / "check" / group / name


def run_case(folder: Path, group: str, device: str, name: str) -> None:
    """The reference trains in one go, in float64. The others stop half way, and resume."""
    case, out, rank = CASES[name], case_folder(folder, group, name), os.environ.get("RANK", "0")
    job, run_dir = out / f"job-{rank}.yaml", out / "run"
    places = {"run_dir": str(run_dir), "cache_dir": internals.cache_dir(folder)}
    job.write_text(json.dumps(case.job(folder / "data") | places))
    cluster = [f"cluster.device={device}", "cluster.threads=1", "cluster.timeout=180"]
    train = ["train", job, *cluster]
    streamed = case.streamed and group != REFERENCE
    with internals.streamed_hops() if streamed else nullcontext(), internals.replays() as replay:
        if group == REFERENCE:
            internals.command(*train, f"train.epochs={2 * case.epochs}", "train.dtype=float64")
        else:
            internals.command(*train, f"train.epochs={case.epochs}")
            before = _first_epoch_seconds(run_dir) if rank == "0" else None
            internals.command(*train, f"train.epochs={2 * case.epochs}")
            if rank == "0" and _first_epoch_seconds(run_dir) != before:
                raise RuntimeError("The run started again instead of resuming.")
            if (group, device) == ("one", "cuda") and replay.call_count != 2 * (case.epochs - 1):
                raise RuntimeError(f"{replay.call_count} steps were replayed as a CUDA graph.")
        internals.command(
            "predict", run_dir, "--out", out / "predicted.parquet", *case.predict, *cluster
        )


def _first_epoch_seconds(run_dir: Path) -> float:
    return float(json.loads((run_dir / "history.jsonl").read_text().splitlines()[0])["seconds"])


def main(where: str, group: str, device: str, *names: str) -> None:
    """Leaves `failure-RANK` in a case's folder for each fault, and `done` if it ran to its end."""
    folder, rank = Path(where), os.environ.get("RANK", "0")
    for name in names:
        out = case_folder(folder, group, name)
        out.mkdir(parents=True, exist_ok=True)
        print(f"Case {name}", flush=True)
        with (
            internals.partitioning(CASES[name].graph(folder / "data")),
            internals.recorded_fallbacks() as faults,
        ):
            try:
                run_case(folder, group, device, name)
                (out / "done").touch()
            except Exception:
                faults.append(traceback.format_exc())
                if "RANK" in os.environ:  # the ranks are out of step
                    raise
                traceback.print_exc()
                if device == "cuda":
                    torch.cuda.synchronize()  # raises if the fault has spoilt the context
            finally:
                if faults:
                    (out / f"failure-{rank}").write_text("\n".join(faults))


if __name__ == "__main__":
    main(*sys.argv[1:])
