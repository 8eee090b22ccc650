"""Planetoid's layout (Cora, Citeseer, Pubmed), with its public split.

`allx` and `ally` describe the first nodes, and `x` and `y` repeat the training nodes among them.
Row i of `tx` and `ty` describes the node on line i of `test.index`.
"""

import pickle
from collections import defaultdict
from functools import partial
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
from distgnn.data.formats.base import Request, Source
from distgnn.data.formats.numeric_text import read_integers
from distgnn.errors import DataError

DESCRIPTION = "Planetoid (ind.NAME.x, ind.NAME.graph, ...)"
_SUFFIXES = ("x", "y", "allx", "ally", "tx", "ty", "graph", "test.index")
_VALIDATION_NODES = 500
# 4 GB as float32. The largest Planetoid matrix has a hundredth as many entries.
_MAX_ENTRIES = 1 << 30


def recognise(folder: Path, request: Request) -> Source | None:
    sets = {
        path.name.removeprefix("ind.").removesuffix(f".{suffix}")
        for suffix in _SUFFIXES
        for path in folder.glob(f"ind.*.{suffix}")
    }
    if not sets:
        return None
    # The publisher keeps all three sets in one folder.
    name = min(sets) if len(sets) == 1 else request.config.name
    if name is None or name not in sets:
        raise DataError(
            f"data.path: {folder} holds several Planetoid sets. Set data.name to one of "
            f"{', '.join(sorted(sets))} as well."
        )
    paths = {suffix: folder / f"ind.{name}.{suffix}" for suffix in _SUFFIXES}
    require_files(paths.values())
    return Source(name, "planetoid", tuple(paths.values()), "node", partial(_read, paths))


def _read(path: dict[str, Path]) -> Dataset:
    matrix = _read_matrices(path)
    test = read_integers(path["test.index"], width=1)[:, 0]
    check_count(path["test.index"], len(test), len(matrix["tx"]), path["tx"])
    graph = _load(path["graph"])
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
    matrix = {key: _load_matrix(path[key]) for key in ("x", "y", "allx", "ally", "tx", "ty")}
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


class _Sparse:
    """Receives a CSR matrix's attributes, so that no compiled code sees them unchecked."""


def _blank_array(*_: object) -> NDArray[Any]:
    """numpy pickles an array as a blank one, followed by its shape and bytes."""
    return np.empty(0)


_ALLOWED: dict[tuple[str, str], object] = {
    ("__builtin__", "list"): list,
    ("builtins", "list"): list,
    ("collections", "defaultdict"): defaultdict,
    ("numpy", "dtype"): np.dtype,
    ("numpy", "ndarray"): None,  # only ever an argument of _reconstruct
    ("numpy.core.multiarray", "_reconstruct"): _blank_array,
    ("numpy._core.multiarray", "_reconstruct"): _blank_array,
    ("scipy.sparse.csr", "csr_matrix"): _Sparse,
    ("scipy.sparse._csr", "csr_matrix"): _Sparse,
}


class _Unpickler(pickle.Unpickler):
    """Loads Planetoid's Python 2 pickles without letting a file choose what code runs."""

    def find_class(self, module: str, name: str) -> Any:
        if (module, name) not in _ALLOWED:
            raise ImportError(f"{module}.{name}")
        return _ALLOWED[module, name]


def _load(path: Path) -> object:
    try:
        with path.open("rb") as file:
            return _Unpickler(file, encoding="latin1").load()
    except ImportError as error:
        raise DataError(
            f"{path} asks for {error}, which Planetoid's files do not use, so it was not loaded. "
            "Take the file from the set's publisher."
        ) from None
    except Exception as error:  # a damaged pickle can raise almost anything
        raise damaged(path, error) from error


def _load_matrix(path: Path) -> NDArray[Any]:
    """A dense or CSR matrix, as dense float32."""
    matrix = _load(path)
    with np.errstate(over="ignore", invalid="ignore"):
        if isinstance(matrix, _Sparse):
            return _densify(path, vars(matrix))
        if isinstance(matrix, np.ndarray) and _is_array(matrix, 2, "biuf"):
            return matrix.astype(np.float32)
    raise damaged(path, "it holds no matrix of numbers")


def _is_array(value: object, dimensions: int, kinds: str) -> bool:
    return isinstance(value, np.ndarray) and value.ndim == dimensions and value.dtype.kind in kinds


def _densify(path: Path, fields: dict[str, Any]) -> NDArray[Any]:
    shape = fields.get("_shape")
    if not (
        isinstance(shape, tuple)
        and len(shape) == 2
        and all(type(size) is int and 0 <= size <= _MAX_ENTRIES for size in shape)
        and _is_array(fields.get("indptr"), 1, "i")
        and _is_array(fields.get("indices"), 1, "i")
        and _is_array(fields.get("data"), 1, "biuf")
    ):
        raise damaged(path, "its sparse matrix lacks a shape or an array")
    rows, width = shape
    starts, columns, values = fields["indptr"], fields["indices"], fields["data"]
    if not (
        len(starts) == rows + 1
        and starts[0] == 0
        and starts[-1] == len(columns) == len(values)
        and (starts[1:] >= starts[:-1]).all()
    ):
        raise damaged(path, "its sparse matrix's row offsets do not fit its entries")
    if ((columns < 0) | (columns >= width)).any():
        raise damaged(path, f"its sparse matrix has an entry outside its {width} columns")
    if rows * width > _MAX_ENTRIES:
        raise damaged(path, f"its sparse matrix claims a size of {rows:,} x {width:,}")
    dense = np.zeros(shape, np.float32)
    np.add.at(dense, (np.repeat(np.arange(rows), np.diff(starts)), columns), values)
    return dense
