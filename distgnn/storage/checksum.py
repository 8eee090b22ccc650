"""Fast checksums that reveal damage to stored files. They do not resist forgery."""

import hashlib
import json
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import xxhash


def checksum(content: bytes | memoryview) -> str:
    return xxhash.xxh3_128_hexdigest(content)


def file_checksum(path: Path) -> str:
    """The `checksum` of a file's content, which is read in small pieces."""
    algorithm: Any = xxhash.xxh3_128
    with path.open("rb") as file:
        return hashlib.file_digest(file, algorithm).hexdigest()


def dump_checked(record: Mapping[str, Any], indent: int | None = 2) -> bytes:
    """Encode a record as JSON, with the checksum of the rest under the key "checksum"."""
    record = json.loads(json.dumps(record))  # as it will be read: all keys are text
    return json.dumps(record | {"checksum": _of_record(record)}, indent=indent).encode()


def load_checked(content: bytes | None) -> dict[str, Any]:
    """Decode what `dump_checked` wrote. Raise ValueError if it is missing or damaged."""
    record = json.loads(content or b"")
    if not isinstance(record, dict) or record.pop("checksum", None) != _of_record(record):
        raise ValueError("its checksum is wrong")
    return record


def _of_record(record: Mapping[str, Any]) -> str:
    return checksum(json.dumps(record).encode())
