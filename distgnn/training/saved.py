"""Moved to distgnn.runs.saved."""

from importlib import import_module
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from distgnn.runs.saved import open_run as open_run
else:
    open_run = import_module("distgnn.runs.saved").open_run
