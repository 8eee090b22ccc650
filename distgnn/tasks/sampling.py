"""The pairs of a training step. Any worker can draw any of them, and gets the same ones."""

import numpy as np
import torch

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


def negative_sets(places: Array, partition: Partition, count: int, *name: int) -> list[Array]:
    """Draw `count` negatives for each place. `name` is that of the epoch."""
    further = (random_key(*name, "negatives", number) for number in range(1, count))
    return [negatives(places, partition, key) for key in (random_key(*name, "negatives"), *further)]


def negatives(places: Array, partition: Partition, key: int) -> Array:
    """Draw, for each place, a uniform pair of original ids: no self-loop or training edge."""
    graph = partition.adjacency
    pairs, due = np.empty((len(places), 2), np.int64), np.arange(len(places))
    for draw in range(_DRAWS):
        bits = random_bits(random_key(key, draw), torch.from_numpy(places[due]), 2)
        pairs[due] = drawn = (bits * graph.nodes >> 32).numpy()
        due = due[(drawn[:, 0] == drawn[:, 1]) | (graph.find(partition.position[drawn]) >= 0)]
        if not len(due):
            break
    return pairs
