"""Readers of the published formats, and of graphs from other libraries."""
