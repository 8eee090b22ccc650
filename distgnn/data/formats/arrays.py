"""A graph given as arrays: what .npz files, DGL, PyG, SciPy and NumPy all come down to."""

import hashlib
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import pyarrow as pa
import scipy
from numpy.typing import NDArray

from distgnn.data.checks import Part, check_node_ids, check_nodes, encode_split
from distgnn.data.config import DataConfig
from distgnn.data.dataset import UNLABELLED, Dataset
from distgnn.data.labels import Labels, no_labels, read_labels
from distgnn.data.tables.cells import Numbers
from distgnn.data.tables.feature_file import checked_features
from distgnn.data.tables.labelling import Labelling
from distgnn.data.tables.rows import Rows, first
from distgnn.data.tables.table import Table
from distgnn.errors import DataError

MASKS = ("train_mask", "val_mask", "test_mask")


@dataclass(frozen=True)
class Arrays:
    """A graph's raw arrays, which `to_dataset` checks."""

    nodes: int
    edges: NDArray[Any]
    """[edges, 2]."""
    weights: NDArray[Any] | None = None
    features: Any = None
    """A NumPy or SciPy matrix."""
    labels: NDArray[Any] | None = None
    masks: dict[str, NDArray[Any]] = field(default_factory=dict)
    """By the names in MASKS, each [nodes] or [splits, nodes]."""
    times: NDArray[Any] | None = None

    def digest(self) -> str:
        """A hash of all the arrays."""
        features = [self.features]
        if scipy.sparse.issparse(self.features):
            rows = scipy.sparse.csr_array(self.features)
            features = [np.array(rows.shape), rows.indptr, rows.indices, rows.data]
        masks = [self.masks.get(name) for name in MASKS]
        times = [] if self.times is None else [self.times]
        digest = hashlib.sha256(str(self.nodes).encode())
        for array in (self.edges, self.weights, self.labels, *masks, *features, *times):
            digest.update(repr(None if array is None else (array.dtype.str, array.shape)).encode())
            if array is not None and array.dtype.hasobject:
                digest.update(repr(array.tolist()).encode())
            elif array is not None:
                digest.update(np.ascontiguousarray(array).reshape(-1).view(np.uint8).data)
        return digest.hexdigest()


def from_adjacency(where: object, matrix: Any) -> Arrays:
    """Entry (u, v) of a SciPy matrix is an edge from u to v. Values other than 1 are weights."""
    if matrix.ndim != 2 or matrix.shape[0] != matrix.shape[1]:
        raise DataError(f"{where}: the adjacency matrix has shape {matrix.shape}, not a square.")
    check_nodes(where, matrix.shape[0])
    entries = scipy.sparse.coo_array(matrix, copy=True)
    entries.sum_duplicates()
    entries.eliminate_zeros()
    weights = None if (entries.data == 1).all() else entries.data
    return Arrays(matrix.shape[0], np.column_stack([entries.row, entries.col]), weights)


def to_dataset(where: str, arrays: Arrays, config: DataConfig) -> Dataset:
    nodes, edges, notes = arrays.nodes, arrays.edges, list[str]()
    check_nodes(where, nodes)
    if edges.ndim != 2 or edges.shape[1] != 2 or edges.dtype.kind not in "iu":
        raise DataError(
            f"{where}: the edges are {edges.dtype} of shape {edges.shape}, but must be pairs of "
            "node numbers."
        )
    check_node_ids(f"{where}, edges", edges, nodes)
    check_rows(where, "features", arrays.features, nodes)
    check_rows(where, "labels", arrays.labels, nodes)
    features = np.empty((nodes, 0)) if arrays.features is None else arrays.features
    target = no_labels(nodes)
    if arrays.labels is not None:
        target = _array_labels(where, arrays.labels, config, notes)
    if config.time:
        check_rows(where, "times", arrays.times, nodes)
        times = Labelling(config, notes, _as_table(where, "time", arrays.times))
        splits = times.by_time("time", target.labels)[None]
    else:
        splits = _splits(where, arrays.masks if arrays.labels is not None else {}, target.labels)
    return Dataset(
        nodes=nodes,
        edges=np.ascontiguousarray(edges, np.int32),
        features=checked_features(f"{where}, features", features),
        splits=splits,
        weights=_weights(where, arrays.weights, len(edges)),
        repeats_add_up=False,
        notes=notes,
        **target._asdict(),
    )


def check_rows(where: str, name: str, array: Any, nodes: int) -> None:
    if array is not None and array.shape[:1] != (nodes,):
        raise DataError(
            f"{where}: the {name} have shape {array.shape}, but there are {nodes:,} nodes. "
            "Give a row for each."
        )


def _array_labels(where: str, labels: NDArray[Any], config: DataConfig, notes: list[str]) -> Labels:
    """Read labels as from a table."""
    released = (
        config.version == 1 and config.unlabelled is None and config.label_kind != "regression"
    )
    if released and labels.size == len(labels) and _counts_from_minus_one(labels):
        config = replace(config, unlabelled=-1)
    return read_labels(_as_table(where, "label", labels), ["label"], config, notes)


def _as_table(where: str, name: str, values: Any) -> Table:
    try:
        column = pa.array(values.reshape(-1), from_pandas=True)
    except pa.ArrowException as error:
        raise DataError(f"{where}: the {name}s must be all numbers or all text.") from error
    if len(column) != len(values):
        column = pa.FixedSizeListArray.from_arrays(column, values.size // len(values))
    rows = Rows.of(pa.table({name: column}), f"{where}, node", np.arange(len(values)))
    # Not typed, since a .npz file holds an array of objects, such as True and None, as text.
    return Table(where, rows, Numbers(".", ","))


def _counts_from_minus_one(labels: NDArray[Any]) -> bool:
    if labels.dtype.kind not in "if" or not (labels == -1).any():
        return False
    known = labels[np.isfinite(labels)]
    return bool(known.min() == -1 and 0 in known and known.max() > 0 and not (known % 1).any())


def relabelled(where: str, data: Dataset, config: DataConfig) -> Dataset:
    """Convert class labels to another kind, for readers that ignore `data.label_kind`."""
    if (values := data.label_values) is None:
        values = np.append(np.array(data.classes, np.float64), np.nan)[data.labels]
    return replace(data, **_array_labels(where, values, config, data.notes)._asdict())


def _weights(where: str, weights: NDArray[Any] | None, edges: int) -> NDArray[Any] | None:
    if weights is None:
        return None
    if weights.size != edges or weights.dtype.kind not in "biuf":
        raise DataError(f"{where}: the weights must be one number for each of {edges:,} edges.")
    with np.errstate(over="ignore"):
        values = weights.reshape(-1).astype(np.float32)
    if (edge := first(~(np.isfinite(values) & (values >= 0)))) is not None:
        raise DataError(
            f"{where}: edge {edge} has the weight {values[edge]}. Give a finite number, 0 or more."
        )
    return values


def _splits(where: str, masks: dict[str, NDArray[Any]], labels: NDArray[Any]) -> NDArray[Any]:
    nodes = len(labels)
    if not masks:
        return np.empty((0, nodes), np.int8)
    stacks: list[Sequence[Any]] = []
    for name in MASKS:
        if name not in masks:
            raise DataError(f"{where} has no {name}. Give all three masks, or none.")
        mask = np.atleast_2d(masks[name])
        mask = mask.T if mask.shape[1] != nodes else mask  # PyG has a column for each split
        if mask.shape[1:] != (nodes,) or not np.isin(mask, (0, 1)).all():
            raise DataError(f"{where}: {name} is not a mask. Give a 0 or a 1 for each node.")
        stacks.append(list(mask))
    count = max(map(len, stacks))
    if any(len(stack) not in (1, count) for stack in stacks):
        raise DataError(f"{where}: the three masks hold different numbers of splits.")
    splits, known = np.empty((count, nodes), np.int8), labels != UNLABELLED
    for index in range(count):
        parts = [
            Part(
                f"{where}, {name}",
                np.flatnonzero(known & (stack[index % len(stack)] == 1)),
                listed=False,
            )
            for name, stack in zip(MASKS, stacks, strict=True)
        ]
        splits[index] = encode_split(parts, labels)
    return splits
