"""Where things are kept: an absolute path, or an s3:// address."""

import re
from pathlib import Path

from distgnn.errors import JobError

S3 = "s3://"


def is_remote(address: str) -> bool:
    return address.startswith(S3)


def absolute(key: str, address: str) -> str:
    """Normalise a path or an S3 address. `key` names it in an error."""
    if re.match(r"[A-Za-z][\w+]*://", address):
        return _object_address(key, address)
    try:
        return str(Path(address).expanduser().resolve())
    except (OSError, RuntimeError, ValueError) as error:
        raise JobError(f"{key} is {address!r}, which is not a usable path: {error}") from error


def _object_address(key: str, address: str) -> str:
    # Not quoted back: it may hold a secret.
    scheme, _, rest = address.partition("://")
    if scheme.lower() != "s3":
        raise JobError(f"{key} starts with {scheme}://, but must be a path or an s3:// address.")
    parts = [part for part in rest.split("/") if part]
    if not parts or not re.fullmatch(r"[\w.-]+", parts[0]) or "?" in rest or ".." in parts:
        raise JobError(
            f"{key} must look like s3://bucket/folder. Keys, region and endpoint go in the AWS_ "
            "environment variables, since a job is saved with its run."
        )
    return S3 + "/".join(parts)
