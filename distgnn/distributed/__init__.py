"""Collectives between workers, and the halo exchange that is built on them."""
