"""Small questions that are put to each host of a cluster. Nothing here imports torch."""

import uuid
from dataclasses import dataclass, field
from importlib.util import find_spec
from pathlib import Path

from distgnn.errors import StorageError
from distgnn.storage.address import is_remote

_NEEDED = ("filelock", "numba", "psutil", "pyarrow", "pydantic", "safetensors", "torch", "yaml")


def missing_packages() -> list[str]:
    return [name for name in _NEEDED if not find_spec(name)]


def unseen(paths: dict[str, str]) -> list[str]:
    return [key for key, path in paths.items() if not is_remote(path) and not Path(path).exists()]


@dataclass(frozen=True)
class Mark:
    """A file that shows whether two hosts mean the same storage by one address."""

    key: str
    address: str
    name: str = field(default_factory=lambda: f".distgnn-{uuid.uuid4().hex}")


def try_mark(mark: Mark, action: str) -> bool | StorageError:
    """Write, look for or remove the mark. A failure is returned, so that Ray leaves it as it is."""
    from distgnn.storage.folder import explaining, open_folder

    try:
        with explaining(mark.key, mark.address):
            folder = open_folder(nearest_existing(mark.address))
            if action == "write":
                folder.write(mark.name, b"")
            elif action == "remove":
                folder.remove(mark.name)
            return folder.has(mark.name)
    except StorageError as error:
        return StorageError(str(error))


def nearest_existing(address: str) -> str:
    """A check should leave no folder behind."""
    if is_remote(address):
        return address
    return str(next(path for path in (Path(address), *Path(address).parents) if path.exists()))
