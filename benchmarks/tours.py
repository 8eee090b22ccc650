"""How far the generated TSP set's tours are from the shortest: `python -m benchmarks.tours`."""

import argparse
from typing import Any

import numpy as np
import scipy.sparse
from numpy.typing import NDArray
from scipy.optimize import Bounds, LinearConstraint, milp
from scipy.sparse.csgraph import connected_components

from distgnn.data.synthetic.generated import GRID, solve


def shortest_tour(far: NDArray[Any]) -> NDArray[Any]:
    """Its edges, by an integer programme that forbids each loop once a solution has shown it."""
    cities = len(far)
    u, v = np.triu_indices(cities, 1)
    ends = (np.append(u, v), np.tile(np.arange(len(u)), 2))
    rules = [LinearConstraint(scipy.sparse.csr_array((np.ones(2 * len(u)), ends)), 2, 2)]
    while True:
        found = milp(
            far[u, v] / GRID,
            constraints=rules,
            integrality=1,
            bounds=Bounds(0, 1),
            options={"mip_rel_gap": 0},
        )
        chosen = found.x > 0.5
        edges = scipy.sparse.coo_array((np.ones(cities), (u[chosen], v[chosen])), far.shape)
        loops, loop = connected_components(edges, directed=False)
        if loops == 1:
            return np.column_stack([u[chosen], v[chosen]])
        inside = (loop[u] == np.arange(loops)[:, None]) & (loop[u] == loop[v])
        rules.append(LinearConstraint(scipy.sparse.csr_array(inside), ub=np.bincount(loop) - 1))


def compare(cities: int, seed: int) -> tuple[float, float]:
    """The tour's excess length, and the share of its edges that the shortest has too."""
    random = np.random.RandomState(seed)
    far, _, tour = solve(random.randint(0, GRID, (cities, 2)), random)
    ours = np.sort(np.column_stack([tour, np.roll(tour, 1)]))
    best = shortest_tour(far)
    excess = far[tuple(ours.T)].sum(dtype=np.int64) / far[tuple(best.T)].sum(dtype=np.int64) - 1
    return excess, np.isin(ours @ [cities, 1], best @ [cities, 1]).mean()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--cities", type=int, nargs="+", default=[50, 100])
    parser.add_argument("--cases", type=int, default=10)
    arguments = parser.parse_args()
    for cities in arguments.cities:
        excess, shared = np.transpose([compare(cities, seed) for seed in range(arguments.cases)])
        print(
            f"{cities} cities: {(excess <= 0).sum()} of {len(excess)} shortest; "
            f"{excess.mean():.2%} longer on average, {excess.max():.2%} at most; "
            f"{shared.mean():.1%} of edges shared",
            flush=True,
        )


if __name__ == "__main__":
    main()
