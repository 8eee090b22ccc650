"""Moved to distgnn.runs.restore."""

from importlib import import_module
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from distgnn.runs.restore import ModelInputs as ModelInputs
else:
    ModelInputs = import_module("distgnn.runs.restore").ModelInputs
