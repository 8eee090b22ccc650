"""One six-node graph for the readers' tests, and short ways to read a folder."""

from pathlib import Path

import numpy as np

from distgnn.data.config import DataConfig
from distgnn.data.dataset import Dataset
from distgnn.data.formats.base import Source
from distgnn.data.source import locate
from distgnn.progress import Progress
from tests.data.writers import write_geom_gcn, write_ogb_nodes, write_planetoid

EDGES = [[0, 1], [1, 0], [2, 2], [4, 3], [4, 3]]
FEATURES = [[0.5, 1.0], [-2.0, 0.0], [0.0, 0.25], [3.0, 4.0], [5.0, 6.0], [7.0, 8.0]]
LABELS = [7, 3, 7, 10, 3, 3]
PARTS = ([0, 3], [1], [4, 2])
CODES = [1, 2, 3, 1, 3, 0]


def small_ogb(folder: Path, **changes) -> Path:
    contents = {"edges": EDGES, "features": FEATURES, "labels": LABELS}
    contents |= dict(zip(("train", "valid", "test"), PARTS, strict=True))
    return write_ogb_nodes(folder, **(contents | changes))


def small_binary(folder, labels=(7, 3, 7, 10, 3, np.nan), **changes):
    for table in (small_ogb(folder) / "raw").iterdir():
        table.unlink()
    arrays = {"edge_index": np.transpose(EDGES), "node_feat": FEATURES}
    arrays |= {"num_nodes_list": [6], "num_edges_list": [5]} | changes
    np.savez(folder / "raw/data.npz", **{k: v for k, v in arrays.items() if v is not None})
    np.savez(folder / "raw/node-label.npz", node_label=labels)
    return folder


def small_geom_gcn(folder: Path, **changes) -> Path:
    contents = {"edges": EDGES, "features": FEATURES, "labels": LABELS, "splits": [PARTS]}
    return write_geom_gcn(folder, **(contents | changes))


def small_planetoid(folder: Path, name: str = "tiny", **changes) -> Path:
    """Node 4 falls in a gap between the test ids, as some of Citeseer's do."""
    contents = {
        "graph": {0: [1, 5], 1: [0], 2: [2], 3: [], 4: [3], 5: [0]},
        "features": FEATURES,
        "labels": [1, 0, 1, 2, 0, 0],
        "train": 2,
        "known": 3,
        "test": [5, 3],
    }
    return write_planetoid(folder, name, **(contents | changes))


def find(folder: Path, name: str | None = None) -> Source:
    return locate(DataConfig(name=name, path=str(folder)), folder / "downloads", Progress())


def read(folder: Path) -> Dataset:
    return find(folder).read()
