"""Launching Triton kernels, and the sizes that they are launched with."""

import math
import os
from collections.abc import Sequence
from functools import cache
from importlib import import_module
from pathlib import Path
from typing import Any

import torch
from torch import Tensor

from distgnn.scratch import private_folder


def launch(
    kernel: str, grid: tuple[int, ...], results: Sequence[Tensor], *arguments: Any, **options: Any
) -> None:
    """Run `kernel`, given as "module.function". It writes to `results` and to nothing else."""
    if results[0].is_meta:
        on_meta(kernel, results, arguments)
    elif all(grid):
        _load(kernel)[grid](*results, *arguments, **options)


def on_meta(kernel: str, results: Sequence[Tensor], arguments: Sequence[Any]) -> None:
    """Nothing runs on the `meta` device. A measurement may listen here."""


@cache
def _load(kernel: str) -> Any:
    if not os.access(os.environ.get("TRITON_HOME") or Path.home(), os.W_OK):
        os.environ.setdefault("TRITON_CACHE_DIR", str(private_folder() / "triton"))
    module, name = kernel.split(".")
    return getattr(import_module(f"distgnn.kernels.gpu.{module}_triton"), f"{name}_kernel")


def tiles(size: int, tile: int) -> int:
    return -(-size // tile)


def tile_for(size: int, most: int) -> int:
    """The smallest power of two from 16 to `most` that covers `size`, or else `most`."""
    return min(max(1 << (size - 1).bit_length(), 16), most)


def aligned(*sizes: int) -> tuple[int, ...]:
    """The sizes in units of 1, 2 or 4 values, and then that unit.

    A kernel that multiplies them back loads whole vectors, and compiles once for all such sizes.
    """
    unit = math.gcd(4, *sizes)
    return *(size // unit for size in sizes), unit


def dense_rows(x: Tensor) -> Tensor:
    """x with adjacent columns. A gradient may be a broadcast or transposed view."""
    return x if x.stride(1) == 1 else x.contiguous()


@cache
def has_fast_tf32(device: torch.device) -> bool:
    """Whether three TF32 products beat one in float32, as on data-centre GPUs from the A100 on."""
    if device.type != "cuda":
        return True
    major, minor = torch.cuda.get_device_capability(device)
    return torch.version.hip is None and ((major, minor) == (8, 0) or major in (9, 10))
