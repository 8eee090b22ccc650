"""Grids of cases that are too large for `make test`."""

import itertools

import pytest


def thinned(*axes, every):
    """Each combination, of which the diagonals `every` apart run always, and the rest when slow."""
    for cell in itertools.product(*map(enumerate, axes)):
        places, values = zip(*cell, strict=True)
        yield pytest.param(*values, marks=[pytest.mark.slow] if sum(places) % every else [])
