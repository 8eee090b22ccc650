"""Planetoid's Python 2 pickles, read without letting a file choose what code runs."""

import pickle
from collections import defaultdict
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from distgnn.data.checks import damaged
from distgnn.errors import DataError

# 4 GB as float32. The largest Planetoid matrix has a hundredth as many entries.
_MOST_ENTRIES = 1 << 30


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


class _Refused(Exception):
    pass


class _Unpickler(pickle.Unpickler):
    def find_class(self, module: str, name: str) -> Any:
        if (module, name) not in _ALLOWED:
            raise _Refused(f"{module}.{name}")
        return _ALLOWED[module, name]


def load(path: Path) -> object:
    try:
        with path.open("rb") as file:
            return _Unpickler(file, encoding="latin1").load()
    except _Refused as error:
        raise DataError(
            f"{path} asks for {error}, which Planetoid's files do not use, so it was not loaded. "
            "Take the file from the set's publisher."
        ) from None
    except Exception as error:  # a damaged pickle can raise almost anything
        raise damaged(path, error) from error


def load_matrix(path: Path) -> NDArray[Any]:
    """A dense or CSR matrix, as dense float32."""
    matrix = load(path)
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
        and all(type(size) is int and 0 <= size <= _MOST_ENTRIES for size in shape)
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
    if rows * width > _MOST_ENTRIES:
        raise damaged(path, f"its sparse matrix claims a size of {rows:,} x {width:,}")
    dense = np.zeros(shape, np.float32)
    np.add.at(dense, (np.repeat(np.arange(rows), np.diff(starts)), columns), values)
    return dense
