"""Reads any supported format into one `Dataset`; known sets; splits."""
