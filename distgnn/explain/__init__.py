"""A model's explanations, as tables."""
