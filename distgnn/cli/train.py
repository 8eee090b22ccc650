import sys
from collections.abc import Mapping
from typing import Any

from distgnn.cli.arguments import JobArgument, Overrides
from distgnn.cli.display import print_table, terminal_progress
from distgnn.metrics import is_score, with_spread
from distgnn.progress import Progress


def train(job: JobArgument, overrides: Overrides = None) -> None:
    """Train a job and write its run folder. The same command again resumes it."""
    from distgnn import api
    from distgnn.config.files import parse_overrides
    from distgnn.launch import torchrun

    if torchrun.is_secondary_rank():  # rank 0 reads the job, and does the talking
        api.train(job, {}, Progress())
        return
    try:
        with terminal_progress() as progress:
            run = api.train(job, parse_overrides(overrides or []), progress)
    except (KeyboardInterrupt, SystemExit):
        print("Stopped. The same command resumes from the last checkpoint.", file=sys.stderr)
        raise
    print()
    print_table(_rows(run.metrics))
    print(f"\nResults are in {run.address}")


def _rows(metrics: Mapping[str, Any]) -> list[tuple[str, str]]:
    rows = []
    for key in metrics["runs"][0]:
        if is_score(key):
            part, _, metric = key.partition("_")
            metric, deviation = metric or metrics["metric"], metrics[f"{key}_std"]
            text = with_spread(metric, metrics[key], deviation)
            if deviation is not None:
                text += f" ({len(metrics['runs'])} runs)"
            rows.append((f"{part} {metric}", text))
    rows += [
        ("best epoch", str(metrics["best_epoch"])),
        ("parameters", f"{metrics['parameters']:,}"),
        ("seconds an epoch", f"{metrics['epoch_seconds']:.3g}"),
        ("workers", f"{metrics['workers']} on {metrics['device']}"),
        ("peak memory", f"{metrics['peak_memory_mb']:,} MiB a worker"),
        ("cache", ", ".join(f"{stage} {outcome}" for stage, outcome in metrics["cache"].items())),
    ]
    return rows + [("note", note) for note in metrics["notes"]]
