"""Versioned safetensors files with a checksum. Reading one never runs code."""

import errno
import json
import os
import re
import zlib
from collections.abc import Mapping
from typing import Any

from safetensors import SafetensorError, safe_open
from safetensors.torch import save_file
from torch import Tensor

from distgnn.errors import StorageError
from distgnn.storage.checksum import checksum
from distgnn.storage.folder import Folder

FORMAT = 2


class DamagedFile(StorageError):
    pass


def write_tensors(
    folder: Folder, name: str, tensors: Mapping[str, Tensor], notes: Mapping[str, Any]
) -> None:
    plain = {key: tensor.detach().cpu().contiguous() for key, tensor in tensors.items()}
    metadata = {"distgnn_format": str(FORMAT), "notes": json.dumps(notes)}
    with folder.writing(name) as path:
        path.touch()
        usual_mode = path.stat().st_mode
        try:
            save_file(plain, path, metadata | {"checksum": _checksum(plain, metadata["notes"])})
        except SafetensorError as error:
            found = re.search(r"os error (\d+)", str(error))
            number = int(found[1]) if found else errno.EIO
            raise OSError(number, os.strerror(number) if found else str(error)) from error
        path.chmod(usual_mode)  # safetensors makes its files private to their owner


def read_tensors(folder: Folder, name: str) -> tuple[dict[str, Tensor], dict[str, Any]]:
    """Read the tensors and the notes. Only a bad or missing file raises `DamagedFile`."""
    address = f"{folder.address}/{name}"
    with folder.reading(name) as path:
        try:
            path.open("rb").close()  # safetensors reports every failure to open as "not found"
            with safe_open(path, "pt") as file:
                metadata = file.metadata() or {}
                tensors = {key: file.get_tensor(key) for key in file.offset_keys()}
            key, check = ("crc32", _crc32) if "crc32" in metadata else ("checksum", _checksum)
            if key in metadata and metadata[key] == check(tensors, metadata["notes"]):
                return tensors, json.loads(metadata["notes"])
            if int(metadata["distgnn_format"]) > FORMAT:
                raise StorageError(f"{address} is from a newer distgnn. Upgrade to open it.")
        except (SafetensorError, FileNotFoundError, KeyError, ValueError) as error:
            raise DamagedFile(f"{address} is damaged or missing.") from error
    raise DamagedFile(f"{address} is damaged.")


def _checksum(tensors: Mapping[str, Tensor], notes: str) -> str:
    described = [
        (name, str(tensor.dtype), list(tensor.shape), checksum(tensor.flatten().numpy().data))
        for name, tensor in sorted(tensors.items())
    ]
    return checksum(json.dumps([FORMAT, notes, described]).encode())


def _crc32(tensors: Mapping[str, Tensor], notes: str) -> str:
    """The checksum of format 1, which leaves out types and shapes."""
    crc = zlib.crc32(notes.encode())
    for name in sorted(tensors):
        crc = zlib.crc32(tensors[name].flatten().numpy().data, zlib.crc32(name.encode(), crc))
    return f"{crc:08x}"
