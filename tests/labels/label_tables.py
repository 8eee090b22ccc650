"""The same columns as a table of nodes, and as a collection with two nodes for each row."""

import numpy as np
import pandas as pd

from distgnn.data.config import DataConfig
from distgnn.data.source import locate
from distgnn.progress import Progress

ROWS = 120
NOISE = np.random.default_rng(0).normal(size=ROWS)


def graph_keys(folder, columns):
    nodes = pd.DataFrame({"id": range(ROWS), "x": NOISE, **columns})
    return _write(folder, nodes[::-1], np.arange(ROWS - 1))


def collection_keys(folder, columns):
    nodes = pd.DataFrame({"graph": range(ROWS), "x": NOISE, **columns})
    nodes = nodes.loc[nodes.index.repeat(2)].assign(id=range(2 * ROWS))
    return _write(folder, nodes, np.arange(0, 2 * ROWS, 2)) | {"graph_id": "graph"}


def _write(folder, nodes, sources):
    nodes.to_csv(folder / "nodes.csv", index=False)
    edges = pd.DataFrame({"source": sources, "target": sources + 1})
    edges.to_csv(folder / "edges.csv", index=False)
    return {key: str(folder / f"{key}.csv") for key in ("nodes", "edges")} | {"label": "y"}


def read(folder, columns, **keys):
    return locate(DataConfig(**graph_keys(folder, columns) | keys), folder, Progress()).read()


def read_collection(folder, columns, **keys):
    return locate(DataConfig(**collection_keys(folder, columns) | keys), folder, Progress()).read()


def as_given(data):
    if data.label_values is not None:
        return [None if np.isnan(value) else value for value in data.label_values[:, 0].tolist()]
    return [None if code < 0 else data.classes[code] for code in data.labels]
