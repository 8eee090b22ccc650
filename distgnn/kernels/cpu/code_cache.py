"""numba's cache of machine code, made so that trouble with it costs only a compilation."""

from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager, suppress
from functools import cache, partial
from hashlib import sha256
from pathlib import Path
from threading import Event
from typing import Any

import numba
from filelock import FileLock
from numba.core import event
from numba.core.caching import FunctionCache
from numba.core.compiler_lock import global_compiler_lock
from numba.core.runtime import rtsys

from distgnn.progress import Progress
from distgnn.scratch import private_folder
from distgnn.signals import deferred_signals

_LONGEST_WAIT = 120  # seconds
_SOURCES = Path(__file__).parent


def cached(dispatcher: Any) -> Any:
    """As numba's `cache=True`. Where no folder can be written, each process compiles for itself."""
    with suppress(OSError, RuntimeError):
        dispatcher._cache = _TolerantCache(dispatcher.py_func)
        _compile_in_turn(dispatcher)
    return dispatcher


def announcing_compilation(progress: Progress) -> AbstractContextManager[None]:
    note = "Compiling this job's kernels. That takes up to a minute, only once."
    return before_first_compilation(partial(progress.note, note))


@contextmanager
def before_first_compilation(action: Callable[[], None]) -> Iterator[None]:
    """Call `action` when the first kernel is not found on disk."""
    with event.install_listener("numba:compile", _Once(action)):
        yield


class _Once(event.Listener):
    def __init__(self, action: Callable[[], None]) -> None:
        self._due = [action]

    def on_start(self, _: event.Event) -> None:
        if self._due:
            self._due.pop()()

    def on_end(self, _: event.Event) -> None:
        pass


def _compile_in_turn(dispatcher: Any) -> None:
    """Let one of the processes that need a kernel compile it, and the others load the result."""
    stored, compile_or_load = dispatcher._cache, dispatcher.compile
    path = f"{stored.cache_path}/{stored._impl.filename_base}.lock"

    def in_turn(signature: Any) -> Any:
        with global_compiler_lock, ExitStack() as held:
            with suppress(OSError, NotImplementedError):  # a timeout, or no locks on this disk
                held.enter_context(FileLock(path, _LONGEST_WAIT))
            # LLVM calls back into Python, where Ctrl-C would be printed and then ignored.
            with deferred_signals(Event()):
                return compile_or_load(signature)

    dispatcher.compile = in_turn


@cache
def _digest(folder: Path) -> str:
    return sha256(b"".join(map(Path.read_bytes, sorted(folder.glob("*.py"))))).hexdigest()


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
        # numba watches only the loop's own file, and not those of the parts that it inlines.
        self._cache_file._source_stamp = self._cache_file._source_stamp, _digest(_SOURCES)

    def load_overload(self, signature: Any, context: Any) -> Any:
        # numba's own method first imports its whole compiler, which machine code does not need.
        rtsys.initialize(context)
        try:
            return self._load_overload(signature, context)
        except Exception:  # a damaged pickle can raise anything
            with suppress(OSError):
                self.flush()
            return None

    def save_overload(self, signature: Any, compiled: Any) -> None:
        with suppress(Exception):  # a full disk, or a damaged index that could not be replaced
            self._remove_unlisted()
            super().save_overload(signature, compiled)

    def _remove_unlisted(self) -> None:
        """Remove drafts, and the code of an earlier source.

        numba lists a file before it writes it, so after a kill the old code would pass as the new.
        """
        listed = set(self._cache_file._load_index().values())
        for file in Path(self.cache_path).glob(f"{self._impl.filename_base}.*"):
            if file.name not in listed and file.suffix not in (".nbi", ".lock"):
                file.unlink(missing_ok=True)
