"""Starting and ending Ray's driver. Nothing here imports torch or Ray.

The driver is a child process. That gives it an environment of its own, keeps its logs, signal
handlers and threads out of the caller, and lets one signal end everything that it started.
"""

import os
import pickle
import secrets
import signal
import site
import subprocess
import sys
import tempfile
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import Any

from distgnn.launch import ranks
from distgnn.launch.ray.request import LocalRay

_SHUTDOWN_SECONDS = 15
_started_early: list["Driver"] = []


class Driver:
    """It starts a local Ray at once, and waits to be told that its request is in `scratch`."""

    def __init__(self, local: LocalRay | None, scratch: Path) -> None:
        self.local, self.scratch = local, scratch
        (scratch / "local").write_bytes(pickle.dumps(local))
        environment = _private_environment(scratch) if local else dict(os.environ)
        # So that it imports this very package, installed or not.
        environment["PYTHONPATH"] = os.pathsep.join(str(Path(path).absolute()) for path in sys.path)
        arguments = [str(scratch), str(os.getpid())]
        with (scratch / "log").open("w") as output:
            self.process = subprocess.Popen(
                [sys.executable, "-P", "-m", "distgnn.launch.ray.driver", *arguments],
                bufsize=0,
                stdin=subprocess.PIPE,
                stdout=output,
                stderr=subprocess.STDOUT,
                env=environment,
                start_new_session=True,
            )

    def tell(self, byte: bytes) -> None:
        assert self.process.stdin is not None
        with suppress(BrokenPipeError):
            self.process.stdin.write(byte)

    def end(self) -> None:
        assert self.process.stdin is not None
        if self.process.stdin.closed:
            return
        self.process.stdin.close()  # tells the driver to end, as this process's death would
        with suppress(subprocess.TimeoutExpired):
            self.process.wait(_SHUTDOWN_SECONDS)
        with suppress(ProcessLookupError):
            os.killpg(self.process.pid, signal.SIGKILL)
        self.process.wait()


@contextmanager
def driver_for(local: LocalRay | None) -> Iterator[Driver]:
    """Take the driver that was started early if it suits, or else start one."""
    if _started_early:
        if (early := _started_early.pop()).local == local:
            yield early
            return
        early.end()
    # Ray puts sockets in here, and their paths may have only some 100 characters.
    short = None if len(tempfile.gettempdir()) < 20 else "/tmp"
    with tempfile.TemporaryDirectory(prefix="distgnn-", dir=short) as name:
        driver = Driver(local, Path(name))
        try:
            yield driver
        finally:
            driver.end()


@contextmanager
def starting_ray_early(settings: Mapping[str, Any]) -> Iterator[None]:
    """Start the local Ray that a job seems to need, beside the imports and the preparing."""
    with ExitStack() as started:
        if local := _likely_ray(settings):
            _started_early.append(started.enter_context(driver_for(local)))
            started.callback(_started_early.clear)
        yield


def _likely_ray(settings: Mapping[str, Any]) -> LocalRay | None:
    """Guess from settings that are not yet validated, and without torch to look for GPUs."""
    cluster, model, train = (settings.get(name) or {} for name in ("cluster", "model", "train"))
    workers = cluster.get("workers", 1)
    own_code = ":" in str(model.get("name")) or train.get("loss")
    on_cpu = cluster.get("device") == "cpu" or not Path("/dev/nvidiactl").exists()
    if cluster.get("address") or ranks.detected() or own_code or not on_cpu:
        return None
    fits = isinstance(workers, int) and 1 < workers <= (os.cpu_count() or 1)
    return LocalRay(workers) if fits else None


def _private_environment(home: Path) -> dict[str, str]:
    """The environment of a local Ray, which listens only on loopback, behind a random token."""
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
    of_other_clusters = ("RAY_ADDRESS", "RAY_JOB_CONFIG_JSON_ENV_VAR")
    inherited = {key: value for key, value in os.environ.items() if key not in of_other_clusters}
    return (
        inherited
        | {key: inherited.get(key) or value for key, value in real_home.items()}
        | {
            "HOME": str(home),
            "RAY_USAGE_STATS_ENABLED": "0",
            "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",
            "RAY_worker_niceness": "0",  # as one worker in process has
            # The processes that Ray starts ahead must last until the workers take them.
            "RAY_idle_worker_killing_time_threshold_ms": str(10**9),
            "RAY_AUTH_MODE": "token",
            "RAY_AUTH_TOKEN": secrets.token_hex(32),
            "GLOO_SOCKET_IFNAME": loopback,
            "NCCL_SOCKET_IFNAME": loopback,
        }
    )
