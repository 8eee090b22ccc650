"""A small graph as an SVG drawing, with its nodes shaded."""

from collections.abc import Sequence

import numpy as np
from markupsafe import Markup

from distgnn.kernels.adjacency import Array
from distgnn.report.page import tag

_BOND, _MARGIN, _SMALLEST_SIDE = 36, 18, 190
_SWEEPS, _LEAF_LENGTH = 200, 0.8


def drawing(names: Sequence[str], shares: Array, edges: Array) -> Markup:
    """Draw a graph, with nodes in warm colours for positive shares and cool ones for negative."""
    positions = (layout(len(shares), edges) * _BOND).round(1)
    low, high = positions.min(0), positions.max(0)
    size = np.maximum(high - low + 2 * _MARGIN, _SMALLEST_SIDE)
    box = " ".join(f"{value:.0f}" for value in (*(low + high - size) / 2, *size))
    bonds = "".join("M{} {}L{} {}".format(*ends.ravel()) for ends in positions[edges])
    atoms, largest = [], np.abs(shares).max() or 1
    for name, share, (x, y) in zip(names, shares, positions, strict=True):
        atom = tag(
            "g.for" if share > 0 else "g.against",
            tag("title", f"{name} {share:+.3g}"),
            tag("circle", r=11),
            tag("text", name[:3]),
            transform=f"translate({x} {y})",
            style=f"--share:{abs(share) / largest:.2f}",
        )
        atoms.append(atom)
    return tag("svg.molecule", tag("path", d=bonds), *atoms, viewBox=box, role="img")


def layout(nodes: int, edges: Array) -> Array:
    """Node positions [nodes, 2], with edges about 1 long and the longer side horizontal.

    As a chemist draws: the skeleton first, and then its leaves wherever they have most room.
    """
    joined = np.zeros((nodes, nodes), bool)
    joined[edges[:, 0], edges[:, 1]] = joined[edges[:, 1], edges[:, 0]] = True
    degrees = joined.sum(1)
    is_leaf = (degrees == 1) & (joined @ degrees > 1)
    positions = np.zeros(nodes, complex)
    positions[~is_leaf] = _skeleton(joined[~is_leaf][:, ~is_leaf]) @ [1, 1j]
    for node in np.flatnonzero(joined @ is_leaf):
        leaves = np.flatnonzero(joined[node] & is_leaf)
        taken = np.angle(positions[joined[node] & ~is_leaf] - positions[node])
        positions[leaves] = positions[node] + _LEAF_LENGTH * np.exp(
            1j * _free_angles(taken, len(leaves))
        )
    return np.column_stack([positions.real, positions.imag])


def _skeleton(joined: Array) -> Array:
    """Lay out a graph by stress majorisation, starting from classical scaling."""
    nodes = len(joined)
    hops = np.where(joined, 1, np.inf)
    np.fill_diagonal(hops, 0)
    for via in range(nodes):
        hops = np.minimum(hops, hops[:, via, None] + hops[via])
    hops[np.isinf(hops)] = hops[np.isfinite(hops)].max() / 2 + 3
    # The distances along a chain whose bonds meet at 120°.
    wanted = np.sqrt(0.75 * hops**2 + 0.25 * (hops % 2 == 1))
    centring = np.eye(nodes) - 1 / nodes
    values, vectors = np.linalg.eigh(-0.5 * centring @ wanted**2 @ centring)
    # Noise separates symmetric nodes, such as a ring's two sides, which would start in one place.
    positions = np.random.default_rng(0).normal(0, 0.05, (nodes, 2))
    positions[:, : min(2, nodes)] += (vectors * np.sqrt(values.clip(0)))[:, :-3:-1]
    weights = np.divide(1, wanted**3, out=np.zeros_like(wanted), where=wanted > 0)
    # The constant keeps the centre at 0, which the weights leave free.
    inverse = np.linalg.inv(np.diag(weights.sum(1)) - weights + 1)
    for _ in range(_SWEEPS):
        pull = weights * wanted / np.linalg.norm(positions[:, None] - positions, axis=2).clip(1e-9)
        positions = inverse @ (pull.sum(1)[:, None] * positions - pull @ positions)
    return positions @ np.linalg.eigh(positions.T @ positions)[1][:, ::-1]


def _free_angles(taken: Array, count: int) -> Array:
    """Directions that keep as far as they can from each other, and from those that are taken."""
    if not len(taken):
        return np.arange(count) * 2 * np.pi / max(3, count)
    starts = np.sort(taken)
    gaps, parts = np.diff(starts, append=starts[0] + 2 * np.pi), np.ones(len(starts), int)
    for _ in range(count):
        parts[(gaps / (parts + 1)).argmax()] += 1
    spread = zip(starts, gaps, parts, strict=True)
    return np.concatenate([start + gap * np.arange(1, n) / n for start, gap, n in spread])
