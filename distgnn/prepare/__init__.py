"""The cache stages: graph, partition and hops."""
