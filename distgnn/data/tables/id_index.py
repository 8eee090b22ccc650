"""Finds the numbers of nodes by their ids. Arrow would hash all ids again for each batch."""

from functools import cached_property
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from distgnn.data.tables.cells import plain_ids
from distgnn.kernels.cpu.ids import look_up

_FULLEST = 0.7


class IdIndex:
    def __init__(self, ids: pa.Array) -> None:
        self.ids = ids.cast(pa.large_string())
        self._enter(len(ids))

    def __reduce__(self) -> tuple[type, tuple[pa.Array]]:
        return IdIndex, (self.ids,)  # the table is larger, and soon made again

    def find(self, ends: pa.Array) -> NDArray[Any]:
        """int32: each end's number, by its own spelling or else by its plain one, or -1."""
        found = self._look_up(ends)
        if found.min(initial=0) >= 0:
            return found
        return np.where(found < 0, self._plain._look_up(plain_ids(ends)), found)

    def add(self, distinct: pa.Array) -> NDArray[Any]:
        """Return the numbers of these ids. New ones get the next numbers."""
        found, before = self._look_up(distinct), len(self.ids)
        if len(new := np.flatnonzero(found < 0)):
            found[new] = np.arange(before, before + len(new))
            self.ids = pa.concat_arrays([self.ids, distinct.take(new)])
            if len(self.ids) > self._room:
                self._enter(len(self.ids) * 3 // 2)
            else:
                self._look_up(self.ids[before:], before)
        return found

    @cached_property
    def _plain(self) -> "IdIndex":
        return self if (plain := plain_ids(self.ids)) is self.ids else IdIndex(plain)

    def _enter(self, room: int) -> None:
        self._room, self._table = room, np.zeros(2 * (int(room / _FULLEST) + 1), np.int64)
        self._look_up(self.ids, 0)

    def _look_up(self, texts: pa.Array, first: int = -1) -> NDArray[Any]:
        return np.asarray(look_up(self._table, *buffers_of(self.ids), *buffers_of(texts), first))


def buffers_of(texts: pa.LargeStringArray) -> tuple[NDArray[Any], NDArray[Any]]:
    """The offsets and the bytes, without a copy. Always read-only, so numba compiles once."""
    _, offsets, text = (memoryview(buffer or b"").toreadonly() for buffer in texts.buffers())
    if not len(texts):
        return np.frombuffer(bytes(8), np.int64), np.frombuffer(text, np.uint8)
    starts = np.frombuffer(offsets, np.int64, len(texts) + 1, 8 * texts.offset)
    return starts, np.frombuffer(text, np.uint8, starts[-1])


def texts_of(offsets: NDArray[Any], text: NDArray[Any]) -> pa.Array:
    """The inverse of `buffers_of`."""
    return pa.LargeStringArray.from_buffers(len(offsets) - 1, *map(pa.py_buffer, (offsets, text)))
