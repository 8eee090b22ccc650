"""Large CPU tensors from memory that is reused instead of going back to the system.

malloc maps every large block afresh, and faulting in its pages can take longer than the matrix
product that fills it. CUDA has a caching allocator of its own, so this is for the CPU alone.
"""

import bisect
import math
import mmap
import os
import re
import sys
import threading
import weakref
from collections import deque
from collections.abc import Sequence
from contextlib import suppress

import numpy as np
import torch
from torch import Tensor

SMALLEST_POOLED_BYTES = 1 << 20
_FRUGAL_BYTES = 1 << 26
# MAP_NORESERVE. Without it, Linux counts the arenas as memory in use, and refuses to fork.
_NO_RESERVE = 0x4000 if sys.platform == "linux" else 0


class Arena:
    """First-fit allocation in one range of addresses. Only touched pages take up memory."""

    def __init__(self, size: int) -> None:
        flags = mmap.MAP_PRIVATE | mmap.MAP_ANONYMOUS | _NO_RESERVE
        self._memory = mmap.mmap(-1, size, flags=flags)
        with suppress(AttributeError, OSError):  # not every system has huge pages
            self._memory.madvise(mmap.MADV_HUGEPAGE)
        self._free = [(0, size)]
        # Finalisers can run in the middle of `take`, so they only queue what they return.
        self._returned: deque[tuple[int, int]] = deque()
        self._lock = threading.Lock()

    def take(self, shape: Sequence[int], dtype: torch.dtype) -> Tensor | None:
        """A tensor whose memory comes back when its last view dies; None if nothing fits."""
        size = -(-math.prod(shape) * dtype.itemsize // mmap.PAGESIZE) * mmap.PAGESIZE
        with self._lock:
            self._merge_returned()
            fits = (i for i, (start, end) in enumerate(self._free) if end - start >= size)
            if (slot := next(fits, None)) is None:
                return None
            start, end = self._free.pop(slot)
            if start + size < end:
                self._free.insert(slot, (start + size, end))
        plain = dtype == torch.float32
        block = np.ndarray(shape if plain else size, "f" if plain else "B", self._memory, start)
        weakref.finalize(block, self._returned.append, (start, start + size))
        if plain:
            return torch.from_numpy(block)
        # `data` makes it the sole owner of its storage, and no view. Only into such a tensor does
        # autograd add gradients in place.
        return torch.from_numpy(block).view(dtype)[: math.prod(shape)].view(shape).data

    def trim(self) -> None:
        with self._lock:
            self._merge_returned()
            for start, end in self._free:
                self._memory.madvise(mmap.MADV_DONTNEED, start, end - start)

    def _merge_returned(self) -> None:
        while self._returned:
            start, end = self._returned.pop()
            slot = bisect.bisect(self._free, (start, end))
            if slot < len(self._free) and self._free[slot][0] == end:
                end = self._free.pop(slot)[1]
            if slot > 0 and self._free[slot - 1][1] == start:
                slot -= 1
                start = self._free.pop(slot)[0]
            self._free.insert(slot, (start, end))


class _Pool:
    """Two arenas, so that a small tensor never splits the gap that a large one will need again."""

    def __init__(self) -> None:
        self.frugal, self._largest = False, 0
        self._arenas: list[Arena] = []
        with suppress(OSError):  # where address space is limited, torch allocates as usual
            self._arenas = [Arena(os.sysconf("SC_PHYS_PAGES") * mmap.PAGESIZE) for _ in range(2)]

    def take(self, shape: Sequence[int], dtype: torch.dtype) -> Tensor | None:
        size = math.prod(shape) * dtype.itemsize
        if size < SMALLEST_POOLED_BYTES or not self._arenas:
            return None
        self._largest = max(self._largest, size)
        tensor = self._arenas[size > self._largest / 4].take(shape, dtype)
        if self.frugal and size >= _FRUGAL_BYTES:
            self.trim()
        return tensor

    def trim(self) -> None:
        for arena in self._arenas:
            arena.trim()


_pool = _Pool()


def empty(shape: Sequence[int], like: Tensor) -> Tensor:
    """An uninitialised, contiguous tensor with the dtype and device of `like`."""
    pooled = _pool.take(tuple(shape), like.dtype) if like.device.type == "cpu" else None
    return like.new_empty(tuple(shape)) if pooled is None else pooled


def is_out_of_memory(error: BaseException) -> bool:
    refused = isinstance(error, MemoryError | torch.OutOfMemoryError)
    return refused or bool(re.search("allocate memory|size calculation overflowed", str(error)))


def be_frugal(frugal: bool) -> None:
    """Whether to hold no more memory than live tensors need, at the price of page faults."""
    _pool.frugal = frugal


def is_frugal() -> bool:
    return _pool.frugal


def trim() -> None:
    """Give the memory of all dead tensors back to the system."""
    _pool.trim()
