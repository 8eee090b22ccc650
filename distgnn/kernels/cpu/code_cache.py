"""numba's cache of machine code, made so that trouble with it costs only a compilation."""

from contextlib import suppress
from typing import Any

import numba
from numba.core.caching import FunctionCache

from distgnn.scratch import private_folder


def cached(dispatcher: Any) -> Any:
    """As numba's `cache=True`. Where no folder can be written, each process compiles for itself."""
    with suppress(OSError, RuntimeError):
        dispatcher._cache = _TolerantCache(dispatcher.py_func)
    return dispatcher


class _TolerantCache(FunctionCache):
    def __init__(self, function: Any) -> None:
        try:
            super().__init__(function)
        except RuntimeError:  # both the install and the home are read-only
            usual = numba.config.CACHE_DIR
            numba.config.CACHE_DIR = str(private_folder() / "kernels")
            try:
                super().__init__(function)
            finally:
                numba.config.CACHE_DIR = usual

    def load_overload(self, signature: Any, context: Any) -> Any:
        try:
            return super().load_overload(signature, context)
        except Exception:  # a damaged pickle can raise anything
            with suppress(OSError):
                self.flush()
            return None

    def save_overload(self, signature: Any, compiled: Any) -> None:
        with suppress(Exception):  # a full disk, or a damaged index that could not be replaced
            super().save_overload(signature, compiled)
