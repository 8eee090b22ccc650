"""Layers and models: the mathematics alone."""
