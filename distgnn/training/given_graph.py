"""Moved to distgnn.api.given_graph."""

from importlib import import_module
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from distgnn.api.given_graph import as_data as as_data
else:
    as_data = import_module("distgnn.api.given_graph").as_data
