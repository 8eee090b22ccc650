"""The child process of `on_ray`: join or start Ray, and run the work until it ends or is lost
too often. The command ends this process once it has seen a result or an error.
"""

import os
import pickle
import shutil
import signal
import socket
import sys
import traceback
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from threading import Event, Thread, Timer

import psutil
import ray

from distgnn.errors import TrainingError
from distgnn.launch.events import EventFile, Send, reporting_errors
from distgnn.launch.ray.attempts import run_with_restarts
from distgnn.launch.ray.mailbox import Mailbox
from distgnn.launch.ray.request import Request
from distgnn.launch.ray.shipping import runtime_environment

_CONNECT_SECONDS = 45


def main(scratch: Path) -> None:
    request, work = pickle.loads((scratch / "request").read_bytes())
    send, stop = EventFile(scratch / "events").send, Event()
    Thread(target=_obey_command, args=[scratch, stop], daemon=True).start()
    with reporting_errors(send):
        if request.address:
            send("waiting", "Joining the Ray cluster")
            _join(request, scratch, send)
        else:
            send("waiting", "Starting Ray")
            _start(request, scratch)
    # Stopping a Ray job signals every process in it. This one is needed while the workers save.
    signal.signal(signal.SIGTERM, signal.SIG_IGN)
    if request.gpu is None:
        request = replace(request, gpu="GPU" in ray.cluster_resources())
    if request.at_once:
        from distgnn.launch.ray.trials import run_trials  # Tune takes a second to import

        with reporting_errors(send):
            return run_trials(request, scratch, send)
    mailbox = Mailbox()

    def attempt() -> None:
        # Through the mailbox, so that a worker's own error comes before any that it caused.
        with suppress(Exception), reporting_errors(mailbox.send):
            run_with_restarts(request, work, mailbox, scratch)

    Thread(target=attempt, daemon=True).start()
    mailbox.forward(send, stop)


def _start(request: Request, scratch: Path) -> None:
    # Workers take over this process's path.
    sys.path += [str(Path(module).parent) for module in request.modules]
    os.environ["PYTHONPATH"] = os.pathsep.join(sys.path)
    seats = request.most * max(1, request.at_once)
    try:
        ray.init(
            address="local",
            num_cpus=seats,
            num_gpus=seats if request.gpu else 0,
            include_dashboard=False,
            object_store_memory=128 << 20,  # no data passes through it
            _temp_dir=str(scratch),
        )
    except Exception as error:
        with suppress(OSError):
            sys.stderr.write((scratch / "session_latest/logs/raylet.err").read_text()[:4000])
        raise TrainingError(
            "Ray did not start, as happens on a very busy machine; the run's ray.log has the "
            "details. Try again, or set cluster.workers=1."
        ) from error


def _join(request: Request, scratch: Path, send: Send) -> None:
    assert request.address is not None
    problem = (
        f"cluster.address is {request.address}, but no Ray cluster answers there ({{}}). Run this "
        "on a machine of the cluster, with its token if it has one, or use distgnn submit."
    )
    # Ray itself goes on trying for many minutes.
    patience = Timer(
        _CONNECT_SECONDS, send, ["error", "TrainingError", problem.format("timed out")]
    )
    patience.start()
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
        patience.cancel()


def _obey_command(scratch: Path, stop: Event) -> None:
    """A byte on standard input asks the workers to stop, and its end means the end of all."""
    while os.read(sys.stdin.fileno(), 1):
        stop.set()
    _end_descendants()
    if os.getppid() != _COMMAND:  # it died, and cannot tidy up
        shutil.rmtree(scratch, ignore_errors=True)
    os._exit(0)


def _end_descendants() -> None:
    """A local Ray's workers have process groups of their own, so they are found by ancestry."""
    descendants = psutil.Process().children(recursive=True)
    for process in descendants:
        with suppress(psutil.NoSuchProcess):
            process.kill()
    psutil.wait_procs(descendants, timeout=1)


_COMMAND = os.getppid()

if __name__ == "__main__":
    try:
        main(Path(sys.argv[1]))
    except Exception:
        traceback.print_exc()
        sys.stderr.flush()
        _end_descendants()
        os._exit(1)
