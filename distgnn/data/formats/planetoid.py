"""Planetoid's layout (Cora, Citeseer, Pubmed), with its public split.

`allx` and `ally` describe the first nodes, and `x` and `y` repeat the training nodes among them.
Row i of `tx` and `ty` describes the node on line i of `test.index`.
"""

from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from distgnn.data.checks import (
    RESTORE,
    Part,
    check_count,
    check_finite,
    check_node_ids,
    damaged,
    encode_split,
    require_files,
)
from distgnn.data.dataset import UNLABELLED, Dataset
from distgnn.data.formats.numeric_text import read_integers
from distgnn.data.formats.planetoid_pickle import load, load_matrix
from distgnn.errors import DataError

_SUFFIXES = ("x", "y", "allx", "ally", "tx", "ty", "graph", "test.index")
_VALIDATION_NODES = 500


def sets_in(folder: Path) -> list[str]:
    """The names of the sets that have a file here. The publisher keeps all three in one folder."""
    return sorted(
        {
            path.name.removeprefix("ind.").removesuffix(f".{suffix}")
            for suffix in _SUFFIXES
            for path in folder.glob(f"ind.*.{suffix}")
        }
    )


def files(folder: Path, name: str) -> tuple[Path, ...]:
    paths = tuple(folder / f"ind.{name}.{suffix}" for suffix in _SUFFIXES)
    require_files(paths)
    return paths


def read(folder: Path, name: str) -> Dataset:
    path = dict(zip(_SUFFIXES, files(folder, name), strict=True))
    matrix = _read_matrices(path)
    test = read_integers(path["test.index"], width=1)[:, 0]
    check_count(path["test.index"], len(test), len(matrix["tx"]), path["tx"])
    graph = load(path["graph"])
    if not isinstance(graph, dict):
        raise damaged(path["graph"], "it holds no lists of neighbours")

    # Citeseer's test ids skip some nodes, which only the graph mentions.
    known, train = len(matrix["allx"]), len(matrix["x"])
    nodes = max(known + len(test), len(graph))
    check_node_ids(path["test.index"], test, nodes)
    if (early := test < known).any():
        raise DataError(
            f"{path['test.index']}, row {early.argmax() + 1}: node {test[early.argmax()]} is "
            f"already in {path['allx'].name}. Test nodes start at {known}. {RESTORE}"
        )

    features = np.zeros((nodes, matrix["allx"].shape[1]), np.float32)
    features[:known], features[test] = matrix["allx"], matrix["tx"]
    labels = np.full(nodes, UNLABELLED, np.int32)
    labels[:known] = _decode_one_hot(path["ally"], matrix["ally"])
    labels[test] = _decode_one_hot(path["ty"], matrix["ty"])
    parts = [
        Part(path["y"], np.arange(train)),
        Part(path["ally"], np.arange(train, min(train + _VALIDATION_NODES, known)), listed=False),
        Part(path["test.index"], test),
    ]
    return Dataset(
        nodes=nodes,
        edges=_list_edges(path["graph"], graph, nodes),
        features=features,
        labels=labels,
        classes=list(range(matrix["ally"].shape[1])),
        splits=encode_split(parts, labels)[None],
    )


def _read_matrices(path: dict[str, Path]) -> dict[str, NDArray[Any]]:
    matrix = {key: load_matrix(path[key]) for key in ("x", "y", "allx", "ally", "tx", "ty")}
    for key, values in matrix.items():
        check_finite(path[key], values)
        features, full = key[:-1] + "x", "all" + key[-1]
        check_count(path[key], len(values), len(matrix[features]), path[features])
        if values.shape[1] != matrix[full].shape[1]:
            raise DataError(
                f"{path[key]} has {values.shape[1]} columns, but {path[full].name} has "
                f"{matrix[full].shape[1]}: they do not belong together. {RESTORE}"
            )
    return matrix


def _decode_one_hot(path: Path, rows: NDArray[Any]) -> NDArray[Any]:
    marked = rows != 0
    if (several := marked.sum(axis=1) > 1).any():
        raise DataError(
            f"{path}, row {several.argmax() + 1}: several classes are marked. Keep one."
        )
    labels = np.full(len(rows), UNLABELLED, np.int32)
    node, label = np.nonzero(marked)
    labels[node] = label
    return labels


def _list_edges(path: Path, graph: dict[Any, Any], nodes: int) -> NDArray[Any]:
    edges: list[tuple[int, int]] = []
    for node, neighbours in graph.items():
        if not isinstance(neighbours, list):
            raise damaged(path, f"the neighbours of node {node} are not a list")
        for end in (node, *neighbours):
            if type(end) is not int or not 0 <= end < nodes:
                raise DataError(
                    f"{path}, neighbours of node {node}: node {end!r} does not exist. The graph "
                    f"has {nodes:,} nodes, numbered from 0 to {nodes - 1}. {RESTORE}"
                )
        edges.extend((node, neighbour) for neighbour in neighbours)
    return np.array(edges, np.int32).reshape(-1, 2)
