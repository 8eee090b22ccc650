"""The environment of a Ray that lives and dies with one command."""

import os
import secrets
import site
import sys
from pathlib import Path

_OF_OTHER_CLUSTERS = ("RAY_ADDRESS", "RAY_JOB_CONFIG_JSON_ENV_VAR")


def private_environment(home: Path) -> dict[str, str]:
    """An environment in which Ray talks to loopback alone, and only to who holds its token."""
    # Without this file in its home, a Ray head asks cloud metadata addresses where it runs.
    (home / "ray_bootstrap_config.yaml").write_text("{}\n")
    loopback = "lo0" if sys.platform == "darwin" else "lo"
    # What lives in the real home is still needed: packages, caches, and keys to object storage.
    real_home = {
        "PYTHONUSERBASE": site.getuserbase(),
        "XDG_CACHE_HOME": str(Path.home() / ".cache"),
        "TRITON_HOME": str(Path.home()),
        "CUDA_CACHE_PATH": str(Path.home() / ".nv/ComputeCache"),
    }
    (home / ".aws").symlink_to(Path.home() / ".aws")
    inherited = {key: value for key, value in os.environ.items() if key not in _OF_OTHER_CLUSTERS}
    return (
        inherited
        | {key: inherited.get(key) or value for key, value in real_home.items()}
        | {
            "HOME": str(home),
            "RAY_USAGE_STATS_ENABLED": "0",
            "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",
            "RAY_worker_niceness": "0",  # as one worker in process has
            "RAY_AUTH_MODE": "token",
            "RAY_AUTH_TOKEN": secrets.token_hex(32),
            "GLOO_SOCKET_IFNAME": loopback,
            "NCCL_SOCKET_IFNAME": loopback,
        }
    )
