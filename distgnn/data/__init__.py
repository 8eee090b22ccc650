"""Reads any supported format into one `Dataset`; known sets and their downloads; splits."""
