from pathlib import Path
from typing import Annotated

import typer

from distgnn.cli.arguments import Overwrite, RunArgument, TrustCode
from distgnn.cli.display import terminal_progress
from distgnn.config.files import parse_overrides
from distgnn.errors import JobError
from distgnn.launch.imports import first_imports
from distgnn.progress import Progress


def predict(
    run_dir: RunArgument,
    out: Annotated[str, typer.Option(metavar="FILE", help="The .parquet or .csv file to write.")],
    overrides: Annotated[
        list[str] | None,
        typer.Argument(
            metavar="[KEY=VALUE]...",
            help="A new graph (data.edges=... data.nodes=...), or workers (cluster.workers=2).",
        ),
    ] = None,
    ids: Annotated[
        str | None,
        typer.Option(metavar="A,B|@FILE", help="Only these nodes, or a file's, one a line."),
    ] = None,
    probabilities: Annotated[
        bool, typer.Option("--probabilities", help="Add each class's probability.")
    ] = False,
    threshold: Annotated[
        float | None,
        typer.Option(metavar="P", help="Predict the positive class from this score on."),
    ] = None,
    vectors: Annotated[bool, typer.Option("--vectors", help="Add the hidden vectors.")] = False,
    pairs: Annotated[
        str | None, typer.Option(metavar="FILE", help="Links: score this table's pairs of ids.")
    ] = None,
    top: Annotated[
        int | None, typer.Option(metavar="K", help="Links: list each source's K best new links.")
    ] = None,
    near: Annotated[
        bool, typer.Option("--near", help="With --top: try only nodes that share a neighbour.")
    ] = False,
    exact: Annotated[
        bool, typer.Option("--exact", help="With --top: score all pairs, not a shortlist.")
    ] = False,
    sources: Annotated[
        str | None,
        typer.Option(
            metavar="A,B|@FILE", help="With --top: only these ids, or a file's, one a line."
        ),
    ] = None,
    all_edges: Annotated[
        bool, typer.Option("--all-edges", help="Links: also use the edges that training held out.")
    ] = False,
    trust_code: TrustCode = False,
    overwrite: Overwrite = False,
) -> None:
    """Write a finished run's predictions, for its training graph or a new one."""
    with first_imports():
        from distgnn import api
        from distgnn.launch import ranks
        from distgnn.tasks.base import PredictRequest

    if ranks.is_secondary_rank():  # only rank 0 opens the run and prints
        api.predict(run_dir, out, PredictRequest(), {}, trust_code, Progress())
        return
    named = read_ids("--sources", sources), read_ids("--ids", ids)
    request = PredictRequest(
        probabilities, vectors, pairs, top, near, all_edges, threshold, exact, *named
    )
    settings = parse_overrides(overrides or [])
    with terminal_progress() as progress:
        rows = api.predict(run_dir, out, request, settings, trust_code, progress, overwrite)
    print(f"Wrote {rows:,} rows to {out}")


def read_ids(option: str, given: str | None) -> tuple[str, ...] | None:
    if given is None:
        return None
    ids = given.split(",")
    if given.startswith("@"):
        try:
            ids = Path(given[1:]).expanduser().read_text("utf-8-sig").splitlines()
        except (OSError, UnicodeError) as error:
            raise JobError(f"{option}: cannot read {given[1:]} as UTF-8 text ({error}).") from error
    return tuple(filter(None, map(str.strip, ids)))
