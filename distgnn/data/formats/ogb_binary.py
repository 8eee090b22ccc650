"""The arrays of OGB's binary layout, raw/data.npz and raw/node-label.npz.

They are zipped, and may be larger than memory, so each is unpacked block by block into a `Spool`.
"""

import math
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from distgnn import pieces
from distgnn.data.checks import RESTORE, check_finite, check_nodes, damaged
from distgnn.errors import DataError

GRAPH, LABELS = "data.npz", "node-label.npz"


def read_sizes(path: Path) -> tuple[int, int]:
    """The numbers of nodes and edges."""
    nodes, edges = (_read(path, f"num_{what}_list", np.int64) for what in ("nodes", "edges"))
    if nodes.size != 1 or edges.size != 1:
        raise DataError(
            f"{path} lists {max(nodes.size, edges.size):,} graphs, but the binary layout is read "
            "only for the nodes of one. Save a collection in OGB's layout of .csv.gz tables."
        )
    check_nodes(path, nodes.item())
    return nodes.item(), edges.item()


def read_labels(path: Path, nodes: int) -> NDArray[Any]:
    """float64 [nodes, labels], with NaN where there is none."""
    return _rows(path, "node_label", nodes, np.float64)


def read_edges(path: Path, nodes: int, count: int) -> NDArray[Any]:
    """int32 [edges, 2], in whichever order of memory the file has."""
    if (shape := _shape(path, "edge_index")) != (2, count):
        raise DataError(
            f"{path}: edge_index has shape {list(shape)}, but num_edges_list calls for "
            f"[2, {count}]. {RESTORE}"
        )
    return _read(path, "edge_index", np.int32, nodes).T


def read_features(path: Path, key: str, rows: int) -> NDArray[Any] | None:
    """float32 [rows, width], if the file has this array."""
    with _opened(path) as archive:
        if f"{key}.npy" not in archive.namelist():
            return None
    values = _rows(path, key, rows, np.float32)
    check_finite(f"{path}, {key}", values)
    return values


def _rows(path: Path, key: str, rows: int, dtype: type) -> NDArray[Any]:
    if (shape := _shape(path, key))[:1] != (rows,) or len(shape) > 2:
        raise DataError(
            f"{path}: {key} has shape {list(shape)}, but {GRAPH} calls for [{rows}, columns]. "
            f"{RESTORE}"
        )
    values = _read(path, key, dtype)
    return values if values.ndim == 2 else values[:, None]


def _shape(path: Path, key: str) -> tuple[int, ...]:
    with _member(path, key) as (_, shape, _, _):
        return shape


def _read(path: Path, key: str, dtype: type, nodes: int | None = None) -> NDArray[Any]:
    """Unpack an array as this type. With `nodes`, its values are the ends of edges."""
    with _member(path, key) as (file, shape, order, stored):
        whole = np.dtype(dtype).kind == "i"
        if stored.kind not in ("iu" if whole else "biuf"):
            expected = "integers" if whole else "numbers"
            raise DataError(f"{path}: {key} holds {stored}. Save it as {expected}.")
        spool, step = pieces.Spool(dtype), pieces.BLOCK_BYTES // 8
        while count := min(step, math.prod(shape) - len(spool)):
            block = np.frombuffer(file.read(count * stored.itemsize), stored, count)
            # Before the cast, which would wrap a large number around.
            if nodes and (block.min() < 0 or block.max() >= nodes):
                place = int(np.argmax((block < 0) | (block >= nodes)))
                edge = np.unravel_index(len(spool) + place, shape, order)[1]
                raise DataError(
                    f"{path}, {key}, column {edge + 1}: node {block[place]} does not exist. There "
                    f"are {nodes:,} nodes, numbered from 0 to {nodes - 1}. Correct the edge."
                )
            with np.errstate(over="ignore"):
                spool.append(block)
        if file.read(1):  # zipfile compares the checksum only at the end
            raise damaged(path, f"{key} is longer than its header says")
    return spool.array().reshape(shape, order=order)


@contextmanager
def _member(path: Path, key: str) -> Iterator[tuple[Any, tuple[int, ...], Any, np.dtype[Any]]]:
    """Yield the open array after its header, with its shape, its order in memory and its type."""
    with _opened(path) as archive:
        if f"{key}.npy" not in archive.namelist():
            raise DataError(f"{path} has no array {key!r}. {RESTORE}")
        with archive.open(f"{key}.npy") as file:
            np.lib.format.read_magic(file)
            shape, fortran, stored = np.lib.format.read_array_header_1_0(file)
            yield file, shape, "F" if fortran else "C", stored


@contextmanager
def _opened(path: Path) -> Iterator[zipfile.ZipFile]:
    # Not OSError as a whole: a full scratch disk is no fault of the file's.
    try:
        with zipfile.ZipFile(path) as archive:
            yield archive
    except (zipfile.BadZipFile, zlib.error, EOFError, NotImplementedError, ValueError) as error:
        raise damaged(path, error) from error
