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
RunArgument = Annotated[str, typer.Argument(metavar="RUN_DIR", help="A finished run's folder.")]
TrustCode = Annotated[
    bool, typer.Option("--trust-code", help="Let the run import the module of its own model.")
]
Overwrite = Annotated[
    bool, typer.Option("--overwrite", help="Replace a file that distgnn did not write.")
]
