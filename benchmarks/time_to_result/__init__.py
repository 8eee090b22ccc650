"""The time from a command to a good validation score, beside scripts in DGL."""

import compileall
from pathlib import Path

import distgnn


def compile_sources() -> None:
    """Write distgnn's bytecode, as pip does for every package that it installs."""
    compileall.compile_dir(Path(distgnn.__file__).parent, quiet=1)
