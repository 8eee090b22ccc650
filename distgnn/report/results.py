"""The report's section on test predictions: by class, as errors, or as curves."""

from collections.abc import Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet
from markupsafe import Markup

from distgnn.kernels.adjacency import Array
from distgnn.report.chart import Axis, Series, chart
from distgnn.report.curves import Scored, curves
from distgnn.report.page import (
    Number,
    Section,
    beside,
    count,
    join,
    panel,
    share,
    table,
    tag,
)
from distgnn.report.record import Record
from distgnn.report.scores import PARTS
from distgnn.tasks.threshold import DEFAULT

_FILE, _TITLE = "predictions.parquet", "Test results"
_MAX_CLASSES, _MAX_IN_A_MATRIX, _MAX_DOTS = 500, 12, 1000


def results(record: Record) -> Section | None:
    if not record.metrics:
        return None
    scored = _read(record)
    rows = scored.filter(pc.equal(scored["split"], "test"))
    if record.ranks_pairs:
        body = _links(scored)
    elif "label" not in rows.column_names:
        body = _flags(rows)
    else:
        rows = rows.filter(rows["label"].is_valid())
        body = _quantity(rows) if record.metric in ("mae", "rmse") else _classes(rows)
    if not record.ranks_pairs:
        body = join(body, _curves(record, scored))
    whose = f"Of the saved model, which is that of run {record.best['run'] + 1}."
    return Section(_TITLE, join(tag("p.note", whose) if len(record.runs()) > 1 else None, body))


def _read(record: Record) -> pa.Table:
    kinds = ("split", "label", "score", "prediction")
    with record.folder.reading(_FILE) as path:
        file = pyarrow.parquet.ParquetFile(path, read_dictionary=["split"])
        names = [name for name in file.schema_arrow.names if name.startswith(kinds)]
        batches, wanted = file.iter_batches(columns=names), pa.array(list(PARTS))
        return pa.Table.from_batches([b.filter(pc.is_in(b["split"], wanted)) for b in batches])


def _curves(record: Record, rows: pa.Table) -> Markup | None:
    ends = [name.removeprefix("score") for name in rows.column_names if name.startswith("score")]
    if not ends:
        return None
    positive, subject = True, "Over all labels together."
    if ends == [""]:
        positive = record.folder.read_model()[1]["encoding"]["classes"][1]
        subject = f"The positive class is {positive}."
    parts = {}
    for part in PARTS:
        mine = rows.filter(pc.equal(rows["split"], part))
        scores, labels, chosen = (
            pa.chunked_array([mine[kind + end].combine_chunks() for end in ends])
            for kind in ("score", "label", "prediction")
        )
        columns = scores, pc.equal(labels, positive), pc.equal(chosen, positive)
        parts[part] = Scored(*(column.filter(labels.is_valid()).to_numpy() for column in columns))
    return curves(parts, subject, record.metrics.get("threshold", DEFAULT))


def _links(rows: pa.Table) -> Markup:
    lines = []
    for colour, (part, name) in enumerate(PARTS.items()):
        mine = rows.filter(pc.equal(rows["split"], part))
        scores, is_link = mine["score"].to_numpy(), mine["label"].to_numpy() == 1
        lines.append(Series(name, *hits_curve(scores[is_link], scores[~is_link]), colour))
    note = "The share of true links that score higher than the K-th best negative pair."
    return panel(
        "Hits@K", chart(Axis("K", "log"), Axis("Hits@K", "percent", True), *lines), note=note
    )


def hits_curve(positives: Array, negatives: Array) -> tuple[Array, Array]:
    """K and Hits@K, at round values of K. A tie is a miss."""
    ks = np.unique(np.arange(1, 100) * 10 ** np.arange(10)[:, None])
    ks = ks[ks <= len(negatives)]
    beaten = np.searchsorted(np.sort(positives), np.sort(negatives)[-ks], side="right")
    return ks, 1 - beaten / len(positives)


def _classes(rows: pa.Table) -> Markup:
    both = pa.chunked_array(rows["label"].chunks + rows["prediction"].chunks)
    classes = both.unique().sort()
    labels, chosen = pc.index_in(both, classes).to_numpy().reshape(2, -1)
    names = [str(name) for name in classes.to_pylist()]
    counts = (
        np.bincount(c, minlength=len(names)) for c in (labels[labels == chosen], chosen, labels)
    )
    by_class = _by_class("Class", names, *counts)
    if len(names) > _MAX_IN_A_MATRIX:
        return by_class
    matrix = np.bincount(labels * len(names) + chosen, minlength=len(names) ** 2)
    return beside(by_class, _confusion(names, matrix.reshape(len(names), -1)))


def _flags(rows: pa.Table) -> Markup:
    names = [name.removeprefix("label_") for name in rows.column_names if name.startswith("label_")]
    counts = []
    for name in names:
        true = rows[f"label_{name}"]
        chosen = pc.and_(rows[f"prediction_{name}"], true.is_valid())
        counts.append([pc.sum(f).as_py() or 0 for f in (pc.and_(true, chosen), chosen, true)])
    return _by_class("Label", names, *np.array(counts).T)


def _by_class(noun: str, names: Sequence[str], right: Array, chosen: Array, true: Array) -> Markup:
    def ratio(part: int, whole: int) -> Number:
        return share(float(part / whole)) if whole else Number("–", -1, 0)

    shown = np.sort(np.argsort(-true, kind="stable")[:_MAX_CLASSES])
    rows: list[list[str | Number]] = [
        [
            names[i],
            count(int(true[i])),
            ratio(right[i], chosen[i]),
            ratio(right[i], true[i]),
            ratio(2 * right[i], chosen[i] + true[i]),
        ]
        for i in shown
    ]
    note = f"The {len(shown)} most common of {len(names):,}." if len(shown) < len(names) else None
    headers = [noun, "Count", "Precision", "Recall", "F1"]
    return panel(f"By {noun.lower()}", table(headers, rows), note=note)


def _confusion(names: Sequence[str], matrix: Array) -> Markup:
    def heading(name: str) -> Markup:
        return tag("th", tag("span", name), title=name)

    rows = []
    for name, counts in zip(names, matrix.tolist(), strict=True):
        cells = (
            tag(
                "td", f"{n:,}" if n else "", style=f"--share:{(n / max(1, sum(counts))) ** 0.5:.2f}"
            )
            for n in counts
        )
        rows.append(tag("tr", heading(name), *cells))
    is_crowded = max(map(len, names)) * len(names) > 30
    top = tag("tr.upright" if is_crowded else "tr", tag("td.corner"), *map(heading, names))
    grid = tag("div.scroll", tag("table.matrix", top, *rows, style=f"--columns:{len(names)}"))
    return panel("Confusion", grid, note="Rows are true classes, and columns predictions.")


def _quantity(rows: pa.Table) -> Markup:
    labels, predicted = (rows[name].to_numpy() for name in ("label", "prediction"))
    some = np.random.default_rng(0).permutation(len(labels))[:_MAX_DOTS]
    ends = [labels.min(), labels.max()]
    dots = Series("", labels[some], predicted[some], style="dots")
    scatter = chart(Axis("label"), Axis("prediction"), Series("", ends, ends, style="guide"), dots)
    note = f"{len(some):,} of {len(labels):,} rows." if len(some) < len(labels) else None
    counts, edges = np.histogram(predicted - labels, 30)
    bars = Series("", (edges[1:] + edges[:-1]) / 2, counts, style="bars")
    errors = chart(Axis("prediction − label"), Axis("rows", "whole", True), bars)
    return beside(panel("Prediction and label", scatter, note=note), panel("Errors", errors))
