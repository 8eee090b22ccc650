from typing import Annotated

import typer

from distgnn.cli.arguments import JobArgument, Overrides, Overwrite, job_and_overrides
from distgnn.cli.display import terminal_progress
from distgnn.cli.predict import read_ids
from distgnn.launch.imports import first_imports


def features(
    job: JobArgument,
    out: Annotated[str, typer.Option(metavar="FILE", help="The .parquet or .csv file to write.")],
    overrides: Overrides = None,
    hops: Annotated[
        str | None,
        typer.Option(metavar="0,2|0-3", help="Which hops.", show_default="the model's, or 0-2"),
    ] = None,
    operator: Annotated[
        str | None,
        typer.Option(
            metavar="S", help="symmetric, mean or sum.", show_default="the model's, or symmetric"
        ),
    ] = None,
    rows: Annotated[
        str | None,
        typer.Option(metavar="PARTS", help="Only these of train,valid,test, or: labelled."),
    ] = None,
    ids: Annotated[
        str | None,
        typer.Option(metavar="A,B|@FILE", help="Only these ids, or a file's, one a line."),
    ] = None,
    labels: Annotated[
        bool, typer.Option("--labels", help="Add each node's split and label.")
    ] = False,
    all_edges: Annotated[
        bool, typer.Option("--all-edges", help="Links: also use the edges that training holds out.")
    ] = False,
    overwrite: Overwrite = False,
) -> None:
    """Write a job's filtered features, under your ids, for other tools to learn from."""
    source, settings = job_and_overrides(job, overrides)
    with first_imports():
        from distgnn.api.export import FeaturesRequest, write_features

    request = FeaturesRequest.of(hops, operator, rows, read_ids("--ids", ids), labels, all_edges)
    with terminal_progress() as progress:
        count = write_features(source, out, request, settings, progress, overwrite)
    print(f"Wrote {count:,} rows to {out}")
