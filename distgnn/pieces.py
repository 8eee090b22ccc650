"""Work on more data than fits in memory: steps that are done in pieces, and arrays that spill.

Readers and stages call these functions anywhere. While a cache entry is built, its workspace
stores large results on disk and shares the pieces out. Otherwise all happens here, in memory.
"""

import tempfile
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from itertools import chain
from pathlib import Path
from typing import IO, Any, TypeVar

import numpy as np
from numpy.typing import DTypeLike, NDArray

BLOCK_BYTES = 1 << 25
MOST_HELD_BYTES = 1 << 27

Arrays = dict[str, NDArray[Any]]
Item = TypeVar("Item")


class Workspace:
    """Where a build works. This one has only the memory of this process."""

    disk: Path | None = None
    """The folder for scratch files."""
    device: str = "cpu"

    def map(
        self, step: str, function: Callable[[Item], Arrays], items: Iterable[Item]
    ) -> Iterator[Arrays]:
        return map(function, items)

    def require_room(self, size: int, with_pieces: bool = False) -> None:
        """Raise OSError unless the disk has room for so many more bytes.

        `with_pieces` says that they include the pieces, of which a killed build may have left some.
        """

    @contextmanager
    def active(self) -> Iterator[None]:
        token = _ACTIVE.set(self)
        try:
            yield
        finally:
            _ACTIVE.reset(token)


_ACTIVE = ContextVar[Workspace]("workspace")


def workspace() -> Workspace:
    return _ACTIVE.get(Workspace())


def map_pieces(
    step: str, function: Callable[[Item], Arrays], items: Iterable[Item]
) -> Iterator[Arrays]:
    """Yield `function(item)` for each item, in order. Both must pickle.

    The entry's key, the name of the `step` and an item's place must determine its result, since
    that may come from another process or from an earlier, killed build. Messages show
    the name's first word.
    """
    return workspace().map(step, function, items)


class Spool:
    """An array that grows by blocks of rows: in memory at first, and then in a scratch file."""

    def __init__(self, dtype: DTypeLike, *row_shape: int) -> None:
        self._dtype, self._row_shape, self._disk = dtype, row_shape, workspace().disk
        self._held, self._rows = bytearray(), 0
        self._file: IO[bytes] | None = None

    def __len__(self) -> int:
        return self._rows

    def append(self, block: NDArray[Any]) -> None:
        content = np.ascontiguousarray(block, self._dtype).reshape(-1).view(np.uint8).data
        self._rows += len(block)
        if self._file or (self._disk and len(self._held) + len(content) > MOST_HELD_BYTES):
            # It has no name, so it goes with its last map, even if the process is killed.
            self._file = self._file or tempfile.TemporaryFile(dir=self._disk)  # noqa: SIM115
            self._file.writelines([self._held, content])
            self._held.clear()
        else:
            self._held += content

    def array(self) -> NDArray[Any]:
        """Finish the array, which is writable."""
        shape = (self._rows, *self._row_shape)
        if not self._file:
            return np.frombuffer(self._held, self._dtype).reshape(shape)
        with self._file as file:
            file.flush()
            return np.asarray(np.memmap(file, self._dtype, "r+", shape=shape))


def joined(blocks: Iterable[NDArray[Any]], size: int = 0) -> NDArray[Any]:
    """Concatenate one block of rows or more, through a `Spool`. `size` is its bytes, if known."""
    if size > MOST_HELD_BYTES:
        workspace().require_room(size)
    first = next(blocks := iter(blocks))
    spool = Spool(first.dtype, *first.shape[1:])
    spool.append(first)
    for block in blocks:
        spool.append(block)
    return spool.array()


def zeros(shape: tuple[int, ...], dtype: DTypeLike) -> NDArray[Any]:
    """If it is mapped, its room is taken now: a full disk would crash a write through the map."""
    nothing = np.broadcast_to(np.zeros((), dtype), shape)
    if nothing.nbytes <= MOST_HELD_BYTES:
        return np.zeros(shape, dtype)
    return joined(row_blocks(nothing), nothing.nbytes)


def converted(array: NDArray[Any], dtype: DTypeLike) -> NDArray[Any]:
    """The array itself if it has this type, and else a copy through a `Spool`."""
    if array.dtype == dtype:
        return array
    blocks = (block.astype(dtype) for block in row_blocks(array))
    return joined(blocks, array.size * np.dtype(dtype).itemsize)


def taken(array: NDArray[Any], rows: NDArray[Any]) -> NDArray[Any]:
    """`array[rows]`, through a `Spool`."""
    size = len(rows) * array[:1].nbytes
    return joined((array[some] for some in np.array_split(rows, 1 + size // BLOCK_BYTES)), size)


def selected(array: NDArray[Any], codes: NDArray[Any], *wanted: int) -> NDArray[Any]:
    """The rows whose code is one of `wanted`, through a `Spool`."""
    return joined(array[some][np.isin(codes[some], wanted)] for some in spans(len(array)))


def places_of(codes: NDArray[Any], code: float) -> NDArray[Any]:
    """`np.flatnonzero(codes == code)`, through a `Spool`."""
    return joined(np.flatnonzero(codes[some] == code) + some.start for some in spans(len(codes)))


def distinct(blocks: Iterable[NDArray[Any]]) -> NDArray[Any]:
    """`np.unique` of one block of numbers or more, through a `Spool`."""
    values = joined(blocks)
    values.sort()
    later, earlier = values[1:], values[:-1]
    new = (later[some][later[some] != earlier[some]] for some in spans(len(later)))
    return joined(chain([values[:1]], new))


def beside(*matrices: NDArray[Any]) -> NDArray[Any]:
    """Join the columns of matrices, through a `Spool`."""
    size = sum(x.nbytes for x in matrices)
    blocks = (np.array_split(x, 1 + size // BLOCK_BYTES) for x in matrices)
    return joined(map(np.hstack, zip(*blocks, strict=True)), size)


def row_blocks(array: NDArray[Any]) -> Iterator[NDArray[Any]]:
    """Yield views of consecutive rows: at least one, even of an empty array."""
    step = max(1, BLOCK_BYTES // max(1, array[:1].nbytes))
    return (array[start : start + step] for start in range(0, max(1, len(array)), step))


def spans(rows: int) -> Iterator[slice]:
    """Cut narrow rows, such as edges, into blocks: at least one, even of no rows."""
    step = BLOCK_BYTES // 32  # which leaves room for a few temporary int64 in each row
    return (slice(start, min(start + step, rows)) for start in range(0, max(1, rows), step))


def ranges_of(before: NDArray[Any], size: int) -> list[range]:
    """Cut rows into ranges of about this size. `before[i]` is the size of the rows below i."""
    cuts = np.searchsorted(before, np.arange(size, before[-1], size))
    ends = np.unique([*cuts, len(before) - 1]).tolist()
    return list(map(range, [0, *ends], ends))
