"""HTML from run folders, and scalars for TensorBoard."""
