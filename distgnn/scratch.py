"""Where caches go when the user's home cannot be written."""

import os
import stat
import tempfile
from pathlib import Path


def private_folder() -> Path:
    """A lasting temporary folder that only this user can write, so that it can be trusted."""
    folder = Path(tempfile.gettempdir()) / f"distgnn-user-{os.getuid()}"
    folder.mkdir(0o700, exist_ok=True)
    status = folder.lstat()
    if status.st_uid != os.getuid() or not stat.S_ISDIR(status.st_mode) or status.st_mode & 0o022:
        raise PermissionError(f"Other users can write {folder}")
    return folder


def user_cache_folder() -> Path:
    """distgnn's folder in the user's cache or, if that cannot be made, a temporary one."""
    usual = Path(os.environ.get("XDG_CACHE_HOME") or "~/.cache").expanduser() / "distgnn"
    nearest = next(path for path in (usual, *usual.absolute().parents) if os.access(path, os.F_OK))
    if nearest == usual or (nearest.is_dir() and os.access(nearest, os.W_OK | os.X_OK)):
        return usual
    try:
        return private_folder() / "cache"
    except OSError:
        return usual  # whose error names cache_dir
