"""Checks that run on each host of a cluster. Nothing here imports torch."""

import uuid
from dataclasses import dataclass, field
from importlib.util import find_spec
from pathlib import Path

from distgnn.errors import StorageError
from distgnn.storage.address import is_remote

_NEEDED = ("filelock", "numba", "psutil", "pyarrow", "pydantic", "safetensors", "torch", "yaml")


def missing_packages() -> list[str]:
    return [name for name in _NEEDED if not find_spec(name)]


def missing_paths(paths: dict[str, str]) -> list[str]:
    return [key for key, path in paths.items() if not is_remote(path) and not Path(path).exists()]


@dataclass(frozen=True)
class Marker:
    """An empty file that shows whether two hosts mean the same storage by one address."""

    key: str
    address: str
    name: str = field(default_factory=lambda: f".distgnn-{uuid.uuid4().hex}")

    def attempt(self, action: str) -> bool | StorageError:
        """Write, look for or remove the file. An error is returned, since Ray would reword it."""
        from distgnn.storage.folder import explaining, open_folder

        try:
            with explaining(self.key, self.address):
                folder = open_folder(nearest_existing(self.address))
                if action == "write":
                    folder.write(self.name, b"")
                elif action == "remove":
                    folder.remove(self.name)
                return folder.has(self.name)
        except StorageError as error:
            return StorageError(str(error))


def nearest_existing(address: str) -> str:
    """The address, or its nearest parent that exists, so that a check creates no folder."""
    if is_remote(address):
        return address
    return str(next(path for path in (Path(address), *Path(address).parents) if path.exists()))
