"""Train the shipped jobs whose real data is at hand, and redraw the results page."""

import argparse
import json
import subprocess
import sys
from collections.abc import Sequence
from pathlib import Path

from filelock import FileLock

from benchmarks import command
from benchmarks.results.measure import RECORD
from benchmarks.results.page import draw
from benchmarks.results.records import Record, read_records, write_records
from benchmarks.results.rows import Row, all_rows, public_jobs
from benchmarks.results.sets import find
from distgnn.cache.digests import key_of
from distgnn.config.files import suggestion
from distgnn.data.known import GENERATED
from distgnn.errors import JobError, TrainingError
from distgnn.storage.atomic import remove, write_text

_PAGE = command.ROOT / "docs/results.md"
# These say where and how often a job runs, and so are no part of a row's name.
_CIRCUMSTANCES = ("cluster.", "cluster=", "cache_dir=", "train.runs=", "train.checkpoint_every=")


def parse(arguments: Sequence[str] | None) -> argparse.Namespace:
    parser = argparse.ArgumentParser("python -m benchmarks.results", description=__doc__)
    parser.add_argument("--again", action="store_true", help="discard these jobs' earlier runs")
    parser.add_argument("--page", type=Path, default=_PAGE, help="its records go beside it")
    options = command.parse(parser, arguments, "runs/results")
    options.circumstances = [text for text in options.texts if text.startswith(_CIRCUMSTANCES)]
    options.overrides = tuple(text for text in options.texts if text not in options.circumstances)
    return options


def chosen_rows(options: argparse.Namespace, measured: Sequence[str]) -> list[Row]:
    jobs = public_jobs()
    for job in options.names:
        if job not in jobs:
            raise JobError(f"{job} is not a shipped job on a public set.{suggestion(job, jobs)}")
    if options.names:
        return [Row(job, options.overrides) for job in options.names]
    if options.overrides:
        raise JobError(f"Name the jobs that {options.overrides[0]} is for.")
    rows = [row for row in all_rows(measured) if row.set_name not in GENERATED]
    return sorted(rows, key=lambda row: row.name not in measured)  # the others may take days


def measure(row: Row, options: argparse.Namespace) -> Record:
    place = find(
        row.set_name, options.data, options.cache_dir, options.download, row.reads_features
    )
    runs = options.given.get("train.runs", row.runs)
    key = key_of(row.name, row.digest, runs, place.caveat)
    folder = options.runs / f"{row.job}-{key[:8]}"
    if options.again:
        remove(folder)
    print(f"\n== {row.name}" + (f": {place.caveat}" if place.caveat else ""), flush=True)
    if (folder / RECORD).exists():
        print(f"Finished earlier, in {folder}. --again trains it anew.")
    else:
        settings = place.overrides | {"cache_dir": str(options.cache_dir), "train.runs": runs}
        overrides = [f"{key}={json.dumps(value)}" for key, value in settings.items()]
        train([row.name, str(folder), place.caveat or "", *options.circumstances, *overrides])
    return read_records(folder / RECORD)[row.name]


def train(arguments: Sequence[str]) -> None:
    line = [sys.executable, "-m", "benchmarks.results.measure", *arguments]
    with subprocess.Popen(line, cwd=command.ROOT) as process:
        try:
            status = process.wait()
        except (KeyboardInterrupt, SystemExit) as stop:
            if isinstance(stop, SystemExit):  # Ctrl-C reaches it by itself
                process.terminate()
            process.wait()  # while it saves a checkpoint
            print("Stopped. The same command, without --again, resumes.", file=sys.stderr)
            raise
    if status:
        raise TrainingError(f"training ended with status {status}.")


def publish(new: dict[str, Record], options: argparse.Namespace) -> None:
    stored = options.page.with_suffix(".json")
    for folder in (options.runs, stored.parent):
        folder.mkdir(parents=True, exist_ok=True)
    with FileLock(options.runs / ".lock"):  # another command may be measuring other rows
        records = read_records(stored) | new
        page = draw(records)
        write_records(stored, records)
        write_text(options.page, page)


def main(arguments: Sequence[str] | None = None) -> None:
    options = parse(arguments)
    rows = chosen_rows(options, list(read_records(options.page.with_suffix(".json"))))
    publish({}, options)

    def add_row(name: str) -> None:
        publish({name: measure(Row.named(name), options)}, options)

    names = [] if options.draw else [row.name for row in rows]
    command.measure_each(names, add_row, bool(options.names))
    print(f"\nThe page is {options.page}")


if __name__ == "__main__":
    command.run(main)
