"""Counter-based randomness: a draw is a hash of what it is for, and there is no state.

So a draw depends on neither the partition nor a restart, and need not be stored for backward.
"""

from dataclasses import dataclass
from hashlib import blake2b
from typing import Any, TypeVar

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from distgnn.kernels.cpu.hashing import MULTIPLIERS

_LOW_32 = 0xFFFFFFFF
Integers = TypeVar("Integers", Tensor, NDArray[Any])


def random_key(*parts: int | str) -> int:
    """A 32-bit key that names one family of draws, such as (seed, step, layer)."""
    return int.from_bytes(blake2b(repr(parts).encode(), digest_size=4).digest(), "little")


def mix(x: Integers) -> Integers:
    """A bijective hash of the low 32 bits of int64 values; the same as `cpu.hashing.mix`."""
    x = x & _LOW_32
    x = ((x ^ (x >> 16)) * MULTIPLIERS[0]) & _LOW_32
    x = ((x ^ (x >> 15)) * MULTIPLIERS[1]) & _LOW_32
    return x ^ (x >> 16)


def columns_key(key: int) -> int:
    return random_key(key, "columns")


def column_salts(key: int, width: int, device: torch.device) -> Tensor:
    if device.type == "cpu":  # on so few numbers, numpy is several times as fast
        return torch.from_numpy(mix(mix(np.arange(width, dtype=np.int64)) + columns_key(key)))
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
    device_keys: Tensor | None = None
    """If given, it stands for `keys`. A captured step would keep Python's numbers for good."""

    @property
    def keys(self) -> tuple[int, int]:
        """That of the rows, and that of the columns."""
        return self.key, columns_key(self.key)

    def seeds_and_salts(self, width: int) -> tuple[Tensor, Tensor]:
        """An element's random bits are the mix of its row's seed plus its column's salt."""
        rows, columns = self.keys if self.device_keys is None else self.device_keys
        return mix(self.ids ^ rows), mix(mix(torch.arange(width, device=self.ids.device)) + columns)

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
        seeds, salts = self.seeds_and_salts(x.shape[1])
        return x * (mix(seeds[:, None] + salts) >= self.threshold) * self.gain
