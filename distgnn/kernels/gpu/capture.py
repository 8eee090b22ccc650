"""Capturing a function's GPU work as a CUDA graph."""

import gc
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager

import torch
from torch import Tensor

# A CUDA graph keeps its memory from all other work, and a large step gains nothing from one.
_MOST_SHARE = 1 / 8


def suits_capture(device: torch.device) -> bool:
    """Whether it is a GPU on which the work so far has been small."""
    if device.type != "cuda":
        return False
    total = torch.cuda.get_device_properties(device).total_memory
    return bool(torch.cuda.max_memory_allocated(device) <= _MOST_SHARE * total)


def capture(work: Callable[[], Tensor], device: torch.device) -> Callable[[], Tensor]:
    """Do the work once, and return a function that does it again on the same tensors.

    That repeats only what ran on the GPU, with the Python numbers of now.
    """
    gc.collect()  # an old autograd graph would add its gradients on the stream that it began on
    graph, stream = torch.cuda.CUDAGraph(), torch.cuda.Stream(device)
    torch.cuda.synchronize(device)
    try:
        # After a failure, `torch.cuda.graph` does not go back to the stream that it found.
        with torch.cuda.stream(stream):
            # Libraries set each stream up at its first use. A wait is better found now too, since
            # one within a capture can leave torch's allocator unable to free its cache.
            with _refusing_waits():
                work()
            with torch.cuda.graph(graph, stream=stream, capture_error_mode="thread_local"):
                result = work()
    finally:
        torch.cuda.synchronize(device)

    def replay() -> Tensor:
        graph.replay()
        return result.clone()

    return replay


@contextmanager
def _refusing_waits() -> Iterator[None]:
    before = torch.cuda.get_sync_debug_mode()
    with warnings.catch_warnings(action="ignore"):  # torch calls this mode a prototype
        torch.cuda.set_sync_debug_mode("error")
        try:
            yield
        finally:
            torch.cuda.set_sync_debug_mode(before)
