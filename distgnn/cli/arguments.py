"""Arguments that several commands share."""

import os
import re
from typing import Annotated, Any

import typer

from distgnn.config.files import JobSource, parse_overrides, settings_of
from distgnn.config.key_names import KEY_NAMES
from distgnn.config.keys import refuse_unknown_keys
from distgnn.errors import JobError

_POWERS = {"k": 1, "m": 2, "g": 3, "t": 4}

JobArgument = Annotated[
    str,
    typer.Argument(
        metavar="JOB",
        help="A YAML job file, a shipped job such as cora-gcn, or just the first KEY=VALUE.",
    ),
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


def job_and_overrides(job: str, overrides: list[str] | None) -> tuple[JobSource, dict[str, Any]]:
    """Read a command's arguments. They may all be settings, with no job before them.

    Call it before importing torch, so that a mistyped key is refused at once.
    """
    key, equals, _ = job.partition("=")
    source: JobSource = job
    if equals and "/" not in key and not os.path.isfile(job):  # noqa: PTH113 - it may be too long
        source, overrides = {}, [job, *(overrides or [])]
    given = parse_overrides(overrides or [])
    refuse_unknown_keys(settings_of(source, given), KEY_NAMES)
    return source, given


def byte_count(option: str, text: str) -> int:
    found = re.fullmatch(r"(\d{1,15}(?:\.\d+)?) ?([kmgt])(i?)b?", text.strip().lower())
    size = found and int(float(found[1]) * (1024 if found[3] else 1000) ** _POWERS[found[2]])
    if not size:
        raise JobError(f"{option} is {text!r}, but must be a size such as 16GB, 1.5GiB or 800MB.")
    return size
