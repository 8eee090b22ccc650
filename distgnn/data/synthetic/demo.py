"""A small generated graph on which neighbours clearly help. It needs no download."""

import numpy as np

from distgnn.data.dataset import Dataset
from distgnn.data.splits import stratified_split

# Part of the cache key, since there is no file to hash. Raise it whenever the graph changes.
VERSION = 1

_NODES, _EDGES, _CLASSES, _WIDTH = 3000, 12_000, 5, 32
# Together these leave a node's own features a weak clue, and its neighbourhood a good one.
_WITHIN_CLASS, _CENTRE_SPREAD = 0.6, 0.2


def read() -> Dataset:
    # RandomState's streams are frozen, so every numpy version generates the same graph.
    random = np.random.RandomState(0)
    labels = (np.arange(_NODES) % _CLASSES).astype(np.int32)
    centres = random.normal(0, _CENTRE_SPREAD, (_CLASSES, _WIDTH))
    features = centres[labels] + random.normal(0, 1, (_NODES, _WIDTH))

    sources, anyone = random.randint(0, _NODES, (2, _EDGES))
    classmates = anyone - labels[anyone] + labels[sources]
    targets = np.where(random.random_sample(_EDGES) < _WITHIN_CLASS, classmates, anyone)
    return Dataset(
        nodes=_NODES,
        edges=np.column_stack([sources, targets]).astype(np.int32),
        features=features.astype(np.float32),
        labels=labels,
        classes=list(range(_CLASSES)),
        splits=stratified_split(labels, (0.4, 0.2, 0.4), seed=0)[None],
    )
