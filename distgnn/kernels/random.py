"""Counter-based randomness: a draw is a hash of what it is for, and there is no state.

So a draw depends on neither the partition nor a restart, and need not be stored for backward.
"""

from dataclasses import dataclass
from hashlib import blake2b
from typing import Any

import torch
from numpy.typing import NDArray
from torch import Tensor

from distgnn.kernels.cpu.hashing import MULTIPLIERS

_LOW_32 = 0xFFFFFFFF


def random_key(*parts: int | str) -> int:
    """A 32-bit key that names one family of draws, such as (seed, step, layer)."""
    return int.from_bytes(blake2b(repr(parts).encode(), digest_size=4).digest(), "little")


def mix(x: Tensor) -> Tensor:
    """A bijective hash of the low 32 bits of int64 values; the same as `cpu.hashing.mix`."""
    x = x & _LOW_32
    x = ((x ^ (x >> 16)) * MULTIPLIERS[0]) & _LOW_32
    x = ((x ^ (x >> 15)) * MULTIPLIERS[1]) & _LOW_32
    return x ^ (x >> 16)


def columns_key(key: int) -> int:
    return random_key(key, "columns")


def column_salts(key: int, width: int, device: torch.device) -> Tensor:
    return mix(mix(torch.arange(width, device=device)) + columns_key(key))


def random_bits(key: int, ids: Tensor, width: int) -> Tensor:
    """Uniform 32-bit integers, a function of (key, id, column).  [n] → [n, width]"""
    return mix(mix(ids ^ key)[:, None] + column_salts(key, width, ids.device))


def random_parts(key: int, ids: NDArray[Any], parts: int) -> NDArray[Any]:
    """Draw one of `parts` parts for each id, on the host."""
    return (random_bits(key, torch.tensor(ids, dtype=torch.int64), 1)[:, 0] * parts >> 32).numpy()


@dataclass(frozen=True)
class Dropout:
    """One draw of a dropout mask, whose rows belong to `ids`."""

    rate: float
    key: int
    ids: Tensor

    @property
    def threshold(self) -> int:
        """An element is kept if its random bits reach this."""
        return int(self.rate * 2**32)

    @property
    def gain(self) -> float:
        return 1 / (1 - self.rate)

    def check_rows(self, x: Tensor) -> None:
        if self.ids.shape[0] != x.shape[0]:
            raise ValueError(f"{len(self.ids)} ids for {len(x)} rows")

    def reference(self, x: Tensor) -> Tensor:
        if not self.rate:
            return x
        return x * (random_bits(self.key, self.ids, x.shape[1]) >= self.threshold) * self.gain
