"""What is learned from a graph: its steps, loss, metric and predictions."""
