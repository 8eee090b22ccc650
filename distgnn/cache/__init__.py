"""Keyed, atomic, memory-mapped storage."""
