"""Streaming hops that are too large for the device from pinned host memory."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any

import torch
from torch import Tensor

# Training, evaluation and prediction may each keep their targets' hops.
_RESIDENT_SHARE = 0.2


def device_budget(device: torch.device) -> float | None:
    """Return the most bytes of hops that one view keeps on this device, or None on a CPU."""
    if device.type != "cuda":
        return None
    return _RESIDENT_SHARE * torch.cuda.get_device_properties(device).total_memory


class HopStream:
    """Host tensors, copied to the device in turn, with double buffering."""

    def __init__(self, stacks: Iterable[Tensor], device: torch.device) -> None:
        self._stacks = [x.pin_memory() if device.type == "cuda" else x for x in stacks]
        self._device, self._streams = device, torch.get_device_module(device)
        self._side = self._streams.Stream()

    def __iter__(self) -> Iterator[Tensor]:
        """Yield each tensor on the device. It is overwritten once the next is asked for."""
        stacks, main = self._stacks, self._streams.current_stream()
        size = max(stack.numel() for stack in stacks)
        slots = [stacks[0].new_empty(size, device=self._device) for _ in range(2)]

        def fetch(index: int) -> Tensor:
            slot = slots[index % 2][: stacks[index].numel()].view(stacks[index].shape)
            self._side.wait_stream(main)  # the work queued so far may still read this slot
            with self._streams.stream(self._side):
                return slot.copy_(stacks[index], non_blocking=True)

        coming = fetch(0)
        try:
            for index in range(1, len(stacks) + 1):
                main.wait_stream(self._side)
                arrived = coming
                if index < len(stacks):
                    coming = fetch(index)
                yield arrived
        finally:
            main.wait_stream(self._side)  # no copy may outlive its slot


def map_stream(
    function: Callable[..., Tensor], stream: HopStream, parameters: Sequence[Tensor]
) -> Tensor:
    """function(stack, *parameters) for each stack, joined. Backward streams them all again."""
    return _MapStream.apply(function, stream, *parameters)


class _MapStream(torch.autograd.Function):
    @staticmethod
    def forward(
        ctx: Any, function: Callable[..., Tensor], stream: HopStream, *parameters: Tensor
    ) -> Tensor:
        parts = [function(stack, *parameters) for stack in stream]
        ctx.save_for_backward(*parameters)
        ctx.function, ctx.stream, ctx.lengths = function, stream, [len(part) for part in parts]
        return torch.cat(parts)

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor | None, ...]:
        parameters = [parameter.detach().requires_grad_() for parameter in ctx.saved_tensors]
        for stack, part in zip(ctx.stream, grad.split(ctx.lengths), strict=True):
            with torch.enable_grad():
                ctx.function(stack, *parameters).backward(part, inputs=parameters)
        return None, None, *(parameter.grad for parameter in parameters)
