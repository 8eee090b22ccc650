"""Arguments that several commands share."""

from typing import Annotated

import typer

JobArgument = Annotated[
    str, typer.Argument(metavar="JOB", help="A YAML job file, or a shipped job such as cora-gcn.")
]
Overrides = Annotated[
    list[str] | None,
    typer.Argument(metavar="[KEY=VALUE]...", help="Settings to change, such as cluster.workers=2."),
]
