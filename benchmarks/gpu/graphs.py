"""Generated graphs with the sizes of real ones: heavy-tailed degrees, communities, shuffled ids."""

from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import pandas as pd
from numpy.random import Generator
from numpy.typing import NDArray
from scipy.optimize import brentq

VERSION = 1
"""Part of each file's name. Raise it whenever the graphs change."""

# Expected degrees fall with this power of their rank.
_DECAY = 0.7
# The shares of edges drawn within 1,000 nodes, within 16,000, and anywhere.
_COMMUNITIES = {1000: 0.6, 16_000: 0.3, 1 << 31: 0.1}
_HUB_STRIDE = 4

Integers = NDArray[np.int64]


@dataclass(frozen=True)
class Shape:
    name: str
    nodes: int
    edges: int
    """Undirected, without repeats."""
    largest_degree: int
    features: int
    classes: int
    train_share: float

    def scaled(self, scale: float) -> "Shape":
        """A smaller graph of the same mean degree."""
        if scale == 1:
            return self
        degree = 2 * self.edges / self.nodes
        nodes = max(round(self.nodes * scale), round(8 * degree), 8 * self.classes)
        largest = min(self.largest_degree, nodes // 2)
        return replace(self, nodes=nodes, edges=round(nodes * degree / 2), largest_degree=largest)


@dataclass(frozen=True)
class GraphFile:
    path: Path

    def places(self) -> Integers:
        """Each node's number before the shuffle. Near numbers share a community."""
        with np.load(self.path) as archive:
            return np.asarray(archive["places"])


def graph_file(shape: Shape, folder: Path) -> GraphFile:
    """The graph as an .npz file that distgnn reads. It is generated only once."""
    path = folder / f"{shape.name}-{shape.nodes}-v{VERSION}.npz"
    if not path.exists():
        folder.mkdir(parents=True, exist_ok=True)
        draft = path.with_suffix(".partial.npz")
        np.savez(draft, allow_pickle=False, **_arrays(shape))
        draft.replace(path)
    return GraphFile(path)


def _arrays(shape: Shape) -> dict[str, NDArray[np.generic]]:
    random = np.random.default_rng(0)
    ids = random.permutation(shape.nodes).astype(np.int32)
    places = ids.argsort()
    labels = places * shape.classes // shape.nodes
    features = random.standard_normal((shape.nodes, shape.features), np.float32)
    features[np.arange(shape.nodes), labels % shape.features] += 1
    turn = random.permutation(shape.nodes) / shape.nodes
    valid_end = (1 + shape.train_share) / 2
    return {
        "edges": np.column_stack([ids[end] for end in _edges(shape, random)]),
        "node_features": features,
        "node_labels": labels,
        "train_masks": turn < shape.train_share,
        "val_masks": (shape.train_share <= turn) & (turn < valid_end),
        "test_masks": valid_end <= turn,
        "places": places,
    }


def _edges(shape: Shape, random: Generator) -> tuple[Integers, Integers]:
    """Exactly `shape.edges` edges. Hubs get exact degrees, which random draws would merge away."""
    degrees = random.permutation(_degrees(shape))
    is_hub = degrees >= max(shape.largest_degree // 4, np.quantile(degrees, 0.99))
    hubs, others = np.flatnonzero(is_hub), np.flatnonzero(~is_hub)
    spokes = [others[_spokes(hub, degrees[hub], len(others), random)] for hub in hubs.tolist()]
    wanted = shape.edges - int(degrees[hubs].sum())
    sources, targets = _community_edges(np.where(is_hub, 0, degrees), wanted, random)
    return np.append(sources, hubs.repeat(degrees[hubs])), np.concatenate([targets, *spokes])


def _degrees(shape: Shape) -> Integers:
    """A power law from the largest degree down, whose sum is that of the real degrees."""

    def law(offset: float) -> NDArray[np.float64]:
        return shape.largest_degree * (1 + np.arange(shape.nodes) / offset) ** -_DECAY

    offset = brentq(lambda offset: law(offset).sum() - 2 * shape.edges, 1e-3, 1e7, rtol=1e-3)
    return law(offset).round().astype(np.int64)


def _spokes(hub: int, degree: int, nodes: int, random: Generator) -> Integers:
    """Distinct nodes around the hub."""
    window = min(_HUB_STRIDE * degree, nodes)
    return (hub - window // 2 + random.choice(window, degree, replace=False)) % nodes


def _community_edges(
    degrees: Integers, wanted: int, random: Generator
) -> tuple[Integers, Integers]:
    """Both ends are drawn by degree, within a community, until enough edges are distinct."""
    nodes = np.arange(len(degrees), dtype=np.int32)
    stubs, starts = nodes.repeat(degrees), np.append(0, degrees.cumsum())
    keys = np.empty(0, np.int64)
    while len(keys) < wanted:
        drawn, rate = [keys], (3 if len(keys) else 1.3) * (wanted - len(keys) + 8) / len(stubs)
        for size, share in _COMMUNITIES.items():
            first = np.arange(len(nodes)) // size * size
            low, high = starts[first], starts[np.minimum(first + size, len(nodes))]
            counts = random.poisson(degrees * share * rate)
            sources = nodes.repeat(counts)
            targets = stubs[random.integers(low.repeat(counts), high.repeat(counts))]
            pairs = np.minimum(sources, targets).astype(np.int64) << 32
            drawn.append((pairs | np.maximum(sources, targets))[sources != targets])
        keys = np.concatenate(drawn)
        keys.sort()  # np.unique hashes, which is far slower at this size
        keys = keys[np.append(True, keys[1:] != keys[:-1])]
    keys = np.delete(keys, np.linspace(0, len(keys) - 1, len(keys) - wanted, dtype=np.int64))
    return keys >> 32, keys & 0xFFFFFFFF


def write_collection(folder: Path, graphs: int = 300) -> None:
    """Tables of small random trees, with labels of each kind for their graphs and nodes."""
    random = np.random.default_rng(0)
    sizes = random.integers(2, 16, graphs)
    graph, ids = np.arange(graphs).repeat(sizes), np.concatenate([np.arange(n) for n in sizes])
    x, y, z = random.normal(size=(3, len(ids)))
    nodes = pd.DataFrame({"graph": graph, "id": ids, "x": x, "y": y, "z": z})
    nodes["kind"] = np.digitize(x + y, [-0.5, 0.5])
    edges = pd.DataFrame({"graph": graph, "source": ids, "target": random.integers(ids.clip(1))})
    edges["length"] = random.random(len(ids))
    total, height = np.bincount(graph, x), np.bincount(graph, y)
    labels = {"total": total, "right": (total > 0).astype(int), "up": (height > 0).astype(int)}
    folder.mkdir(parents=True, exist_ok=True)
    nodes.to_csv(folder / "nodes.csv", index=False)
    edges[ids > 0].to_csv(folder / "edges.csv", index=False)
    pd.DataFrame({"graph": range(graphs), **labels}).to_csv(folder / "graphs.csv", index=False)
