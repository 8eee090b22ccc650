"""Scales and bounds what a reader hands over as it found it: ready matrices and edge weights.

The scales join the encoding: as `matrix` in a vector's column, and in `Dataset.scales`.
"""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import scipy
from numpy.typing import NDArray

from distgnn.data import matrices
from distgnn.data.checks import check_matrix
from distgnn.data.config import DataConfig
from distgnn.data.dataset import Dataset
from distgnn.data.features import Column, all_feature_names, feature_names
from distgnn.data.scales import Scale, drift_notes, scaled, trimmed
from distgnn.data.sparsity import Matrix, compressed, dense, is_sparse_enough
from distgnn.data.tables.rows import listed
from distgnn.errors import DataError
from distgnn.kernels.adjacency import NO_WEIGHTS, Adjacency
from distgnn.pieces import converted, joined, row_blocks

_HEAVIEST_EDGE = 100
"""In weights of the edge at the 99th percentile."""
_OTHER_UNIT = 10


def conditioned(data: Dataset, config: DataConfig, encoding: Mapping[str, Any] | None) -> Dataset:
    """Fit and apply the scales or, with a trained model's `encoding`, apply its own."""
    if config.version > 1 and config.scaling != "none":
        data = _scaled(data, config, encoding)
    if isinstance(x := data.features, np.ndarray):
        return replace(data, features=converted(x, np.float32))
    return replace(data, features=x.astype(np.float32, copy=False))


def _scaled(data: Dataset, config: DataConfig, encoding: Mapping[str, Any] | None) -> Dataset:
    notes, width = list(data.notes), data.features.shape[1]
    names = data.feature_names or [f"feature {index}" for index in range(width)]
    nodes = _Conditioner(data.features, names, config, notes)
    columns, start = nodes.vectors(data.columns), len(all_feature_names(data.columns))
    scales = {"matrix": nodes.matrix(start, width, (encoding or {}).get("matrix"))}
    if graphs := data.collection:
        names = all_feature_names(graphs.edge_columns)
        edges = _Conditioner(graphs.edge_features, names, config, notes)
        graphs = replace(graphs, edge_columns=edges.vectors(graphs.edge_columns))
        data = replace(data, collection=replace(graphs, edge_features=edges.x))
    if (weights := _distinct_weights(data)).any():
        scales["weights"] = _weight_scale(weights, (encoding or {}).get("weights"), notes)
        data = _with_weights(data, **scales["weights"] or {})
    elif len(weights):
        raise DataError(
            "Every edge weight is 0, or too small for float32, so no edge would count. Give the "
            "weights in another unit, or leave them out."
        )
    return replace(data, features=nodes.x, columns=columns, scales=scales, notes=notes)


class _Conditioner:
    """Conditions blocks of the columns of `x`, which it copies only to change a read-only one."""

    def __init__(
        self, x: Matrix, names: Sequence[str], config: DataConfig, notes: list[str]
    ) -> None:
        self.x, self._names, self._config, self._notes = x, names, config, notes

    def vectors(self, columns: Sequence[Column]) -> list[Column]:
        """Condition each column of vectors, and return the columns with those scales."""
        found, start = [], 0
        for column in columns:
            if column["kind"] == "vector":
                matrix = self.matrix(start, start + column["width"], column.get("matrix"))
                column = column | {"matrix": matrix}
            found.append(column)
            start += len(feature_names(column))
        return found

    def matrix(self, start: int, end: int, trained: dict[str, Any] | None) -> dict[str, Any] | None:
        """Condition these columns, with the `trained` scales or with new ones, and return those."""
        x, names = self.x[:, start:end], self._names[start:end]
        if 0 in x.shape:
            return trained
        matrix = trained or matrices.fit_matrix(x, self._config)
        changed, scales = matrices.columns_to_scale(x, matrix), matrices.scales_of(matrix)
        if trained:
            found = matrices.matrix_drift(x, matrix)
            self._notes += drift_notes(list(zip(names, found, strict=True)))
        elif changed:
            odd = listed([names[number] for number in changed])
            self._notes.append(f"Scaled or bounded for their units or outliers: {odd}.")
        self._scale({start + number: scales[number] for number in changed})
        if self._config.scaling == "auto":
            lengths = matrices.row_lengths(self.x[:, start:end])
            matrix = {"longest": matrices.longest_row(lengths)} | matrix
            if len(long := np.flatnonzero(lengths > matrix["longest"])):
                self._shorten(long, start, end, matrix["longest"] / lengths[long])
                self._notes.append(
                    f"Shortened {len(long):,} rows of features that were far too long."
                )
        return matrix

    def _scale(self, scales: Mapping[int, Scale]) -> None:
        if scales and not isinstance(self.x, np.ndarray):
            # A scale that moves 0 fills its column.
            filled = {number for number, scale in scales.items() if scaled(scale, np.zeros(1))[0]}
            (rows, width), fix = self.x.shape, "Set data.scaling to none, which keeps them sparse."
            if is_sparse_enough(self.x.shape, self.x.nnz + rows * len(filled)):
                self.x = _scaled_sparse(self.x, scales, filled)
                return
            check_matrix("Scaling the features", rows, width, fix)
            self.x = dense(self.x)
        for x in row_blocks(self._writable()) if scales else ():
            for number, scale in scales.items():
                x[:, number] = scaled(scale, x[:, number].astype(np.float64))

    def _shorten(self, rows: NDArray[Any], start: int, end: int, factors: NDArray[Any]) -> None:
        if isinstance(x := self.x, np.ndarray):
            self._writable()[rows, start:end] *= factors[:, None]
            return
        by_row, within = np.ones(x.shape[0], x.dtype), (start <= x.indices) & (x.indices < end)
        by_row[rows] = factors
        x.data = x.data * np.where(within, by_row.repeat(np.diff(x.indptr)), 1)

    def _writable(self) -> NDArray[Any]:
        assert isinstance(self.x, np.ndarray)
        self.x = self.x if self.x.flags.writeable else joined(row_blocks(self.x))
        return self.x


def _scaled_sparse(x: Any, scales: Mapping[int, Scale], filled: set[int]) -> Matrix:
    by_column, every_row = x.tocsc(), np.arange(x.shape[0], dtype=np.int32)
    rows, values = (
        np.split(a, by_column.indptr[1:-1]) for a in (by_column.indices, by_column.data)
    )
    for number, scale in scales.items():
        if number in filled:
            rows[number], values[number] = every_row, dense(by_column[:, [number]]).ravel()
        values[number] = scaled(scale, values[number].astype(np.float64)).astype(x.dtype)
    lists = np.concatenate(values), np.concatenate(rows), np.cumsum([0, *map(len, rows)])
    return compressed(scipy.sparse.csc_array(lists, x.shape))


def _distinct_weights(data: Dataset) -> NDArray[Any]:
    """The weights without those of repeated edges, if repeats are to make no difference."""
    if data.weights is None:
        return NO_WEIGHTS
    if data.repeats_add_up:
        return data.weights
    return Adjacency.from_edges(data.edges, data.nodes, data.weights, add_up=False).weights


def _weight_scale(
    weights: NDArray[Any], trained: dict[str, Any] | None, notes: list[str]
) -> dict[str, Any]:
    """The unit is the median weight, so that a typical edge weighs as much as a self-loop."""
    positive = joined(block[block > 0] for block in row_blocks(weights))
    positive.sort()
    unit = float(positive[(len(positive) - 1) // 2])
    if trained and 1 / _OTHER_UNIT < unit / trained["unit"] < _OTHER_UNIT:
        return trained
    if trained:
        notes.append(
            f"The median edge weight is {unit:.3g}, and was {trained['unit']:.3g} in training. "
            "That is taken as a change of unit."
        )
        return trained | {"unit": unit}
    heaviest = min(float(positive[-1]), _HEAVIEST_EDGE * trimmed(positive)[1])
    return {"unit": unit, "heaviest": heaviest / unit}


def _with_weights(data: Dataset, unit: float, heaviest: float) -> Dataset:
    assert data.weights is not None
    if (links := data.links) and links.valid_weights is not None:
        links = replace(links, valid_weights=links.valid_weights / unit)
    weights = joined(block.clip(max=heaviest * unit) / unit for block in row_blocks(data.weights))
    return replace(data, weights=weights, links=links)
