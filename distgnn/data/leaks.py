"""Stops a run whose features copy its label.

A copy is the label under other names or in other units, without one exception. A feature that only
predicts the label, however well, takes several values within some class, and passes.
"""

import math
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from distgnn.data.config import DataConfig
from distgnn.data.dataset import UNLABELLED, Dataset
from distgnn.data.features import all_feature_names
from distgnn.data.labels import Labels
from distgnn.data.sparsity import Matrix, dense
from distgnn.data.tables.rows import listed
from distgnn.errors import DataError

# A match counts only if chance would give it less often than this. In a few rows, anything matches.
# Small tables often have a 0/1 feature that matches, so numbers need more evidence than names.
_CHANCE_OF_NUMBERS, _CHANCE_OF_NAMES = 1e-6, 1e-4
_FEW_VALUES, _ROWS_AT_ONCE = 20, 256


def refuse_copied_features(where: str, data: Dataset, config: DataConfig) -> None:
    """Check the encoded features: those of the edges if edges are labelled, and else the nodes'."""
    target = Labels(data.label_kind, data.labels, data.classes, data.label_values)
    features, owners, graphs = data.features, None, data.collection
    names = data.feature_names or [f"feature {index}" for index in range(features.shape[1])]
    if graphs and graphs.has_edge_labels:
        features, names = graphs.edge_features, all_feature_names(graphs.edge_columns)
    elif graphs and graphs.level == "graph":
        owners = np.repeat(np.arange(graphs.graphs), np.diff(graphs.starts))
    refuse_copies(where, names, features, target, owners, config)


def refuse_copies(
    where: str,
    names: Sequence[str],
    features: Matrix,
    target: Labels,
    owners: NDArray[Any] | None,
    config: DataConfig,
    are_names: bool = False,
) -> None:
    """Refuse columns of `features` that copy a label. `owners` gives each row's label's row."""
    if not config.leak_check or config.version == 1 or not features.size:
        return
    chance = _CHANCE_OF_NAMES if are_names else _CHANCE_OF_NUMBERS
    for label, values in _each_label(target):
        rows = np.flatnonzero(~np.isnan(values if owners is None else values[owners]))
        owner = rows if owners is None else owners[rows]
        distinct, firsts, codes = np.unique(values[owner], return_index=True, return_inverse=True)
        if target.label_kind == "regression" and len(distinct) > _FEW_VALUES:
            found = _in_step(features, rows[np.argsort(codes)], len(distinct))
        else:
            independent = codes if owners is None else codes[np.unique(owner, return_index=True)[1]]
            if _log_chance(np.bincount(independent)) > math.log(chance / features.shape[1]):
                continue
            found = _renamings(features, rows, codes, dense(features[rows[firsts]]))
        if len(found):
            one = len(found) == 1
            raise DataError(
                f"{where}: {listed([names[index] for index in found])} "
                f"{'copies' if one else 'copy'} {label}, so the scores would mean nothing. Remove "
                f"{'it' if one else 'them'}, or name the other columns in data.features. If it is "
                "truly known before the label is, set data.leak_check to false."
            )


def _each_label(target: Labels) -> Iterator[tuple[str, NDArray[Any]]]:
    """Yield a name for messages and the values, with NaN for no label."""
    if target.label_values is None:
        yield "the label", np.where(target.labels == UNLABELLED, np.nan, target.labels)
    else:
        for name, values in zip(target.classes, target.label_values.T, strict=True):
            yield f"the label {name!r}", values


def _log_chance(sizes: NDArray[Any]) -> float:
    """The log-probability that a shuffled column groups the rows as classes of these sizes do."""
    alike = sum(math.lgamma(size + 1) for size in [*sizes.tolist(), len(sizes)])
    return alike - math.lgamma(sizes.sum() + 1)


def _renamings(
    features: Matrix, rows: NDArray[Any], classes: NDArray[Any], examples: NDArray[Any]
) -> NDArray[Any]:
    """Find columns with one value in each class that tell all classes apart, alone or together."""
    columns = np.flatnonzero((examples != examples[0]).any(0))
    for start in range(0, len(rows), _ROWS_AT_ONCE):
        if not len(columns):
            break
        some = slice(start, start + _ROWS_AT_ONCE)
        same = _block(features, rows[some], columns) == examples[np.ix_(classes[some], columns)]
        columns = columns[same.all(0)]
    apart = len(columns) and len(np.unique(examples[:, columns], axis=0)) == len(examples)
    return columns if apart else columns[:0]


def _in_step(features: Matrix, rows: NDArray[Any], distinct: int) -> NDArray[Any]:
    """Find columns that only rise or only fall along `rows`, and in nearly as many steps."""
    columns = np.arange(features.shape[1])
    rises, falls = np.zeros((2, len(columns)), np.int64)
    for start in range(0, len(rows), _ROWS_AT_ONCE):
        if not len(columns):
            break
        steps = np.diff(_block(features, rows[start : start + _ROWS_AT_ONCE + 1], columns), axis=0)
        rises[columns] += (steps > 0).sum(0)
        falls[columns] += (steps < 0).sum(0)
        columns = columns[(rises[columns] == 0) | (falls[columns] == 0)]
    return columns[(rises + falls)[columns] >= distinct / 2]


def _block(x: Matrix, rows: NDArray[Any], columns: NDArray[Any]) -> NDArray[Any]:
    return x[np.ix_(rows, columns)] if isinstance(x, np.ndarray) else dense(x[rows][:, columns])
