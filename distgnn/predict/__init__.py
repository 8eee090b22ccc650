"""A saved model's answers, as tables."""
