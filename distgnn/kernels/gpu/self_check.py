"""A Triton kernel runs only after it has matched its reference on the device at hand."""

import warnings
from collections.abc import Callable, Sequence

import torch
from torch import Tensor

TOLERANCE = 1e-4
"""Relative to the largest value. TF32 would be off by ten times this."""

_passed: set[tuple[str, torch.device, int]] = set()
_failed: set[tuple[str, torch.device]] = set()


class KernelFallback(UserWarning):
    pass


def trusted(
    name: str, device: torch.device, width: int, check: Callable[[torch.device, int], None]
) -> bool:
    """Whether `check` passes. It runs once for each width, since each may compile to other code."""
    if (name, device) in _failed:
        return False
    if (name, device, width) not in _passed:
        try:
            # The caller may be inside a checkpoint, whose hooks must not see the check's tensors.
            plain = torch.autograd.graph.saved_tensors_hooks(Tensor.detach, lambda x: x)
            with torch.enable_grad(), plain:
                check(device, width)
        except torch.OutOfMemoryError:
            raise  # no fault of the kernel, and the torch form needs more
        except Exception as error:  # Triton's errors have no common base, and it may be missing
            _failed.add((name, device))
            reason = f"{type(error).__name__}: {error}".strip()
            message = f"The Triton kernel for {name} is not used on {device}; torch is slower"
            warnings.warn(f"{message}, but gives the same results. {reason}", KernelFallback, 2)
            return False
        _passed.add((name, device, width))
    return True


def samples(device: torch.device, *shapes: Sequence[int]) -> list[Tensor]:
    """Normal draws, the same each time, which leave torch's own generator as it was."""
    generator = torch.Generator().manual_seed(len(shapes))
    return [torch.randn(shape, generator=generator).to(device) for shape in shapes]


def compare(fused: Callable[..., Tensor], reference: Callable[..., Tensor], *given: Tensor) -> None:
    """Raise unless the result and its gradients match those of the reference in float64."""
    found = []
    for function, dtype in ((fused, torch.float32), (reference, torch.float64)):
        inputs = [x.detach().to(dtype).requires_grad_() for x in given]
        result = function(*inputs)
        direction = samples(result.device, result.shape)[0].to(dtype)
        found.append([result.detach(), *torch.autograd.grad(result, inputs, direction)])
    for actual, expected in zip(*found, strict=True):
        error, scale = float((actual - expected).abs().max()), float(expected.abs().max())
        if not error <= TOLERANCE * scale:
            raise ArithmeticError(f"it is off by {error:.1e} in values of up to {scale:.1e}")
