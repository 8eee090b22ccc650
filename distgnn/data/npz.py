"""The two common layouts of a graph in one .npz file."""

from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import scipy.sparse

from distgnn.data.arrays import MASKS, Arrays, from_adjacency, to_dataset
from distgnn.data.checks import damaged
from distgnn.data.dataset import Dataset
from distgnn.data.options import DataOptions
from distgnn.data.rows import listed
from distgnn.errors import DataError, DistgnnError

_NAMES = ("node_names", "attr_names", "class_names")


def read(path: Path, options: DataOptions) -> Dataset:
    names: dict[str, list[str]] = {}
    try:
        with path.open("rb") as file, np.load(file, allow_pickle=False) as archive:
            if "adj_indptr" in archive:
                arrays = _compressed_rows(path, archive)
            elif "edges" in archive and "node_features" in archive:
                arrays = _edge_list(archive)
            else:
                raise DataError(
                    f"{path} holds the arrays {listed(list(archive))}. A graph needs adj_data, "
                    "adj_indices, adj_indptr and adj_shape, or else edges and node_features."
                )
            for key in _NAMES:
                with suppress(KeyError, ValueError):  # absent or pickled: the numbers will do
                    names[key] = archive[key].astype(str).ravel().tolist()
    except DistgnnError:
        raise
    except Exception as error:  # zipfile, zlib, numpy and scipy each have errors of their own
        raise damaged(path, error) from error
    return _named(to_dataset(str(path), arrays, options.label_kind), names)


def _compressed_rows(path: Path, archive: Any) -> Arrays:
    """Shchur et al.'s layout."""

    def matrix(prefix: str) -> Any:
        parts = tuple(archive[f"{prefix}_{part}"] for part in ("data", "indices", "indptr"))
        found = scipy.sparse.csr_array(parts, shape=tuple(archive[f"{prefix}_shape"]))
        found.check_format()  # SciPy trusts the indices otherwise
        return found

    features = matrix("attr") if "attr_indptr" in archive else archive.get("attr_matrix")
    graph = from_adjacency(path, matrix("adj"))
    return replace(graph, features=features, labels=archive.get("labels"))


def _edge_list(archive: Any) -> Arrays:
    """Platonov et al.'s layout."""
    features = archive["node_features"]
    masks = {name: archive[f"{name}s"] for name in MASKS if f"{name}s" in archive}
    labels = archive.get("node_labels")
    return Arrays(len(features), archive["edges"], None, features, labels, masks)


def _named(data: Dataset, names: dict[str, list[str]]) -> Dataset:
    nodes, features, classes = (names.get(key, []) for key in _NAMES)
    if len(set(nodes)) == len(nodes) == data.nodes:
        data = replace(data, ids=pa.array(nodes, pa.large_string()))
    if len(features) == data.features.shape[1]:
        data = replace(data, feature_names=features)
    if data.classes and all(code in range(len(classes)) for code in data.classes):
        data = replace(data, classes=[classes[int(code)] for code in data.classes])
    return data
