"""numba's cache of machine code, made so that trouble with it costs only a compilation."""

import os
import stat
import tempfile
from contextlib import suppress
from pathlib import Path
from typing import Any

import numba
from numba.core.caching import FunctionCache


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
            usual, numba.config.CACHE_DIR = numba.config.CACHE_DIR, str(_private_folder())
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


def _private_folder() -> Path:
    """A temporary folder that only this user can write, since the code in it will be run."""
    folder = Path(tempfile.gettempdir()) / f"distgnn-kernels-{os.getuid()}"
    folder.mkdir(0o700, exist_ok=True)
    status = folder.lstat()
    if status.st_uid != os.getuid() or not stat.S_ISDIR(status.st_mode) or status.st_mode & 0o022:
        raise PermissionError(f"Others can write {folder}")
    return folder
