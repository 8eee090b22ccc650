"""The command's side of a run on Ray: it starts the driver, and shows the driver's events.

Ray's driver is a child process. That gives it an environment of its own, keeps its logs, signal
handlers and threads out of the caller, and lets one signal end everything that it started.
"""

import math
import os
import pickle
import secrets
import signal
import site
import subprocess
import sys
import tempfile
import time
import warnings
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import replace
from pathlib import Path
from threading import Event
from typing import Any

from distgnn.errors import Stopped, TrainingError
from distgnn.kernels.gpu.self_check import KernelFallback
from distgnn.launch.events import QUESTION, EventFile, capture, pause, trial_outcome, unwrap
from distgnn.launch.ray.request import Request
from distgnn.launch.work import Trials, Work
from distgnn.launch.worker import fallback_subject
from distgnn.progress import Progress

_POLL_SECONDS = 0.1
_SHUTDOWN_SECONDS = 15


def run_on_ray(
    request: Request,
    work: Work | Trials,
    progress: Progress,
    stop: Event,
    keep_log: Callable[[bytes], None] | None = None,
) -> Any:
    """Run the work and return its result, or run a search's trials and record theirs."""
    single, trials = (work, None) if callable(work) else (None, work)
    request = replace(request, answers=progress.can_end_runs)
    # Ray puts sockets in here, and their paths may have only some 100 characters.
    short = None if len(tempfile.gettempdir()) < 20 else "/tmp"
    with tempfile.TemporaryDirectory(prefix="distgnn-", dir=short) as name:
        scratch = Path(name)
        (scratch / "request").write_bytes(pickle.dumps((request, pickle.dumps(single))))
        events, log = EventFile(scratch / "events"), scratch / "log"
        submitted = EventFile(scratch / "trials")

        def new_events() -> Iterable[list[Any]]:
            return _schedule(trials, events, submitted) if trials else events.new_events()

        try:
            with _driver(request, scratch, log) as driver:
                last = _follow(new_events, driver, progress, stop)
        finally:
            with suppress(OSError):
                if keep_log:
                    keep_log(log.read_bytes())
        if last:
            return unwrap(*last)
        if stop.is_set():
            raise Stopped("Stopped.")
        last_line = log.read_text(errors="replace").strip().rpartition("\n")[2].strip()[:300]
        raise TrainingError(
            f"Ray stopped{f' ({last_line})' if last_line else ''}. Run the same command again to "
            "resume from what is saved."
        )


@contextmanager
def _driver(request: Request, scratch: Path, log: Path) -> Iterator[subprocess.Popen[bytes]]:
    environment = dict(os.environ) if request.address else _private_environment(scratch)
    # So that it imports this very package, installed or not.
    environment["PYTHONPATH"] = os.pathsep.join(str(Path(path).absolute()) for path in sys.path)
    with log.open("w") as output:
        driver = subprocess.Popen(
            [sys.executable, "-P", "-m", "distgnn.launch.ray.driver", str(scratch)],
            bufsize=0,
            stdin=subprocess.PIPE,
            stdout=output,
            stderr=subprocess.STDOUT,
            env=environment,
            start_new_session=True,
        )
    try:
        yield driver
    finally:
        assert driver.stdin is not None
        driver.stdin.close()  # tells the driver to end, as this process's death would
        with suppress(subprocess.TimeoutExpired):
            driver.wait(_SHUTDOWN_SECONDS)
        with suppress(ProcessLookupError):
            os.killpg(driver.pid, signal.SIGKILL)
        driver.wait()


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
            "RAY_AUTH_MODE": "token",
            "RAY_AUTH_TOKEN": secrets.token_hex(32),
            "GLOO_SOCKET_IFNAME": loopback,
            "NCCL_SOCKET_IFNAME": loopback,
        }
    )


def _schedule(trials: Trials, events: EventFile, submitted: EventFile) -> Iterator[list[Any]]:
    """Record the trials that have ended, and submit those that can start. Yields other events."""
    for event in events.new_events():
        if event[0] == "trial":
            trials.record(event[1], trial_outcome(*event[2:]))
        else:
            yield event
    for number, work in trials.ready():
        submitted.send(number, pickle.dumps(work).hex())
    if not trials.remaining:
        yield capture(lambda: None)


def _follow(
    new_events: Callable[[], Iterable[list[Any]]],
    driver: subprocess.Popen[bytes],
    progress: Progress,
    stop: Event,
) -> list[Any] | None:
    """Show the workers' progress. Returns their last event, unless it never came."""
    training = asked = False
    fallbacks, questioned_at = set[str](), -math.inf
    with ExitStack() as waiting:
        while True:
            alive = driver.poll() is None
            for kind, *arguments in new_events():
                waiting.close()
                if kind in ("result", "error"):
                    return [kind, *arguments]
                if kind == "waiting":
                    training = False
                    waiting.enter_context(progress.stage(*arguments))
                elif kind == QUESTION:
                    _tell(driver, b"y" if progress.ends_run(*arguments) else b"n")
                    questioned_at = time.monotonic()
                elif kind == "fallback":
                    if (subject := fallback_subject(arguments[0])) not in fallbacks:
                        fallbacks.add(subject)
                        warnings.warn(arguments[0], KernelFallback, stacklevel=1)
                else:
                    training = training or kind == "start_training"
                    getattr(progress, kind)(*arguments)
            if not alive or (stop.is_set() and not training):  # there is nothing to save
                return None
            if stop.is_set() and not asked:
                _tell(driver, b"s")
                asked = True
            time.sleep(pause(questioned_at, _POLL_SECONDS))


def _tell(driver: subprocess.Popen[bytes], byte: bytes) -> None:
    assert driver.stdin is not None
    with suppress(BrokenPipeError):
        driver.stdin.write(byte)
