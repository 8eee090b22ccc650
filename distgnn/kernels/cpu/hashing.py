"""The 32-bit hash behind all counter-based randomness."""

from typing import Any

import numpy as np

from distgnn.kernels.cpu.compile import inline

# From Chris Wellons' search for low-bias integer hashes ("lowbias32").
MULTIPLIERS = (0x7FEB352D, 0x846CA68B)


@inline
def mix(value: Any) -> Any:
    # numba widens every result to 64 bits; narrowing each step lets LLVM use 32-bit lanes.
    x = np.uint32(value)
    x = np.uint32(np.uint32(x ^ (x >> np.uint32(16))) * np.uint32(MULTIPLIERS[0]))
    x = np.uint32(np.uint32(x ^ (x >> np.uint32(15))) * np.uint32(MULTIPLIERS[1]))
    return np.uint32(x ^ (x >> np.uint32(16)))
