"""Moved."""

from distgnn.graph.cached import read_partition

__all__ = ["read_partition"]
