"""Link prediction: encoders with a decoder of pairs, and untrained baselines."""
