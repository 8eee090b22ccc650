import typer

from distgnn.cli.arguments import Overrides
from distgnn.cli.display import PlainProgress


def doctor(overrides: Overrides = None) -> None:
    """Check versions, DGL, GPUs and their kernels, memory, disk, and an exchange of data."""
    from distgnn.config.files import parse_overrides
    from distgnn.doctor import examine

    failed = False
    for finding in examine(parse_overrides(overrides or []), PlainProgress()):
        print(f"{finding.subject:<15}{finding.verdict:<9}{finding.detail}", flush=True)
        failed = failed or finding.verdict == "failed"
    raise typer.Exit(int(failed))
