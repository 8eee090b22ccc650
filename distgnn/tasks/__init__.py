"""What is learned from a graph. Each task resolves, builds, scores and predicts for itself."""
