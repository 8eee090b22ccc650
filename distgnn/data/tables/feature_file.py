"""Features in a file beside the node table: a matrix, or JSON lists of indices."""

import json
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import scipy
from numpy.typing import NDArray

from distgnn.data.checks import MAX_FEATURES, check_finite, check_matrix, check_width, damaged
from distgnn.data.sparsity import Matrix, compact, compressed, ones_at
from distgnn.data.tables.rows import index_of, listed, quoted
from distgnn.errors import DataError
from distgnn.pieces import converted, joined, row_blocks, taken

_FEWER = "Reduce the features first."
_SAMPLE_ROWS = 1000


def read_feature_file(
    path: Path, ids: pa.Array, rows: NDArray[Any] | None, width: int | None, notes: list[str]
) -> Matrix:
    """[nodes, width]. `rows` is each node's row in its table; `width` a trained model's."""
    if path.suffix.lower() == ".json":
        return _index_lists(path, ids, width, notes)
    matrix = _matrix(path)
    if rows is None:
        raise DataError(
            f"The rows of {path} follow those of a node table. Set data.nodes to one, even if it "
            "only lists the ids."
        )
    if matrix.shape[0] != len(rows):
        raise DataError(
            f"{path} has {matrix.shape[0]:,} rows, but data.nodes has {len(rows):,}. "
            "data.feature_file needs a row for each of that table's, in the same order."
        )
    values = checked_features(path, matrix)
    if width is not None and values.shape[1] != width:
        raise DataError(
            f"{path} has {values.shape[1]:,} columns, but the model was trained on {width:,}. "
            "Set data.feature_file to features that were made in the same way."
        )
    if (np.diff(rows) > 0).all():
        return values
    return taken(values, rows) if isinstance(values, np.ndarray) else values[rows]


def checked_features(where: Path | str, matrix: Any) -> Matrix:
    """Check a NumPy or SciPy matrix. It becomes float32, or float64 if that would blur it."""
    if matrix.ndim not in (1, 2) or matrix.dtype.kind not in "biuf":
        raise DataError(
            f"{where} holds {matrix.dtype} of shape {matrix.shape}, where a row of numbers for "
            "each node belongs."
        )
    matrix = matrix.reshape(-1, 1) if matrix.ndim == 1 else matrix
    with np.errstate(over="ignore"):
        if scipy.sparse.issparse(matrix):
            check_matrix(where, matrix.shape[0], matrix.shape[1], _FEWER, matrix.nnz)
            values = compact(compressed(matrix.astype(np.float32, copy=False)))
        else:
            check_width(where, matrix.shape[1], _FEWER)
            values = converted(matrix := np.asarray(matrix), np.float32)
    check_finite(where, values)
    if not _is_blurred(matrix, values):
        return values
    return joined(block.astype(np.float64) for block in row_blocks(matrix))


def _is_blurred(matrix: Any, rounded: Any) -> bool:
    """Whether rounding has merged many of a column's values, as it does beside a large offset."""
    if scipy.sparse.issparse(matrix) or np.can_cast(matrix.dtype, rounded.dtype):
        return False
    step = max(1, len(rounded) // _SAMPLE_ROWS)
    before, after = (
        np.count_nonzero(np.diff(np.sort(x[::step], axis=0), axis=0), axis=0)
        for x in (matrix, rounded)
    )
    return bool((after < 0.9 * before).any())


def _matrix(path: Path) -> Any:
    try:
        loaded = np.load(path, mmap_mode="r", allow_pickle=False)
        if isinstance(loaded, np.ndarray):
            return np.atleast_1d(loaded)
        with loaded:
            names = list(loaded)
            if len(names) == 1:
                return np.atleast_1d(loaded[names[0]])
        if "format" in names:
            matrix = scipy.sparse.load_npz(path)
            if hasattr(matrix, "check_format"):
                matrix.check_format()  # SciPy trusts the indices otherwise
            return matrix
    except Exception as error:  # zipfile, zlib, numpy and scipy each have errors of their own
        pickled = "pickle" in str(error) or "objects" in str(error)
        raise damaged(path, "it is no plain array" if pickled else error) from error
    raise DataError(
        f"{path} holds the arrays {listed(names)}. Set data.feature_file to a file with one "
        "array, or with one SciPy sparse matrix."
    )


def _index_lists(path: Path, ids: pa.Array, width: int | None, notes: list[str]) -> Matrix:
    lists = _load_json(path)
    nodes = index_of(pa.array(list(lists), ids.type), ids)
    for (key, indices), node in zip(lists.items(), nodes, strict=True):
        if node < 0:
            raise DataError(
                f"{path}: {quoted(key)} is not the id of a node. Remove it, or check data.nodes "
                "and data.id."
            )
        if not isinstance(indices, list) or not all(
            type(index) is int and 0 <= index < MAX_FEATURES for index in indices
        ):
            raise DataError(
                f"{path}: {quoted(key)} must have a list of feature indices, from 0 to "
                f"{MAX_FEATURES - 1:,}. For values, set data.feature_file to a .npy file."
            )
    owners = np.repeat(nodes, [len(indices) for indices in lists.values()])
    columns = np.array([index for indices in lists.values() for index in indices], np.int64)
    width = int(columns.max(initial=-1)) + 1 if width is None else width
    check_matrix(path, len(ids), width, _FEWER, len(columns))
    if not (seen := columns < width).all():
        notes.append(f"Ignored {(~seen).sum():,} indices in {path.name} that training never saw.")
    if absent := len(ids) - len(lists):
        notes.append(f"{absent:,} nodes are not in {path.name}, and have none of its features.")
    return compact(ones_at(owners[seen], columns[seen], (len(ids), width)))


def _load_json(path: Path) -> dict[str, Any]:
    def distinct(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
        found: dict[str, Any] = {}
        for key, value in pairs:
            if (key := key.strip().encode(errors="replace").decode()) in found:
                raise DataError(f"{path}: the id {quoted(key)} is listed twice. Keep one.")
            found[key] = value
        return found

    try:
        lists = json.loads(path.read_bytes(), object_pairs_hook=distinct)
    except (OSError, ValueError, RecursionError) as error:
        raise damaged(path, error) from error
    if not isinstance(lists, dict):
        raise DataError(f'{path} must map ids to feature indices, as in {{"a": [0, 17]}}.')
    return lists
