"""A small graph as an SVG drawing, with its nodes shaded."""

from collections.abc import Sequence

import numpy as np

from distgnn.kernels.adjacency import Array
from distgnn.report.markup import Html, tag

_BOND, _MARGIN, _SMALLEST_SIDE = 36, 18, 190
_SWEEPS, _LEAF_LENGTH = 200, 0.8


def drawing(names: Sequence[str], shares: Array, edges: Array) -> Html:
    """Warm for a positive share and cool for a negative one, and deepest for the largest."""
    places = (layout(len(shares), edges) * _BOND).round(1)
    low, high = places.min(0), places.max(0)
    size = np.maximum(high - low + 2 * _MARGIN, _SMALLEST_SIDE)
    box = " ".join(f"{value:.0f}" for value in (*(low + high - size) / 2, *size))
    bonds = "".join("M{} {}L{} {}".format(*ends.ravel()) for ends in places[edges])
    atoms, largest = [], np.abs(shares).max() or 1
    for name, share, (x, y) in zip(names, shares, places, strict=True):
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
    """Places [nodes, 2], with edges about 1 long and the long side level.

    As a chemist draws: the skeleton first, and then its leaves wherever they have most room.
    """
    joined = np.zeros((nodes, nodes), bool)
    joined[edges[:, 0], edges[:, 1]] = joined[edges[:, 1], edges[:, 0]] = True
    degrees = joined.sum(1)
    is_leaf = (degrees == 1) & (joined @ degrees > 1)
    places = np.zeros(nodes, complex)
    places[~is_leaf] = _skeleton(joined[~is_leaf][:, ~is_leaf]) @ [1, 1j]
    for node in np.flatnonzero(joined @ is_leaf):
        leaves = np.flatnonzero(joined[node] & is_leaf)
        taken = np.angle(places[joined[node] & ~is_leaf] - places[node])
        places[leaves] = places[node] + _LEAF_LENGTH * np.exp(1j * _free_angles(taken, len(leaves)))
    return np.column_stack([places.real, places.imag])


def _skeleton(joined: Array) -> Array:
    """By stress majorisation, from a start by classical scaling."""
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
    # The noise parts twins, such as the two sides of a ring, which would start in one place.
    places = np.random.default_rng(0).normal(0, 0.05, (nodes, 2))
    places[:, : min(2, nodes)] += (vectors * np.sqrt(values.clip(0)))[:, :-3:-1]
    weights = np.divide(1, wanted**3, out=np.zeros_like(wanted), where=wanted > 0)
    # The constant keeps the centre at 0, which the weights leave free.
    inverse = np.linalg.inv(np.diag(weights.sum(1)) - weights + 1)
    for _ in range(_SWEEPS):
        pull = weights * wanted / np.linalg.norm(places[:, None] - places, axis=2).clip(1e-9)
        places = inverse @ (pull.sum(1)[:, None] * places - pull @ places)
    return places @ np.linalg.eigh(places.T @ places)[1][:, ::-1]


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
