"""Several workers on this machine, under a Ray that lives and dies with the command.

Ray runs in a child process. That gives it an environment of its own, keeps its logs, signal
handlers and threads out of the caller, and lets one signal end everything that it started.
"""

import os
import secrets
import signal
import site
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from distgnn import errors
from distgnn.errors import TrainingError
from distgnn.launch.events import EventReader
from distgnn.launch.member import hand_out
from distgnn.launch.resources import Resources
from distgnn.progress import Progress
from distgnn.training.worker import Assignment

_POLL_SECONDS = 0.1
_SHUTDOWN_SECONDS = 15


def train_on_local_ray(
    assignment: Assignment, resources: Resources, progress: Progress
) -> dict[str, Any]:
    log = assignment.folder.path / "ray.log"
    with _local_ray(assignment, resources, log) as events:
        with progress.stage(f"Starting {resources.workers} Ray workers"):
            event = next(events, None)
        while event:
            kind, *arguments = event
            if kind == "result":
                return dict(arguments[0])
            if kind == "error":
                raise getattr(errors, arguments[0], TrainingError)(arguments[1])
            getattr(progress, kind)(*arguments)
            event = next(events, None)
    raise TrainingError(
        f"Ray or one of its workers stopped; {log} says why. "
        "Run the same command again to resume from the last checkpoint."
    )


@contextmanager
def _local_ray(
    assignment: Assignment, resources: Resources, log: Path
) -> Iterator[Iterator[list[Any]]]:
    # Ray puts sockets in here, and their paths may have only some 100 characters.
    short = None if len(tempfile.gettempdir()) < 20 else "/tmp"
    with tempfile.TemporaryDirectory(prefix="distgnn-", dir=short) as name, log.open("w") as output:
        scratch = Path(name)
        events = hand_out(scratch, assignment, resources)
        arguments = [name, str(resources.workers), "cuda" if resources.gpu else "cpu"]
        driver = subprocess.Popen(
            [sys.executable, "-P", "-m", "distgnn.launch.ray_driver", *arguments],
            stdin=subprocess.PIPE,
            stdout=output,
            stderr=subprocess.STDOUT,
            env=private_environment(scratch),
            start_new_session=True,
        )
        try:
            yield _follow(EventReader(events), driver)
        finally:
            assert driver.stdin is not None
            driver.stdin.close()  # the driver's sign to stop, which also comes if this process dies
            with suppress(subprocess.TimeoutExpired):
                driver.wait(_SHUTDOWN_SECONDS)
            with suppress(ProcessLookupError):
                os.killpg(driver.pid, signal.SIGKILL)
            driver.wait()


def _follow(reader: EventReader, driver: subprocess.Popen[bytes]) -> Iterator[list[Any]]:
    while driver.poll() is None:
        yield from reader.new_events()
        time.sleep(_POLL_SECONDS)
    yield from reader.new_events()


def private_environment(home: Path) -> dict[str, str]:
    """An environment in which Ray talks to loopback alone, and only to who holds its token."""
    # Without this file in its home, a Ray head asks cloud metadata addresses where it runs.
    (home / "ray_bootstrap_config.yaml").write_text("{}\n")
    loopback = "lo0" if sys.platform == "darwin" else "lo"
    inherited = {key: value for key, value in os.environ.items() if key != "RAY_ADDRESS"}
    return inherited | {
        "HOME": str(home),
        # What lives in the real home is still needed: packages, and compiled kernels.
        "PYTHONUSERBASE": site.getuserbase(),
        "XDG_CACHE_HOME": os.environ.get("XDG_CACHE_HOME") or str(Path.home() / ".cache"),
        "RAY_USAGE_STATS_ENABLED": "0",
        "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",
        "RAY_AUTH_MODE": "token",
        "RAY_AUTH_TOKEN": secrets.token_hex(32),
        "RAY_TRAIN_V2_ENABLED": "1",
        "RAY_TRAIN_ENABLE_PREEMPTION_WATCHER": "0",
        "GLOO_SOCKET_IFNAME": loopback,
        "NCCL_SOCKET_IFNAME": loopback,
    }
