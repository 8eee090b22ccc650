"""A graph in one .npz file, in either of the two common layouts."""

from contextlib import suppress
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import scipy

from distgnn.data.checks import check_nodes, damaged
from distgnn.data.config import DataConfig
from distgnn.data.dataset import Dataset
from distgnn.data.formats.arrays import MASKS, Arrays, check_rows, from_adjacency, to_dataset
from distgnn.data.formats.base import Request, Source
from distgnn.data.tables.rows import find_column, listed
from distgnn.errors import DataError, DistgnnError

DESCRIPTION = "a .npz file"
TIMES = "node_times"
"""The array in which `write` keeps the times."""
_NAMES = ("node_names", "attr_names", "class_names")
_SPARSE_PARTS = ("data", "indices", "indptr")


def recognise(path: Path, request: Request) -> Source | None:
    if path.suffix.lower() != ".npz" or not path.is_file():
        return None
    read = partial(_read, path, request.config)
    return Source(
        path.stem, "npz", (path,), "node", read, keys=("label_kind", "unlabelled", "time")
    )


def _read(path: Path, config: DataConfig) -> Dataset:
    names: dict[str, list[str]] = {}
    try:
        with path.open("rb") as file, np.load(file, allow_pickle=False) as archive:
            if "adj_indptr" in archive:
                arrays = _compressed_rows(path, archive)
            elif "edges" in archive and ("node_features" in archive or "attr_indptr" in archive):
                arrays = _edge_list(archive)
            else:
                raise DataError(
                    f"{path} holds the arrays {listed(list(archive))}. A graph needs adj_data, "
                    "adj_indices, adj_indptr and adj_shape, or else edges and node_features."
                )
            if config.time:
                name = find_column(path, list(archive), config.time, "data.time")
                arrays = replace(arrays, times=archive[name])
            for key in _NAMES:
                with suppress(KeyError, ValueError):  # absent or pickled: the numbers will do
                    names[key] = archive[key].astype(str).ravel().tolist()
    except DistgnnError:
        raise
    except Exception as error:  # zipfile, zlib, numpy and scipy each have errors of their own
        raise damaged(path, error) from error
    return _named(to_dataset(str(path), arrays, config), names)


def write(path: Path, arrays: Arrays) -> None:
    """Save a graph. The features are checked first, since their rows give the number of nodes."""
    check_nodes("The graph", arrays.nodes)
    features = np.empty((arrays.nodes, 0)) if arrays.features is None else arrays.features
    check_rows("The graph", "features", features, arrays.nodes)
    found: dict[str, Any] = {f"{name}s": mask for name, mask in arrays.masks.items()}
    found |= {"edges": arrays.edges, "edge_weights": arrays.weights, "node_labels": arrays.labels}
    found[TIMES] = arrays.times
    if scipy.sparse.issparse(features):
        rows = scipy.sparse.csr_array(features)
        found |= {f"attr_{part}": getattr(rows, part) for part in (*_SPARSE_PARTS, "shape")}
    else:
        found["node_features"] = features
    plain = {name: _without_objects(array) for name, array in found.items() if array is not None}
    with path.open("wb") as file:
        np.savez(file, **plain)


def _without_objects(array: Any) -> Any:
    """Convert an array of objects, such as pandas' text, to strings, which need no pickle."""
    array = array.toarray() if scipy.sparse.issparse(array) else np.asarray(array)
    if not array.dtype.hasobject:
        return array
    import pandas as pd

    return np.where(pd.isna(array), "", array).astype(str)


def _compressed_rows(path: Path, archive: Any) -> Arrays:
    """Read Shchur et al.'s layout, in which the adjacency is a CSR matrix."""
    features = _sparse(archive, "attr") if "attr_indptr" in archive else archive.get("attr_matrix")
    graph = from_adjacency(path, _sparse(archive, "adj"))
    return replace(graph, features=features, labels=archive.get("labels"))


def _edge_list(archive: Any) -> Arrays:
    """Read Platonov et al.'s layout, which `write` extends with sparse features and weights."""
    features = _sparse(archive, "attr") if "attr_indptr" in archive else archive["node_features"]
    masks = {name: archive[f"{name}s"] for name in MASKS if f"{name}s" in archive}
    labels, weights = archive.get("node_labels"), archive.get("edge_weights")
    return Arrays(features.shape[0], archive["edges"], weights, features, labels, masks)


def _sparse(archive: Any, prefix: str) -> Any:
    parts = tuple(archive[f"{prefix}_{part}"] for part in _SPARSE_PARTS)
    found = scipy.sparse.csr_array(parts, shape=tuple(archive[f"{prefix}_shape"]))
    found.check_format()  # SciPy trusts the indices otherwise
    return found


def _named(data: Dataset, names: dict[str, list[str]]) -> Dataset:
    nodes, features, classes = (names.get(key, []) for key in _NAMES)
    if len(set(nodes)) == len(nodes) == data.nodes:
        data = replace(data, ids=pa.array(nodes, pa.large_string()))
    if len(features) == data.features.shape[1]:
        data = replace(data, feature_names=features)
    if data.classes and all(code in range(len(classes)) for code in data.classes):
        data = replace(data, classes=[classes[int(code)] for code in data.classes])
    return data
