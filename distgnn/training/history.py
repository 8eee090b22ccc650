"""Moved to distgnn.runs.history."""

from importlib import import_module
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from distgnn.runs.history import History as History
else:
    History = import_module("distgnn.runs.history").History
