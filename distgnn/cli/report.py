import re
from typing import Annotated

import typer

from distgnn.cli.arguments import Overwrite
from distgnn.cli.display import terminal_progress
from distgnn.errors import JobError
from distgnn.launch.imports import first_imports

_SETTING = re.compile(r"(\w+\.\w+|cache_dir)=")


def report(
    arguments: Annotated[
        list[str],
        typer.Argument(
            metavar="RUN_DIR... [KEY=VALUE]...",
            help="Run folders, finished or not. If a run's data has moved, add data.path=...",
        ),
    ],
    out: Annotated[
        str | None,
        typer.Option(
            metavar="FILE",
            help="The page to write.",
            show_default="RUN_DIR/report.html, or comparison.html for several",
        ),
    ] = None,
    overwrite: Overwrite = False,
) -> None:
    """Draw a run's report again, or compare several runs on one page."""
    with first_imports():
        from distgnn import api
        from distgnn.config.files import parse_overrides
        from distgnn.runs.saved import open_run

    run_dirs = [argument for argument in arguments if not _SETTING.match(argument)]
    if not run_dirs:
        raise JobError(f"Name a run folder. If {arguments[0]} is one, write ./{arguments[0]}")
    overrides = parse_overrides(filter(_SETTING.match, arguments))
    if overrides and run_dirs[1:]:
        raise JobError("A comparison reads no data, so it takes no KEY=VALUE. Leave them out.")
    if overrides:  # later, a mistake in them would only cost the page its explanations
        open_run(run_dirs[0]).job_with(overrides)
    with terminal_progress() as progress:
        address = api.report(run_dirs, out, overrides, progress, overwrite)
    print(f"The report is {address}")
