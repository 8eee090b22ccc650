"""Versioned safetensors files. Reading one never runs code."""

import json
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from safetensors import SafetensorError, safe_open
from safetensors.torch import save_file
from torch import Tensor

from distgnn.errors import StorageError

FORMAT = 1


class DamagedFile(StorageError):
    pass


def write_tensors(path: Path, tensors: Mapping[str, Tensor], notes: Mapping[str, Any]) -> None:
    plain = {name: tensor.detach().cpu().contiguous() for name, tensor in tensors.items()}
    try:
        save_file(plain, path, {"distgnn_format": str(FORMAT), "notes": json.dumps(notes)})
    except SafetensorError as error:
        raise OSError(str(error)) from error


@contextmanager
def open_tensors(path: Path) -> Iterator[tuple[Any, dict[str, Any]]]:
    """The open file, whose tensors are read on demand, and its notes."""
    try:
        with safe_open(path, "pt") as file:
            metadata = file.metadata() or {}
            if int(metadata["distgnn_format"]) > FORMAT:
                raise StorageError(f"{path} was written by a newer distgnn. Upgrade to open it.")
            yield file, json.loads(metadata["notes"])
    except (SafetensorError, OSError, KeyError, ValueError) as error:
        raise DamagedFile(f"{path} is damaged or missing.") from error
