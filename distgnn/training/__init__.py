"""The trainer, with its state, optimiser and checkpoints."""
