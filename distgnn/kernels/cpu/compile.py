"""How loops are compiled. Machine code is cached on disk between runs."""

from collections.abc import Callable
from typing import Any, cast

import numba
from numpy.typing import NDArray

from distgnn.kernels.backend import start_pool
from distgnn.kernels.cpu.code_cache import cached

Array = NDArray[Any]
Loop = Callable[..., Any]

# Not all of fastmath: NaN must survive the kernels, so that a diverged run is noticed.
_FLAGS = {"fastmath": {"contract", "reassoc", "nsz"}, "error_model": "numpy"}

prange: Callable[..., range] = numba.prange


def parallel(function: Loop) -> Loop:
    """An entry point, in which `prange` loops, and nothing else, run on all threads."""
    # numba empties the dictionary that it is given, so each function gets its own.
    only_prange = dict.fromkeys(
        ["comprehension", "reduction", "inplace_binop", "setitem", "numpy", "stencil", "fusion"],
        False,
    )
    loop: Any = cached(numba.njit(nogil=True, parallel=only_prange, **_FLAGS)(function))
    compile_or_load = loop.compile

    def with_the_pool_started(signature: Any) -> Any:
        start_pool()
        return compile_or_load(signature)

    loop.compile = with_the_pool_started
    return cast(Loop, loop)


def serial(function: Loop) -> Loop:
    """An entry point on one thread."""
    return cached(numba.njit(nogil=True, **_FLAGS)(function))


def inline(function: Loop) -> Loop:
    """A part of an entry point."""
    return numba.njit(forceinline=True, no_cpython_wrapper=True, **_FLAGS)(function)
