"""Versioned safetensors files with a checksum. Reading one never runs code."""

import json
import zlib
from collections.abc import Mapping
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
    metadata = {"distgnn_format": str(FORMAT), "notes": json.dumps(notes)}
    path.touch()
    usual_mode = path.stat().st_mode
    try:
        save_file(plain, path, metadata | {"crc32": _checksum(plain, metadata["notes"])})
    except SafetensorError as error:
        raise OSError(str(error)) from error
    path.chmod(usual_mode)  # safetensors makes its files private to their owner


def read_tensors(path: Path) -> tuple[dict[str, Tensor], dict[str, Any]]:
    """The tensors and the notes."""
    try:
        with safe_open(path, "pt") as file:
            metadata = file.metadata() or {}
            if int(metadata["distgnn_format"]) > FORMAT:
                raise StorageError(f"{path} was written by a newer distgnn. Upgrade to open it.")
            tensors = {name: file.get_tensor(name) for name in file.offset_keys()}
        if metadata["crc32"] == _checksum(tensors, metadata["notes"]):
            return tensors, json.loads(metadata["notes"])
    except (SafetensorError, OSError, KeyError, ValueError) as error:
        raise DamagedFile(f"{path} is damaged or missing.") from error
    raise DamagedFile(f"{path} is damaged.")


def _checksum(tensors: Mapping[str, Tensor], notes: str) -> str:
    checksum = zlib.crc32(notes.encode())
    for name in sorted(tensors):
        checksum = zlib.crc32(
            tensors[name].flatten().numpy().data, zlib.crc32(name.encode(), checksum)
        )
    return f"{checksum:08x}"
