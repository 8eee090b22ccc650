"""Ray's driver, a child process of the command: it joins or starts Ray, and runs the work, again
after each lost worker. The command ends this process once it has seen a result or an error.
"""

import os
import pickle
import re
import shutil
import signal
import socket
import sys
import time
import traceback
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from queue import SimpleQueue
from threading import Event, Thread, Timer
from typing import Any

import psutil
import ray

from distgnn.errors import PeerLost, TrainingError
from distgnn.launch.events import QUESTION, EventFile, Send, error_event
from distgnn.launch.ray.hosts import wait_for_workers
from distgnn.launch.ray.request import LocalRay, Request
from distgnn.launch.ray.shipping import runtime_environment
from distgnn.launch.ray.trials import TrialRunner
from distgnn.launch.ray.workers import (
    PLACEMENT_SECONDS,
    placed_workers,
    run_on_host,
    run_on_workers,
)

_CONNECT_SECONDS = 45


def main(scratch: Path, command: int) -> None:
    local, requested = pickle.loads((scratch / "local").read_bytes()), Event()
    events, stop, answers = EventFile(scratch / "events"), Event(), SimpleQueue[bool]()

    def send(kind: str, *arguments: Any) -> bool | None:
        events.send(kind, *arguments)
        return answers.get() if kind == QUESTION else None

    watched = [command, scratch, requested, stop, answers]
    (watcher := Thread(target=_watch_command, args=watched, daemon=True)).start()
    try:
        if local:
            send("waiting", "Starting Ray")
            _start(local, scratch)
        requested.wait()
        request, work = pickle.loads((scratch / "request").read_bytes())
        if not local:
            send("waiting", "Joining the Ray cluster")
            _join(request, scratch, send)
        # Stopping a Ray job signals every process in it. This one is needed while the workers save.
        signal.signal(signal.SIGTERM, signal.SIG_IGN)
        if request.gpu is None:
            request = replace(request, gpu="GPU" in ray.cluster_resources())
        if request.parallel_trials:
            TrialRunner(request, scratch, send).run()
        send(*_run_with_restarts(request, work, scratch, send, stop))
    except Exception as error:
        traceback.print_exc()
        send(*error_event(error))
    watcher.join()


def _run_with_restarts(
    request: Request, work: bytes, scratch: Path, send: Send, stop: Event
) -> list[Any]:
    """Return the workers' `result` or `error` event. Only a lost worker causes a restart."""
    for restart in range(request.restarts + 1):
        count, preparer = wait_for_workers(request, send, first=restart == 0)
        try:
            if preparer:
                send("waiting", f"Preparing on {preparer.address}")
                return run_on_host(request, preparer, work, scratch, send)
            send("waiting", f"Starting {count} Ray worker{'s' * (count > 1)}")
            with placed_workers(request, count, PLACEMENT_SECONDS + request.wait) as workers:
                return run_on_workers(request, workers, work, scratch, send, stop)
        except (ray.exceptions.RayError, PeerLost) as error:
            traceback.print_exc()
            cause = _describe_loss(str(error))
        if restart < request.restarts:
            again = f"restart {restart + 1} of {request.restarts}"
            send("note", f"{cause}. Going on from what is saved ({again}).")
            send("waiting", "Looking for workers")
    raise TrainingError(
        f"{cause}, and cluster.restarts ({request.restarts}) allows no more restarts. Run the same "
        "command again to resume from the last checkpoint. The run's ray.log has the details."
    )


def _describe_loss(failure: str) -> str:
    """Say why a worker was lost. Raises if it was for memory, which a restart would not cure."""
    if re.search("OutOfMemoryError|running low on memory", failure):
        raise TrainingError(
            "Ray ended a worker because its host ran out of memory. See what the job needs with "
            "distgnn plan, and then add hosts or set cluster.recompute=true."
        )
    if "cluster.timeout" in failure:
        return "A worker did not answer within cluster.timeout"
    return "A worker was lost"


def _start(local: LocalRay, scratch: Path) -> None:
    # Workers inherit this process's path.
    sys.path += [str(Path(module).parent) for module in local.modules]
    os.environ["PYTHONPATH"] = os.pathsep.join(sys.path)
    _leave_out_unused_parts()
    try:
        ray.init(
            address="local",
            num_cpus=local.workers,
            num_gpus=local.workers * local.gpu,
            include_dashboard=False,
            # Only the pieces that are on their way to builders pass through it.
            object_store_memory=(128 + 128 * local.workers * local.prepares) << 20,
            _temp_dir=str(scratch),
        )
    except Exception as error:
        with suppress(OSError):
            sys.stderr.write((scratch / "session_latest/logs/raylet.err").read_text()[:4000])
        raise TrainingError(
            "Ray did not start, as happens on a very busy machine; a run's ray.log has the "
            "details. Try again, or set cluster.workers=1."
        ) from error


def _leave_out_unused_parts() -> None:
    """Start no autoscaler, dashboard or exporter of metrics, which take a second each.

    `ray.init` has no options for that. A Ray that has renamed these merely starts more slowly.
    """
    node = ray._private.node.Node
    node.start_monitor = node.start_api_server = lambda *_, **__: None
    node._webui_url = None
    ray._private.utils.get_dashboard_dependency_error = ImportError  # as in Ray's minimal install


def _join(request: Request, scratch: Path, send: Send) -> None:
    assert request.address is not None
    problem = (
        f"cluster.address is {request.address}, but no Ray cluster answers there ({{}}). Run this "
        "on a machine of the cluster, with its token if it has one, or use distgnn submit."
    )
    # Ray itself goes on trying for many minutes.
    timer = Timer(_CONNECT_SECONDS, send, ["error", "TrainingError", problem.format("timed out")])
    timer.start()
    shipped = "RAY_JOB_CONFIG_JSON_ENV_VAR" in os.environ  # a Ray job has brought its own code
    environment = None if shipped else runtime_environment(scratch, request.modules)
    try:
        if request.address != "auto":
            host, _, port = request.address.rpartition(":")
            socket.create_connection((host.strip("[]"), int(port)), timeout=10).close()
        ray.init(request.address, runtime_env=environment)
    except Exception as error:
        reason = str(error).strip().partition("\n")[0].partition(". ")[0][:200].rstrip(".")
        raise TrainingError(problem.format(reason)) from error
    finally:
        timer.cancel()


def _watch_command(
    command: int, scratch: Path, requested: Event, stop: Event, answers: SimpleQueue[bool]
) -> None:
    """Read the command's bytes: r to run, s to stop, y or n to answer. At their end, end all."""
    while byte := os.read(sys.stdin.fileno(), 1):
        if byte == b"r":
            requested.set()
        elif byte == b"s":
            stop.set()
        else:
            answers.put(byte == b"y")
    # A local Ray's workers have process groups of their own, so they are found by ancestry.
    descendants = psutil.Process().children(recursive=True)
    for process in descendants:
        with suppress(psutil.NoSuchProcess):
            process.kill()
    deadline = time.monotonic() + 1
    while any(map(_is_alive, descendants)) and time.monotonic() < deadline:
        time.sleep(0.01)
    psutil.wait_procs(descendants, timeout=0)
    if os.getppid() != command:  # it died, and cannot tidy up
        shutil.rmtree(scratch, ignore_errors=True)
    os.killpg(os.getpid(), signal.SIGKILL)  # with whatever a starting Ray has added since


def _is_alive(process: psutil.Process) -> bool:
    """An orphan stays a zombie until init collects it, which in a container can take long."""
    with suppress(psutil.NoSuchProcess):
        return process.status() != psutil.STATUS_ZOMBIE
    return False


if __name__ == "__main__":
    main(Path(sys.argv[1]), int(sys.argv[2]))
