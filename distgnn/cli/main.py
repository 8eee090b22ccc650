"""The `distgnn` command, with `train`, `tune` and `prepare`. Other commands have a file each.

torch is imported only once a command runs, so that help is quick.
"""

import shlex
import signal
import sys
import warnings
from collections import Counter
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Annotated, Any

import typer

import distgnn
from distgnn.cli import cache, doctor, explain, features, plan, predict, report, submit
from distgnn.cli.arguments import JobArgument, Overrides, job_and_overrides
from distgnn.cli.display import lasting_output, print_table, terminal_progress
from distgnn.config.files import as_typed, settings_of
from distgnn.config.key_names import KEY_NAMES
from distgnn.config.keys import search_section
from distgnn.errors import DistgnnError
from distgnn.launch import ranks
from distgnn.launch.imports import first_imports
from distgnn.launch.ray.process import starting_ray_early
from distgnn.metrics import is_score, with_spread
from distgnn.progress import Progress
from distgnn.storage.address import is_remote

app = typer.Typer(no_args_is_help=True, add_completion=False, pretty_exceptions_enable=False)


def _show_version(asked: bool) -> None:
    if asked:
        print(f"distgnn {distgnn.__version__}")
        raise typer.Exit


@app.callback()
def _options(
    version: Annotated[
        bool, typer.Option("--version", callback=_show_version, help="Show the version.")
    ] = False,
) -> None:
    """Train graph neural networks on the whole graph. Try: distgnn train demo-lrga"""


@app.command()
def train(job: JobArgument, overrides: Overrides = None) -> None:
    """Train a job and write its run folder. The same command again resumes it.

    Any number of workers and threads computes the same mathematics, equal to 1e-8 in float64.
    In float32 they round differently, and training amplifies that as another seed would.
    """
    given = None if ranks.is_secondary_rank() else job_and_overrides(job, overrides)
    with starting_ray_early(settings_of(*given) if given else {}):
        with first_imports():
            from distgnn import api
            from distgnn.launch.rehearsal import rehearsing

        if not given:  # only rank 0 reads the job and prints
            api.train(job, {}, Progress())
            return
        with _resumable("from the last checkpoint") as progress, rehearsing():
            run = api.train(*given, progress)
    print()
    print_table(_metric_rows(run.metrics))
    print(f"\nResults are in {run.run_dir}")


def _metric_rows(metrics: Mapping[str, Any]) -> list[tuple[str, str]]:
    rows = [("model", c["model"]) for c in metrics.get("candidates", ()) if c["chosen"]]
    if len(winners := Counter(run.get("model") for run in metrics["runs"])) > 1:
        rows.append(("models of all runs", ", ".join(f"{m} ({n})" for m, n in winners.items())))
    for key in metrics["runs"][0]:
        if is_score(key):
            part, _, metric = key.partition("_")
            metric, deviation = metric or metrics["metric"], metrics[f"{key}_std"]
            text = with_spread(metric, metrics[key], deviation)
            if deviation is not None:
                text += f" ({len(metrics['runs'])} runs)"
            rows.append((f"{part} {metric}", text))
    rows += [
        *([("threshold", f"{metrics['threshold']:.4g}")] if "threshold" in metrics else []),
        ("best epoch", str(metrics["best_epoch"])),
        ("parameters", f"{metrics['parameters']:,}"),
        ("seconds an epoch", f"{metrics['epoch_seconds']:.3g}"),
        ("workers", f"{metrics['workers']} on {metrics['device']}"),
        ("peak memory", f"{metrics['peak_memory_mb']:,} MiB a worker"),
        ("cache", ", ".join(f"{stage} {outcome}" for stage, outcome in metrics["cache"].items())),
    ]
    return rows + [("note", note) for note in metrics["notes"]]


@app.command()
def tune(job: JobArgument, overrides: Overrides = None) -> None:
    """Search for a job's best settings, by validation score. The same command again resumes."""
    given = job_and_overrides(job, overrides)
    search_section(settings_of(*given).get("search"), KEY_NAMES["search"])
    with first_imports():
        from distgnn import api

    with _resumable("after the trials that ended") as progress:
        tuned = api.tune(*given, progress)
    best, states = tuned.best, [trial.state for trial in tuned.trials]
    counts = (f"{states.count(state)} {state}" for state in sorted(set(states)))
    rows = [("trials", ", ".join(counts)), ("best trial", str(best.number))]
    rows += [(key, as_typed(value)) for key, value in best.values.items()]
    for part in ("valid", "test"):
        text = with_spread(best.metric, getattr(best, part), getattr(best, f"{part}_std"))
        rows.append((f"{part} {best.metric}", text))
    print()
    print_table(rows)
    print(f"\nResults are in {tuned.address}")
    if not is_remote(tuned.address):
        print(f"To train the best: distgnn train {shlex.quote(tuned.address)}/best.yaml")


@app.command()
def prepare(job: JobArgument, overrides: Overrides = None) -> None:
    """Build a job's graph, partition and hops in the cache, ahead of training."""
    given = job_and_overrides(job, overrides)
    with first_imports():
        from distgnn import api

    with _working() as progress:
        inputs = api.prepare(*given, progress)
    print()
    print_table(list(inputs.prepared.outcomes.items()))
    print(f"\nThe cache is in {inputs.job.cache_dir}")


@contextmanager
def _working() -> Iterator[Progress]:
    from distgnn.kernels.cpu.code_cache import announcing_compilation

    with terminal_progress() as progress, announcing_compilation(progress):
        yield progress


@contextmanager
def _resumable(where: str) -> Iterator[Progress]:
    try:
        with _working() as progress:
            yield progress
    except (KeyboardInterrupt, SystemExit):
        print(f"Stopped. The same command resumes {where}.", file=sys.stderr)
        raise


app.command()(features.features)
app.command()(predict.predict)
app.command()(explain.explain)
app.command()(report.report)
app.command()(plan.plan)
for command in (submit.submit, submit.status, submit.logs, submit.stop):
    app.command()(command)
app.command()(doctor.doctor)
app.add_typer(cache.app, name="cache")


def main() -> None:
    # Leaving through an exception lets workers be stopped and drafts be removed.
    signal.signal(signal.SIGTERM, lambda number, _: sys.exit(128 + number))
    warnings.formatwarning = lambda message, *_, **__: f"Warning: {message}\n"
    try:
        with lasting_output():
            app()
    except DistgnnError as error:
        sys.exit(f"Error: {error}")
    except MemoryError as error:
        sys.exit(
            f"Error: Out of memory{f' ({error})' if str(error) else ''}. Check the sizes that the "
            "data's files declare, or use a host with more memory."
        )
