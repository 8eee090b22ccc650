"""Compares several runs on one page: their scores, curves and differing settings."""

from collections.abc import Iterator, Sequence
from itertools import takewhile
from typing import Any

import numpy as np
from markupsafe import Markup

from distgnn.config.files import as_typed
from distgnn.report.chart import Axis, Series, chart
from distgnn.report.page import (
    Number,
    Section,
    beside,
    count,
    duration,
    join,
    page,
    panel,
    table,
    tag,
)
from distgnn.report.record import Record, metric_name
from distgnn.report.scores import EPOCH, score, score_axis

_NONE = Number("–", -1)


def comparison(records: Sequence[Record]) -> bytes:
    paths = [record.folder.address.split("/") for record in records]
    levels = zip(*(path[:-1] for path in paths), strict=False)
    shared = [names[0] for names in takewhile(lambda names: len(set(names)) == 1, levels)]
    named = {"/".join(path[len(shared) :]): r for path, r in zip(paths, records, strict=True)}
    sections = [
        Section("Scores", _scores(named)),
        Section("Learning", curves) if (curves := join(*_curves(named))) else None,
        Section("Settings", _settings(named)),
    ]
    return page(f"{len(records)} runs compared", "/".join(shared), Markup(), sections)


def _scores(named: dict[str, Record]) -> Markup:
    rows: list[list[str | Number]] = []
    for colour, (name, record) in enumerate(named.items()):
        best, metrics = record.best, record.metrics
        row: list[str | Number] = [
            join(tag(f"i.key.c{colour % 8}"), name),
            record.title if metrics else f"{record.title} (unfinished)",
            metric_name(record.metric),
            *(score(record.metric, best[part]) if best else _NONE for part in ("valid", "test")),
            count(best["epoch"]) if best else _NONE,
        ]
        if metrics:
            seconds, memory = metrics["epoch_seconds"], metrics["peak_memory_mb"]
            row += [Number(duration(seconds), seconds), Number(f"{memory:,} MiB", memory)]
            row += [count(metrics["parameters"]), count(metrics["workers"])]
        rows.append(row if metrics else row + [_NONE] * 4)
    headers = ["Run", "Job", "Metric", "Validation", "Test", "Best epoch"]
    headers += ["An epoch", "Peak memory", "Parameters", "Workers"]
    notes = dict.fromkeys(note for r in named.values() for note in r.metrics.get("notes", []))
    return panel("At the best validation epoch", table(headers, rows), note=" ".join(notes))


def _curves(named: dict[str, Record]) -> Iterator[Markup]:
    """Validation curves, with one pair of plots for each metric."""
    trained = {name for name, record in named.items() if record.best and record.has_trained}
    for metric in sorted({named[name].metric for name in trained}):
        by_epoch, by_time = [], []
        for colour, (name, record) in enumerate(named.items()):
            if name in trained and record.metric == metric:
                epochs, seconds, scores = (
                    record.column(key, record.best["run"]) for key in ("epoch", "seconds", "valid")
                )
                by_epoch.append(Series(name, epochs, scores, colour))
                by_time.append(Series(name, np.cumsum(seconds), scores, colour))
        axis, title = score_axis(metric), f"Validation {metric_name(metric)}"
        yield beside(
            panel(f"{title}, by epoch", chart(EPOCH, axis, *by_epoch)),
            panel(f"{title}, by time", chart(Axis("seconds of training"), axis, *by_time)),
        )


def _settings(named: dict[str, Record]) -> Markup:
    jobs = [_flat(record.job) for record in named.values()]
    keys = dict.fromkeys(key for job in jobs for key in job)
    rows = [[key, *(job.get(key, "–") for job in jobs)] for key in keys]
    # A key that only some of the models have counts as a difference only if it was set.
    chosen = {key for record in named.values() for key in record.chosen}
    differing = [
        row for row in rows if len(set(row[1:]) - (set() if row[0] in chosen else {"–"})) > 1
    ]
    if not differing:
        return panel("Differences", note="The runs have the same settings.")
    return panel("Differences", table(["Setting", *named], differing))


def _flat(job: dict[str, Any]) -> dict[str, str]:
    sections = ((name, keys) for name, keys in job.items() if isinstance(keys, dict))
    flat = {
        f"{name}.{key}": as_typed(value) for name, keys in sections for key, value in keys.items()
    }
    return {"task": as_typed(job.get("task"))} | flat
