"""Finding each source's best targets, for `predict --top` and for recall@K."""
