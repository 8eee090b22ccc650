import csv
from collections.abc import Iterable, Iterator
from dataclasses import replace
from itertools import groupby, islice
from typing import Annotated, Any

import typer

from distgnn.cli.arguments import Overwrite, RunArgument
from distgnn.cli.display import print_table, terminal_progress
from distgnn.config.files import parse_overrides
from distgnn.errors import JobError
from distgnn.launch.imports import first_imports

_TERMS_SHOWN, _ROWS_SHOWN = 10, 40
Row = dict[str, Any]


def explain(
    run_dir: RunArgument,
    overrides: Annotated[
        list[str] | None,
        typer.Argument(metavar="[KEY=VALUE]...", help="A new graph: data.edges=... data.nodes=..."),
    ] = None,
    ids: Annotated[
        list[str] | None, typer.Option(metavar="A,B", help="The nodes, graphs or pair of nodes.")
    ] = None,
    table: Annotated[
        str | None,
        typer.Option(
            metavar="NAME",
            help="With --ids: contributions, neighbours, shares or attention. For the whole model: "
            "importance, shapes, filter, response or robustness.",
        ),
    ] = None,
    features: Annotated[
        list[str] | None, typer.Option(metavar="A,B", help="Limit shapes or neighbours to these.")
    ] = None,
    top: Annotated[
        int | None, typer.Option(metavar="K", help="Keep the K largest terms or nodes.")
    ] = None,
    out: Annotated[
        str | None, typer.Option(metavar="FILE", help="The .parquet or .csv file to write.")
    ] = None,
    overwrite: Overwrite = False,
) -> None:
    """Explain a G-NAMRFF run or its predictions, or show where LRGA attends."""
    with first_imports():
        from distgnn import api
        from distgnn.explain.request import ExplainRequest
        from distgnn.runs.saved import open_run

    request = ExplainRequest(table, _split("--ids", ids), _split("--features", features), top)
    settings = parse_overrides(overrides or [])
    if out is not None:
        with terminal_progress() as progress:
            count = api.write_explanation(run_dir, out, request, settings, progress, overwrite)
        print(f"Wrote {count:,} rows to {out}")
        return
    saved = open_run(run_dir)
    summed = request.table_for(saved.job) == "contributions"
    if summed:
        request = replace(request, top=top or _TERMS_SHOWN)
    with terminal_progress() as progress:
        pieces = api.explain(run_dir, request, settings, progress)
        batches = (batch for piece in pieces for batch in piece.to_batches(_ROWS_SHOWN))
        found = (row for batch in batches for row in batch.to_pylist())
        rows = list(islice(found, None if summed else _ROWS_SHOWN + 1))
    if summed and saved.job.task == "link":
        _print_pair_terms(rows)
        return
    if summed:
        kind = saved.folder.read_model()[1]["encoding"]["label_kind"]
        _print_terms(rows, str(saved.job.task), kind)
        return
    _print_rows(rows[:_ROWS_SHOWN])
    if rows[_ROWS_SHOWN:]:
        print(f"These are the first {_ROWS_SHOWN} rows. For all of them, add --out FILE.")


def _split(flag: str, given: list[str] | None) -> tuple[str, ...] | None:
    """Split the values as a line of CSV, so that quotes can keep a comma."""
    if not given:
        return None
    try:
        return tuple(cell for row in csv.reader(given, skipinitialspace=True) for cell in row)
    except csv.Error:
        raise JobError(f"{flag} must be one line of values with commas between them.") from None


def _print_terms(rows: list[Row], level: str, kind: str) -> None:
    """Print the terms of the predicted class, or of each predicted label."""
    for own in _groups(rows, "graph", "id"):
        within = f"graph {_cell(own[0]['graph'])}, " if "graph" in own[0] else ""
        sums = [
            (sum(row["contribution"] for row in terms), _class(terms[0]["class"]), terms)
            for terms in _groups(own, "class")
        ]
        sums.sort(key=lambda entry: -entry[0])
        shown = max(1, sum(total > 0 for total, *_ in sums)) if kind == "multilabel" else 1
        for total, label, terms in sums[:shown]:
            outcome = f"= {_cell(total)}" if kind == "regression" else f"has logit {_cell(total)}"
            if kind in ("binary", "multiclass") and sums[1:]:
                outcome += f", ahead of {sums[1][1]} with {_cell(sums[1][0])}"
            print(f"{within}{level} {_cell(own[0]['id'])}: {label} {outcome}")
            kept = terms[:1] + [row for row in terms[1:] if row["contribution"]]
            _print_rows([_term(row) for row in kept], "  ")


def _print_pair_terms(rows: list[Row]) -> None:
    for terms in _groups(rows, "source", "target"):
        u, v = (_cell(terms[0][end]) for end in ("source", "target"))
        print(f"{u} and {v} score {_cell(sum(row['contribution'] for row in terms))}")
        _print_rows([_pair_term(row) for row in terms], "  ")


def _pair_term(row: Row) -> Row:
    ends = ("source", "target")
    around = {f"around the {e}": row[f"{e}_text"] or row[f"{e}_filtered"] for e in ends}
    named = {"feature": row["feature"], "value": row["value"]}
    return named | around | {"contribution": row["contribution"]}


def _term(row: Row) -> Row:
    from distgnn.explain.features import title

    return {
        "feature": title(row["feature"], row["hop"]),
        "own value": row["text"] or row["value"],
        "filtered value": row["filtered_text"] or row["filtered"],
        "contribution": row["contribution"],
    }


def _groups(rows: Iterable[Row], *keys: str) -> Iterator[list[Row]]:
    return (list(group) for _, group in groupby(rows, lambda row: list(map(row.get, keys))))


def _class(label: Any) -> str:
    return _cell(label) if isinstance(label, str) else f"class {label}"


def _print_rows(rows: list[Row], indent: str = "") -> None:
    if not rows:
        print("The table has no rows.")
        return
    filled = [key for key in rows[0] if any(row[key] is not None for row in rows)] or [*rows[0]]
    lines = [filled, *([_cell(row[key]) for key in filled] for row in rows)]
    print_table([[indent + line[0], *line[1:]] for line in lines])


def _cell(value: Any) -> str:
    if isinstance(value, float):
        return f"{value:,.0f}" if abs(value) >= 1000 else f"{value:.4g}"
    text = "" if value is None else str(value)
    return text if text.isprintable() else repr(text)  # a name must not drive the terminal
