"""Getting workers to run."""
