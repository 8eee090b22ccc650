"""The workspace of an entry that is being built: its finished pieces, and who builds the others.

The pieces lie in `entries/<name>.pieces/` until the entry is whole.
"""

import errno
import shutil
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from dataclasses import dataclass, field, replace
from functools import partial
from itertools import chain, islice
from pathlib import Path
from typing import Any

import numpy as np

import distgnn
from distgnn.cache.digests import key_of
from distgnn.pieces import Arrays, Item, Workspace
from distgnn.progress import Progress
from distgnn.storage.address import is_remote
from distgnn.storage.folder import Folder

PIECES = ".pieces"
FEW_PIECES = 8
"""A step with no more is done on the spot: it would not repay storing them, or starting Ray."""

Build = Callable[[str, str, Any], object]
"""Builds and stores one piece, given the builder's device, the piece's file name and its item."""
Submit = Callable[[str, Any], Callable[[], object]]
"""Starts to build a piece, and returns a function that waits for it."""


class Builders:
    """Who builds the pieces of large steps. This class leaves them to this process."""

    device: str = "cpu"
    ahead: int = 0
    """How many pieces may be under way beyond the one that is awaited."""

    @contextmanager
    def step(self, title: str, build: Build) -> Iterator[Submit]:
        yield lambda name, item: partial(build, self.device, name, item)

    @contextmanager
    def active(self) -> Iterator[None]:
        token = _BUILDERS.set(self)
        try:
            yield
        finally:
            _BUILDERS.reset(token)


_BUILDERS = ContextVar[Builders]("builders")


@dataclass
class EntryWorkspace(Workspace):
    folder: Folder
    disk: Path = field()  # without the default of a Workspace
    label: str
    inputs: Any
    """What else the pieces depend on, beside the entry's key."""
    progress: Progress = field(default_factory=Progress)
    device: str = "cpu"

    def map(
        self, step: str, function: Callable[[Item], Arrays], items: Iterable[Item]
    ) -> Iterator[Arrays]:
        head = deque(islice(items := iter(items), FEW_PIECES + 1))
        is_small = len(head) <= FEW_PIECES
        items = chain((head.popleft() for _ in range(len(head))), items)
        return map(function, items) if is_small else self._map_large(step, function, items)

    def _map_large(
        self, step: str, function: Callable[[Item], Arrays], items: Iterable[Item]
    ) -> Iterator[Arrays]:
        builders, finished = _BUILDERS.get(Builders()), set(self.folder.names())
        build = partial(replace(self, progress=Progress())._build, function)
        under_way, found = deque[tuple[str, Item, Callable[[], object]]](), 0

        def collect() -> Arrays:
            name, item, wait = under_way.popleft()
            # A piece may be damaged, or removed by another run that has finished the entry.
            arrays: Any = wait() or self._load(name) or build(builders.device, name, item)
            return dict(arrays)

        with builders.step(step.split()[0], build) as submit:
            for number, item in enumerate(items):
                name = f"{key_of(distgnn.__version__, self.inputs, step, number)}.npz"
                found += name in finished
                wait = (lambda: None) if name in finished else submit(name, item)
                under_way.append((name, item, wait))
                if len(under_way) > builders.ahead:
                    yield collect()
            while under_way:
                yield collect()
        if found:
            self.progress.note(f"Reused {found:,} of {number + 1:,} pieces of an earlier build.")

    def _build(
        self, function: Callable[[Item], Arrays], device: str, name: str, item: Item
    ) -> Arrays:
        self.disk.mkdir(parents=True, exist_ok=True)
        with replace(self, device=device).active():
            arrays: dict[str, Any] = function(item)
        with self.folder.writing(name) as draft, draft.open("wb") as file:
            np.savez(file, **arrays)
        return arrays

    def _load(self, name: str) -> Arrays | None:
        # A zip has a checksum of each array. zipfile and numpy each have errors of their own.
        with self.folder.reading(name) as path, suppress(Exception), path.open("rb") as file:
            return dict(np.load(file))
        return None

    def require_room(self, size: int, with_pieces: bool = False) -> None:
        if with_pieces and not is_remote(self.folder.address):
            size -= sum(self.folder.sizes().values())
        if size > (free := shutil.disk_usage(self.disk).free):
            unit, name = (1e9, "GB") if size >= 1e9 else (1e6, "MB")
            needs = f"needs {size / unit:,.1f} {name}, and {free / unit:,.1f} {name} are free"
            raise OSError(errno.ENOSPC, f"building {self.label} {needs}")
