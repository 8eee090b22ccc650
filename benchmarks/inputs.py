"""Where a benchmark's data comes from, and the same data as plain tensors for the peers."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
import torch
from safetensors.torch import save_file

from distgnn import api
from distgnn.cache.entry import Entry
from distgnn.cache.matrices import open_matrix
from distgnn.cli.display import PlainProgress
from distgnn.config.files import parse_overrides
from distgnn.data.dataset import TRAIN
from distgnn.kernels.adjacency import Array


def data_overrides(name: str, folder: Path | None) -> list[str]:
    """The set in `folder`, or else the download."""
    return [f"data.path={folder / name.replace('-', '_')}"] if folder else []


def dense_rows(entry: Entry, name: str) -> Array:
    """The features or a hop, however they are stored."""
    matrix = open_matrix(entry, name)
    return matrix if isinstance(matrix, np.ndarray) else matrix[np.arange(len(matrix))]


def export(arguments: Sequence[str], target: Path) -> None:
    """Fill the cache, and write the graph in its original order."""
    prepared = api.prepare(arguments[0], parse_overrides(arguments[1:]), PlainProgress()).prepared
    arrays = {name: prepared.graph[name] for name in ("indptr", "indices", "labels")}
    arrays["features"] = dense_rows(prepared.graph, "features")
    if len(prepared.graph["splits"]):
        arrays["training"] = rows = np.flatnonzero(prepared.graph["splits"][0] == TRAIN)
        hops = [
            arrays["features"],
            *(dense_rows(entry, "hop") for entry in prepared.hops["symmetric"]),
        ]
        if prepared.partition is None:
            arrays["hops"] = np.stack([hop[rows] for hop in hops])
    else:
        arrays["pairs"] = prepared.graph["pairs"]
    save_file({name: torch.tensor(array) for name, array in arrays.items()}, target)
