"""Recording when tensors are allocated and freed."""

import weakref
from typing import Any, NamedTuple

import torch
from torch import Tensor
from torch.utils._python_dispatch import TorchDispatchMode

from distgnn.kernels import buffers

# What `buffers.empty` calls for a small tensor, and what `torch.from_numpy` does for a large one.
_FROM_POOL = (torch.ops.aten.new_empty.default, torch.ops.aten.lift_fresh.default)


class Event(NamedTuple):
    shape: tuple[int, ...]
    size: int
    """In bytes, and negative when they are freed."""
    address: int = 0
    pooled: bool = False
    """Whether its memory would stay in the CPU's pool after it is freed, if it were large."""


class AllocationTrace(TorchDispatchMode):
    """Lists the events of one device's tensors, those of backward and of the CPU's pool included.

    The meta device has no values, so whatever is read from it here is zero.
    """

    def __init__(self, device: torch.device) -> None:
        super().__init__()
        self.events: list[Event] = []
        self._device = device
        self._alive: weakref.WeakSet[torch.UntypedStorage] = weakref.WeakSet()

    @classmethod
    def _should_skip_dynamo(cls) -> bool:
        return False  # or torch imports its compiler, which takes seconds and some 150 MB

    def __torch_dispatch__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        kwargs = kwargs or {}
        if args and isinstance(args[0], Tensor) and args[0].is_meta:
            to_host = kwargs.get("device") == torch.device("cpu")
            if to_host or func is torch.ops.aten._local_scalar_dense.default:
                args = (torch.zeros_like(args[0], device="cpu"), *args[1:])
        result = func(*args, **kwargs)
        for tensor in result if isinstance(result, tuple | list) else [result]:
            if isinstance(tensor, Tensor) and tensor.layout == torch.strided:
                self._record(tensor, func in _FROM_POOL)
        return result

    def _record(self, tensor: Tensor, pooled: bool) -> None:
        storage = tensor.untyped_storage()
        if tensor.device.type == self._device.type and storage not in self._alive:
            self._alive.add(storage)
            pooled = pooled and tensor.is_cpu and not buffers.is_frugal()
            event = Event(tuple(tensor.shape), storage.nbytes(), storage.data_ptr(), pooled)
            self.events.append(event)
            weakref.finalize(storage, self.events.append, event._replace(size=-event.size))
