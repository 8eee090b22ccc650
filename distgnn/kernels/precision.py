"""Mixed precision: bfloat16 for the operands of dense products and for rows that travel.

Whatever is stored or summed stays float32.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache

import torch
from torch import Tensor

# Not thread-local, as autocast is: a GPU's backward runs on another thread.
_mixed = False


@contextmanager
def mixed_precision(enabled: bool = True) -> Iterator[None]:
    """Round operands to bfloat16, or to nothing: a script or an image may have allowed TF32."""
    global _mixed
    try:
        allowed = torch.get_float32_matmul_precision()
    except RuntimeError:  # TF32 is allowed for one backend only
        allowed = "high"
    before, _mixed = _mixed, enabled
    torch.set_float32_matmul_precision("highest")
    try:
        yield
    finally:
        _mixed = before
        torch.set_float32_matmul_precision(allowed)


def is_mixed_precision() -> bool:
    return _mixed


def narrowed(x: Tensor) -> Tensor:
    return x.bfloat16() if _mixed and x.dtype == torch.float32 else x


def operands(a: Tensor, b: Tensor) -> tuple[Tensor, Tensor]:
    """The two sides of a product, rounded. They stay bfloat16 only where that sums to float32."""
    narrow = narrowed(a), narrowed(b)
    if narrow[0] is a or (a.numel() and b.numel() and multiplies_bfloat16(a.device)):
        return narrow
    return narrow[0].float(), narrow[1].float()


@cache
def multiplies_bfloat16(device: torch.device) -> bool:
    """Whether `mm` takes bfloat16 to float32 there: from Ampere and torch 2.8 on."""
    recent = device.type == "cuda" and torch.cuda.get_device_capability(device) >= (8, 0)
    return recent and "dtype_out" in torch.ops.aten.mm.overloads()
