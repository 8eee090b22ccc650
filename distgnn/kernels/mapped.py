"""Between tensors and read-only arrays that are mapped from disk."""

import mmap
import warnings
from typing import Any

import torch
from numpy.typing import NDArray
from torch import Tensor

# torch never unpins a block, so a larger array, which is sent only once, waits instead.
_MOST_PINNED_BYTES = 1 << 28


def borrow(source: NDArray[Any]) -> Tensor:
    """The same memory as a tensor, which must not be written to."""
    with warnings.catch_warnings(action="ignore"):  # torch has no read-only tensors, and says so
        return torch.from_numpy(source)


def upload(source: NDArray[Any], device: torch.device) -> Tensor:
    """The array on the device. From pinned memory, the copy does not wait for queued work."""
    tensor = torch.from_numpy(source)
    if device.type == "cuda" and 0 < source.nbytes <= _MOST_PINNED_BYTES:
        return tensor.pin_memory().to(device, non_blocking=True)
    return tensor.to(device)


def read_rows(source: NDArray[Any], ids: NDArray[Any], out: Tensor) -> None:
    """out = source[ids], on any device and in any dtype."""
    table = borrow(source)
    if out.device.type == "cpu" and out.dtype == table.dtype:
        torch.index_select(table, 0, borrow(ids), out=out)
    else:
        rows = table.index_select(0, borrow(ids))
        pinned = out.is_cuda and 0 < rows.nbytes <= _MOST_PINNED_BYTES // 16  # a batch's, say
        out.copy_(rows.pin_memory() if pinned else rows, non_blocking=pinned)


def forget(source: NDArray[Any]) -> None:
    """Take a mapped file's pages out of this process. They come back if they are read again."""
    owner: Any = source
    while owner is not None and not isinstance(owner, mmap.mmap):
        owner = getattr(owner, "base", None)
    if owner is not None:
        owner.madvise(mmap.MADV_DONTNEED)
