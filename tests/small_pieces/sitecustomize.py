"""Makes a small graph count as large, in every process that has this folder on its path."""

from distgnn import pieces

pieces.BLOCK_BYTES, pieces.MOST_HELD_BYTES = 1 << 15, 1 << 16
