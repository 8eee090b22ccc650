"""What a warm start takes over from the data of an earlier run."""
