"""How loops are compiled. Machine code is cached on disk between runs."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from inspect import signature as signature_of
from typing import Any, cast

import numba
from numpy.typing import NDArray

from distgnn.kernels.backend import start_pool
from distgnn.kernels.cpu.code_cache import cached

Array = NDArray[Any]
Loop = Callable[..., Any]

# Not all of fastmath: NaN must survive the kernels, so that a diverged run is noticed.
_FLAGS: dict[str, Any] = {"fastmath": {"contract", "reassoc", "nsz"}, "error_model": "numpy"}
_FLAGS["no_cfunc_wrapper"] = True  # a second copy of each loop, for callers in C
_postponed: dict[tuple[Loop, Any], None] | None = None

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
        if _postponed is not None and _only_fills_reals(function, signature):
            _postponed[compile_or_load, signature] = None
            return lambda *_: None
        return compile_or_load(signature)

    loop.compile = with_the_pool_started
    return cast(Loop, loop)


@contextmanager
def compiling_in_reverse() -> Iterator[None]:
    """Skip the loops that only fill in reals, so results are void. Then compile them, last first.

    Another process that needs the same loops starts from the first, and the two meet halfway.
    """
    global _postponed
    postponed = _postponed = dict[tuple[Loop, Any], None]()
    try:
        yield
    finally:
        _postponed = None
        for compile_or_load, signature in reversed(postponed):
            compile_or_load(signature)


def _only_fills_reals(function: Loop, signature: Any) -> bool:
    """Indices are never left void, since the next loop would follow them out of its arrays."""
    declared = signature_of(function)
    given = dict(zip(declared.parameters, signature, strict=True))
    kind = getattr(given.get("out", given.get("outs")), "dtype", None)
    return declared.return_annotation is None and isinstance(kind, numba.types.Float)


def serial(function: Loop) -> Loop:
    """An entry point on one thread."""
    return cached(numba.njit(nogil=True, **_FLAGS)(function))


def inline(function: Loop) -> Loop:
    """A part of an entry point."""
    return numba.njit(forceinline=True, no_cpython_wrapper=True, **_FLAGS)(function)
