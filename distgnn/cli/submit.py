"""`submit`, and the commands that follow or stop a submitted job."""

import shlex
import sys
from typing import Annotated

import typer

from distgnn.cli.arguments import JobArgument, Overrides, job_and_overrides
from distgnn.errors import ClusterError
from distgnn.launch.imports import first_imports
from distgnn.launch.ray.jobs import Jobs, Status
from distgnn.progress import Progress

Address = Annotated[
    str,
    typer.Option(
        "--address",
        envvar="RAY_API_SERVER_ADDRESS",
        metavar="URL",
        help="Ray's dashboard, such as http://127.0.0.1:8265.",
    ),
]
JobId = Annotated[str, typer.Argument(metavar="ID", help="As submit printed it.")]


class _NotesOnStderr(Progress):
    """Keeps standard output for the job's id or its log."""

    def note(self, message: str) -> None:
        print(message, file=sys.stderr)


def submit(
    job: JobArgument,
    address: Address,
    overrides: Overrides = None,
    no_wait: Annotated[bool, typer.Option("--no-wait", help="Print the id, and return.")] = False,
) -> None:
    """Train a job on a Ray cluster. It goes on there if this command ends."""
    given = job_and_overrides(job, overrides)
    with first_imports():
        from distgnn import api

    name = api.submit(*given, address, _NotesOnStderr())
    if no_wait:
        print(name)
    else:
        print(f"Submitted as {name}", flush=True)
        logs(name, address, follow=True)


def status(name: JobId, address: Address) -> None:
    """Print a submitted job's state. Exits with 0 unless it has failed or was stopped."""
    found = Jobs(address).status(name)
    print(found.state)
    _exit_with(found)


def logs(
    name: JobId,
    address: Address,
    follow: Annotated[
        bool, typer.Option("--follow", help="Until the job ends, and exit with its status.")
    ] = False,
) -> None:
    """Print a submitted job's log."""
    jobs = Jobs(address)
    if not follow:
        print(jobs.log(name), end="")
        return
    try:
        for text in jobs.follow(name):
            print(text, end="", flush=True)
            if getattr(sys.stdout, "failure", None):  # nobody reads on, as after `| head`
                raise typer.Exit(1)
    except KeyboardInterrupt:
        where = shlex.join([name, "--address", address])
        print(f"\nThe job goes on. To stop it: distgnn stop {where}", file=sys.stderr)
        raise
    _exit_with(jobs.status(name))


def stop(name: JobId, address: Address) -> None:
    """Stop a submitted job once it has saved a checkpoint. Submitting it again resumes it."""
    print(Jobs(address).stop(name).state)


def _exit_with(found: Status) -> None:
    if found.problem:
        raise ClusterError(f"Ray could not run the job: {found.problem} Submit it again to resume.")
    raise typer.Exit(found.exit_code or 0)
