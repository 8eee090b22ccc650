"""The report's section on time: seconds an epoch, worker statistics and partition balance."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from markupsafe import Markup

from distgnn.report.chart import Axis, Series, chart
from distgnn.report.page import (
    Number,
    Section,
    beside,
    count,
    duration,
    join,
    panel,
    share,
    table,
    tag,
)
from distgnn.report.record import Record
from distgnn.report.scores import EPOCH

_KINDS = ("compute", "exchange", "waiting")
_SPLIT_NOTE = (
    "Since the run last started, with evaluation and checkpoints. Exchange is the transfer that "
    "computing did not hide. Waiting is for a slower worker."
)
_GPU_NOTE = "A GPU queues its exchanges with its other work, so they are not timed apart."


def timing(record: Record) -> Section | None:
    if not record.has_trained:
        return None
    run, workers = record.best.get("run", 0), record.metrics.get("by_worker", [])
    # The first epoch also loads kernels, and would flatten the rest.
    rest = slice(1 if len(record.column("epoch", run)) > 2 else 0, None)
    line = Series("", record.column("epoch", run)[rest], record.column("seconds", run)[rest])
    first = f"The first epoch took {duration(record.column('seconds', run)[0])}."
    epochs = chart(EPOCH, Axis("seconds", from_zero=True), line)
    if len(workers) > 1:
        panels = beside(_times(workers), panel("Seconds an epoch", epochs, note=first))
        return Section("Time", join(panels, _balance(workers)))
    alone = (
        " With one worker all time is compute: there is no exchange or waiting." if workers else ""
    )
    return Section("Time", panel("Seconds an epoch", epochs, note=first + alone))


def _times(workers: Sequence[dict[str, Any]]) -> Markup:
    kinds = _KINDS if "compute_seconds" in workers[0] else ()
    rows = []
    for rank, worker in enumerate(workers):
        times = {kind: worker[f"{kind}_seconds"] for kind in kinds} or {"all": worker["seconds"]}
        parts = (
            tag(f"span.c{colour}", style=f"flex:{seconds / worker['seconds']:.4f}")
            for colour, seconds in enumerate(times.values())
        )
        text = " · ".join(f"{kind} {duration(seconds)}" for kind, seconds in times.items())
        heading = tag("p", tag("b", f"Worker {rank}"), tag("span.note", text))
        rows.append(join(heading, tag("div.stack", *parts)))
    keys = (tag("span", tag(f"i.c{colour}"), kind) for colour, kind in enumerate(kinds))
    note = _SPLIT_NOTE if kinds else _GPU_NOTE
    body = tag("div.scroll.workers", *rows)
    return panel("Where the time went", tag("div.legend", *keys), body, note=note)


def _balance(workers: Sequence[dict[str, Any]]) -> Markup:
    def scaled(key: str, unit: str = "") -> list[Number]:
        values = [worker[key] for worker in workers]
        return [Number(f"{value:,}{unit}", value, value / max(1, *values)) for value in values]

    columns = {"Worker": [count(rank) for rank in range(len(workers))]}
    note = "This job needs no partition: the workers take equal shares."
    if "nodes" in workers[0]:
        columns |= {"Nodes": scaled("nodes"), "Edges": scaled("edges")}
        columns["Edges cut"] = [share(w["cut_edges"] / max(1, w["edges"])) for w in workers]
        columns["Halo nodes"] = scaled("halo_nodes")
        nodes, edges = (np.array([w[key] for w in workers]) for key in ("nodes", "edges"))
        note = (
            f"The largest part has {nodes.max() / nodes.mean():.2f} times the mean count of nodes, "
            f"and the densest {edges.max() / (edges.mean() or 1):.2f} times that of edges. An edge "
            "counts at each node that it reaches. A halo is the neighbours that others own."
        )
    columns["Peak memory"] = scaled("peak_memory_mb", " MiB")
    rows = list(zip(*columns.values(), strict=True))
    return panel("Partition balance", table(list(columns), rows), note=note)
