"""Importing torch and the rest quickly, in a process that is distgnn's own."""

import gc
import sys
from collections.abc import Iterator
from contextlib import contextmanager


@contextmanager
def first_imports() -> Iterator[None]:
    """Keep the garbage collector off what the imports make, now and at the interpreter's exit.

    It would search their half a million objects many times over, and they all live to the end.
    """
    if "torch" in sys.modules or not gc.isenabled():
        yield
        return
    gc.disable()
    try:
        yield
    finally:
        gc.freeze()
        gc.enable()
