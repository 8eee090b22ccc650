"""The sizes past which input is refused, before anything is allocated for it."""

import os

from distgnn.errors import DataError

MOST_NODES = 2**31 - 1
MOST_FEATURES = 100_000
MOST_CATEGORIES = 10_000
"""In one column of features, or in the label."""


def check_nodes(where: object, nodes: int) -> None:
    if not 0 < nodes <= MOST_NODES:
        raise DataError(
            f"{where} has {nodes:,} nodes, but a graph must have from 1 to {MOST_NODES:,}."
        )


def check_matrix(where: object, nodes: int, width: int, fix: str) -> None:
    """A float32 matrix [nodes, width] must be within the limit, and fit this machine."""
    if width > MOST_FEATURES:
        raise DataError(f"{where} makes {width:,} columns; the limit is {MOST_FEATURES:,}. {fix}")
    memory = os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES")
    if 4 * nodes * width > memory:
        raise DataError(
            f"{where} makes {width:,} columns for {nodes:,} nodes, or {4e-9 * nodes * width:,.0f} "
            f"GB, and this machine has {memory / 1e9:,.0f} GB of memory. {fix}"
        )
