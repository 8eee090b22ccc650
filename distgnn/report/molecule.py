"""A small graph as an SVG drawing, with its nodes shaded."""

from collections.abc import Sequence

import numpy as np

from distgnn.kernels.adjacency import Array
from distgnn.report.markup import Html, tag

_BOND, _MARGIN, _SMALLEST_SIDE = 30, 20, 170
_SWEEPS = 80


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
    """Places [nodes, 2] with edges about 1 long and the long side level, by stress majorisation."""
    hops = np.full((nodes, nodes), np.inf)
    hops[edges[:, 0], edges[:, 1]] = hops[edges[:, 1], edges[:, 0]] = 1
    np.fill_diagonal(hops, 0)
    for via in range(nodes):
        hops = np.minimum(hops, hops[:, via, None] + hops[via])
    hops[np.isinf(hops)] = hops[np.isfinite(hops)].max() / 2 + 2
    # The distances along a chain whose bonds meet at 120°.
    wanted = np.sqrt(0.75 * hops**2 + 0.25 * (hops % 2 == 1))
    centring = np.eye(nodes) - 1 / nodes
    values, vectors = np.linalg.eigh(-0.5 * centring @ wanted**2 @ centring)
    # The noise parts twins, such as a nitro group's oxygens, which would start in one place.
    places = np.random.default_rng(0).normal(0, 0.05, (nodes, 2))
    places[:, : min(2, nodes)] += (vectors * np.sqrt(values.clip(0)))[:, :-3:-1]
    for power in (2, 4):  # first the outline, then even bonds and angles
        places = _relaxed(places, wanted, power)
    return places @ np.linalg.eigh(places.T @ places)[1][:, ::-1]


def _relaxed(places: Array, wanted: Array, power: int) -> Array:
    weights = np.divide(1, wanted**power, out=np.zeros_like(wanted), where=wanted > 0)
    # The constant keeps the centre at 0, which the weights leave free.
    inverse = np.linalg.inv(np.diag(weights.sum(1)) - weights + 1)
    for _ in range(_SWEEPS):
        distances = np.linalg.norm(places[:, None] - places, axis=2)
        pull = weights * wanted / distances.clip(1e-9)
        places = inverse @ (pull.sum(1)[:, None] * places - pull @ places)
    return places
