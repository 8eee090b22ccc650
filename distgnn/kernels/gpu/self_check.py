"""A Triton kernel runs only after it has matched its reference on the device at hand."""

import warnings

import torch
from torch import Tensor

from distgnn.kernels.backend import uses_triton
from distgnn.kernels.precision import mixed_precision

_passed: set[tuple[str, torch.device, tuple[int, ...]]] = set()
_failed: dict[tuple[str, torch.device], str] = {}
_on_trial: set[str] = set()
_NEEDS = "(Triton needs a C compiler, such as gcc or the one in CC, and Python's headers.)"


class KernelFallback(UserWarning):
    """A Triton kernel failed its self-check, and torch takes its place."""


def triton_serves(kernel: str, x: Tensor, *widths: int) -> bool:
    """Whether that kernel of `checks.CHECKS` is to be used for x.

    It is checked at the first use of each set of widths, since each may compile to other code.
    """
    if not uses_triton(x) or (kernel, x.device) in _failed:
        return False
    if (kernel, x.device, widths) in _passed or x.is_meta or kernel in _on_trial:
        return True
    if reason := _check(kernel, x.device, widths):
        warnings.warn(
            f"The Triton kernel for {kernel} is not used on {x.device}. torch gives the same "
            f"results, but is slower and can need twice the memory. {reason}",
            KernelFallback,
            2,
        )
    return not reason


def check_all(device: torch.device) -> dict[str, str | None]:
    """For each kernel, why it cannot be used on the device, or None if it can."""
    from distgnn.kernels.gpu.checks import CHECKS

    return {kernel: _check(kernel, device, ()) for kernel in CHECKS}


def _check(kernel: str, device: torch.device, widths: tuple[int, ...]) -> str | None:
    from distgnn.kernels.gpu.checks import CHECKS  # they call the operations that call this

    _on_trial.add(kernel)
    try:
        # The caller may be inside a checkpoint, whose hooks must not see the check's tensors.
        plain = torch.autograd.graph.saved_tensors_hooks(Tensor.detach, lambda x: x)
        with torch.enable_grad(), plain, mixed_precision(False):
            CHECKS[kernel](device, *widths)
        _passed.add((kernel, device, widths))
    except torch.OutOfMemoryError:
        raise  # no fault of the kernel, and torch would need more
    except ArithmeticError as error:
        _failed[kernel, device] = f"Its self-check failed: {error}."
    except Exception as error:  # Triton's errors have no common base, and it may be missing
        _failed[kernel, device] = f"{type(error).__name__}: {str(error).strip()} {_NEEDS}"
    finally:
        _on_trial.remove(kernel)
    return _failed.get((kernel, device))
