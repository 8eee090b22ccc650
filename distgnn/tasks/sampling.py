"""The pairs of a training step. Any worker can draw any of them, and gets the same ones."""

import numpy as np
import torch

from distgnn.data.sides import Sides
from distgnn.graph.shard import Partition
from distgnn.kernels.adjacency import Array
from distgnn.kernels.random import mix, random_bits, random_key

# On a nearly complete graph, the last draw stands even if it is an edge.
_DRAWS = 32


def shuffled(places: Array, count: int, key: int) -> Array:
    """Read a random permutation of 0 … count − 1 at `places`, without building it.

    A Feistel network permutes the next power of four; applying it until a value is below `count`
    permutes the rest.
    """
    half = max(1, ((count - 1).bit_length() + 1) // 2)
    values, due = torch.tensor(places), torch.arange(len(places))
    while len(due):
        left, right = values[due] >> half, values[due] & ((1 << half) - 1)
        for turn in range(4):
            left, right = right, left ^ (mix(right + random_key(key, turn)) >> (32 - half))
        values[due] = (left << half) | right
        due = due[values[due] >= count]
    return values.numpy()


def negative_sets(
    places: Array, partition: Partition, sides: Sides, kept: Array | None, count: int, *name: int
) -> list[Array]:
    """Draw `count` negatives for each place. `name` is that of the epoch."""
    further = (random_key(*name, "negatives", number) for number in range(1, count))
    keys = (random_key(*name, "negatives"), *further)
    return [negatives(places, partition, sides, key, kept) for key in keys]


def negatives(
    places: Array, partition: Partition, sides: Sides, key: int, kept: Array | None = None
) -> Array:
    """Draw, for each place, a uniform source and target: no self-loop or training edge.

    With `kept`, those are the sources, and only the targets are drawn.
    """
    graph, counts = partition.adjacency, np.array([len(sides.sources), len(sides.targets)])
    pairs, due = np.empty((len(places), 2), np.int64), np.arange(len(places))
    for draw in range(_DRAWS):
        bits = random_bits(random_key(key, draw), torch.from_numpy(places[due]), 2)
        u, v = (bits.numpy() * counts >> 32).T
        source, target = sides.sources[u] if kept is None else kept[due], sides.targets[v]
        pairs[due] = drawn = np.column_stack([source, target])
        due = due[(source == target) | (graph.find(partition.position[drawn]) >= 0)]
        if not len(due):
            break
    return pairs


def either_end(edges: Array, places: Array, key: int) -> Array:
    """Draw one end of the edge at each place."""
    return edges[
        np.arange(len(edges)), random_bits(key, torch.from_numpy(places), 1)[:, 0].numpy() >> 31
    ]
