"""The time from a command to a good validation score, beside scripts in DGL."""
