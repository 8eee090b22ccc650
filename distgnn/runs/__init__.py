"""The run folder: writing it, and opening a saved run."""
