"""Shipping code to a cluster: only source files, never the data or secrets beside them."""

import shutil
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import distgnn

_ASSETS = "report/assets"


def runtime_environment(scratch: Path, own: Iterable[str], job: str = "") -> dict[str, Any]:
    """A Ray `runtime_env` with distgnn, the user's `own` files and packages, and a job's text."""
    # The package apart from the rest, so that hosts keep it, and its compiled kernels.
    package, work = scratch / "package", scratch / "work"
    _copy_sources(Path(distgnn.__file__).parent, package)
    shutil.copytree(Path(distgnn.__file__).parent / _ASSETS, package / "distgnn" / _ASSETS)
    work.mkdir()
    for module in own:
        _copy_sources(Path(module), work)
    if job:
        (work / "job.yaml").write_text(job, encoding="utf-8")
    environment: dict[str, Any] = {"py_modules": [str(package / "distgnn")]}
    return environment | ({"working_dir": str(work)} if any(work.iterdir()) else {})


def _copy_sources(module: Path, folder: Path) -> None:
    for source in module.rglob("*.py") if module.is_dir() else [module]:
        target = folder / source.relative_to(module.parent)
        target.parent.mkdir(parents=True, exist_ok=True)
        shutil.copyfile(source, target)
