"""Files and folders that appear whole or not at all."""

import json
import os
import shutil
import uuid
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

PARTIAL = ".partial"


@contextmanager
def atomically(target: Path) -> Iterator[Path]:
    """Yield a temporary path beside `target`, and afterwards flush it and rename it to that."""
    draft = target.with_name(f"{target.name}.{uuid.uuid4().hex[:8]}{PARTIAL}")
    try:
        yield draft
        publish(draft, target)
    finally:
        remove(draft)


def publish(draft: Path, target: Path) -> None:
    if draft.is_dir() and target.is_dir():  # what else the folder holds may be the user's
        for path in list(draft.iterdir()):
            publish(path, target / path.name)
        return
    for path in [*draft.iterdir(), draft] if draft.is_dir() else [draft]:
        flush(path)
    draft.replace(target)
    with suppress(OSError):  # some network file systems cannot flush a folder
        flush(target.parent)


def flush(path: Path) -> None:
    descriptor = os.open(path, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)


def write_text(target: Path, text: str) -> None:
    with atomically(target) as draft:
        draft.write_text(text, encoding="utf-8")


def write_json(target: Path, value: Any) -> None:
    write_text(target, json.dumps(value, indent=2) + "\n")


def remove(path: Path) -> None:
    """Remove a file or a folder, if it is there."""
    if path.is_dir() and not path.is_symlink():
        shutil.rmtree(path)
    else:
        path.unlink(missing_ok=True)
