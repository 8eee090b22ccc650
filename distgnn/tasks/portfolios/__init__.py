"""The recipes that `model.name: auto` chooses from, for each task."""
