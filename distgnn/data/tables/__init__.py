"""Readers of users' own tables."""
