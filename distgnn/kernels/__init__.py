"""Each hot operation, fused, beside the plain torch form that defines it."""
