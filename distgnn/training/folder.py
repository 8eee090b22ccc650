"""Moved to distgnn.runs.folder."""

from importlib import import_module
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from distgnn.runs.folder import RunFolder as RunFolder
else:
    RunFolder = import_module("distgnn.runs.folder").RunFolder
