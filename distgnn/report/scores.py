"""The top of a run's page: its scores and learning curves."""

from collections.abc import Iterator, Mapping
from typing import Any

from markupsafe import Markup

from distgnn.metrics import as_text, is_score, merit
from distgnn.report.chart import Axis, Series, chart
from distgnn.report.page import (
    Number,
    Section,
    beside,
    cards,
    count,
    duration,
    join,
    notice,
    panel,
    table,
)
from distgnn.report.record import Record, metric_name

EPOCH = Axis("epoch", "whole")
PARTS = {"valid": "validation", "test": "test"}
_MAX_FAINT_RUNS = 20


def score_axis(metric: str) -> Axis:
    is_fraction = merit(metric, 1) > 0
    return Axis(metric_name(metric), "percent" if is_fraction else "linear")


def score(metric: str, value: float) -> Number:
    return Number(as_text(metric, value), value)


def headline(record: Record) -> Markup:
    notes = [] if record.metrics else [_unfinished(record)]
    return join(*map(notice, notes + record.metrics.get("notes", [])), cards(_figures(record)))


def _unfinished(record: Record) -> str:
    if not record.history:
        return "This run has not finished its first epoch."
    last, train = record.history[-1], record.job["train"]
    run = f", in run {last['run'] + 1}" if last["run"] or train.get("runs") != 1 else ""
    return (
        f"This run has not finished: it has done {last['epoch']} of {train.get('epochs')} "
        f"epochs{run}. The scores are those of its best validation epoch so far."
    )


def _figures(record: Record) -> Iterator[tuple[str, str, str]]:
    best, metrics, metric = record.best, record.metrics, record.metric
    for part in ("test", "valid") if best else ():
        remark = f"at epoch {best['epoch']:,}" if record.has_trained else ""
        if (deviation := metrics.get(f"{part}_std")) is not None:
            spread = as_text(metric, deviation).removesuffix("%")
            remark = f"± {spread} over {len(metrics['runs'])} runs"
        if (before := metrics.get(f"{part}_uncorrected")) is not None:
            earlier = f"{as_text(metric, before)} before Correct & Smooth"
            remark = f"{remark}, {earlier}" if remark else earlier
        name = f"{PARTS[part].capitalize()} {metric_name(metric)}"
        yield name, as_text(metric, best[part]), remark
    if metrics and record.has_trained:
        workers = f"{metrics['workers']} {metrics['device'].upper().replace('CUDA', 'GPU')} worker"
        plural = "s" if metrics["workers"] > 1 else ""
        yield "An epoch", duration(metrics["epoch_seconds"]), f"on {workers}{plural}"
        spent = duration(sum(line["seconds"] for line in record.history))
        yield "All epochs", spent, "without evaluation"
        yield "Peak memory", f"{metrics['peak_memory_mb']:,} MiB", "largest worker"
        yield "Parameters", f"{metrics['parameters']:,}", "learned"


def learning(record: Record) -> Section | None:
    if not record.has_trained:
        scores = _all_scores(record)
        return Section("Scores", scores) if scores else None
    shown = record.best.get("run", 0)
    others = [run for run in record.runs() if run != shown][:_MAX_FAINT_RUNS]

    def curves(key: str, name: str, colour: int) -> Iterator[Series]:
        for run in others:
            yield Series("", record.column("epoch", run), record.column(key, run), colour, "faint")
        yield Series(name, record.column("epoch", shown), record.column(key, shown), colour)

    note = f"The best run is run {shown + 1}. The others are faint." if others else None
    panels = []
    if record.best:
        lines = (*curves("valid", "validation", 0), *curves("test", "test", 1))
        plot = chart(EPOCH, score_axis(record.metric), *lines, mark=(record.best["epoch"], "best"))
        panels.append(panel("Score", plot, note=note))
    panels.append(panel("Loss", chart(EPOCH, Axis("loss"), *curves("loss", "training", 2))))
    return Section("Learning", join(beside(*panels), _all_scores(record)))


def _all_scores(record: Record) -> Markup | None:
    runs: list[Mapping[str, Any]] = record.metrics.get("runs") or [{}]
    metrics = {key: key.partition("_")[2] or record.metric for key in runs[0] if is_score(key)}
    if len(runs) == 1 and len(metrics) <= len(PARTS):
        return None
    names = [f"{PARTS[key.partition('_')[0]]} {metric_name(m)}" for key, m in metrics.items()]
    names = [name[0].upper() + name[1:] for name in names]
    rows = [
        [count(run["run"] + 1), Number(str(run["seed"]), run["seed"]), count(run["best_epoch"])]
        + [score(metric, run[key]) for key, metric in metrics.items()]
        for run in runs
    ]
    return panel("All scores", table(["Run", "Seed", "Best epoch", *names], rows))
