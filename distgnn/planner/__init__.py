"""What a job will cost each worker, worked out before any training."""
