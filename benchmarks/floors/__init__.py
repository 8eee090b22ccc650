"""What an operation must cost at least, measured beside it."""
