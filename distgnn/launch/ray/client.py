"""Work on Ray, as the command sees it.

Ray's driver is a child process. That gives it an environment of its own, keeps its logs, signal
handlers and threads out of the caller, and lets one signal end everything that it started.
"""

import os
import pickle
import signal
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from threading import Event
from typing import Any

from distgnn.errors import Stopped, TrainingError
from distgnn.launch.events import EventFile, outcome, outcome_or_error, send_result
from distgnn.launch.ray.local import private_environment
from distgnn.launch.ray.request import Request
from distgnn.launch.work import Course, Work
from distgnn.progress import Progress

_POLL_SECONDS = 0.1
_SHUTDOWN_SECONDS = 15


def run_on_ray(
    request: Request,
    work: Work | Course,
    progress: Progress,
    stop: Event,
    keep_log: Callable[[bytes], None] | None = None,
) -> Any:
    once, course = (work, None) if callable(work) else (None, work)
    # Ray puts sockets in here, and their paths may have only some 100 characters.
    short = None if len(tempfile.gettempdir()) < 20 else "/tmp"
    with tempfile.TemporaryDirectory(prefix="distgnn-", dir=short) as name:
        scratch = Path(name)
        (scratch / "request").write_bytes(pickle.dumps((request, pickle.dumps(once))))
        events, log = EventFile(scratch / "events"), scratch / "log"
        orders = EventFile(scratch / "orders")

        def news() -> Iterable[list[Any]]:
            return _steer(course, events, orders) if course else events.new_events()

        try:
            with _driver(request, scratch, log) as driver:
                last = _follow(news, driver, progress, stop)
        finally:
            with suppress(OSError):
                if keep_log:
                    keep_log(log.read_bytes())
        if last:
            return outcome(*last)
        if stop.is_set():
            raise Stopped("Stopped.")
        said = log.read_text(errors="replace").strip().rpartition("\n")[2].strip()[:300]
        raise TrainingError(
            f"Ray stopped{f' ({said})' if said else ''}. Run the same command again to resume "
            "from what is saved."
        )


@contextmanager
def _driver(request: Request, scratch: Path, log: Path) -> Iterator[subprocess.Popen[bytes]]:
    environment = dict(os.environ) if request.address else private_environment(scratch)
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
        driver.stdin.close()  # the driver's sign to end, which also comes if this process dies
        with suppress(subprocess.TimeoutExpired):
            driver.wait(_SHUTDOWN_SECONDS)
        with suppress(ProcessLookupError):
            os.killpg(driver.pid, signal.SIGKILL)
        driver.wait()


def _steer(course: Course, events: EventFile, orders: EventFile) -> Iterator[list[Any]]:
    """Record the trials that have ended, and order those that can start. Yields other events."""
    for event in events.new_events():
        if event[0] == "trial":
            course.record(event[1], outcome_or_error(*event[2:]))
        else:
            yield event
    for number, work in course.ready():
        orders.send("order", number, pickle.dumps(work).hex())
    if not course.remaining:
        send_result(events.send, None)


def _follow(
    news: Callable[[], Iterable[list[Any]]],
    driver: subprocess.Popen[bytes],
    progress: Progress,
    stop: Event,
) -> list[Any] | None:
    """Show the workers' progress. Returns their last event, unless it never came."""
    training = asked = False
    with ExitStack() as waiting:
        while True:
            alive = driver.poll() is None
            for kind, *arguments in news():
                waiting.close()
                if kind in ("result", "error"):
                    return [kind, *arguments]
                if kind == "waiting":
                    training = False
                    waiting.enter_context(progress.stage(*arguments))
                else:
                    training = training or kind == "start_training"
                    getattr(progress, kind)(*arguments)
            if not alive or (stop.is_set() and not training):  # there is nothing to save
                return None
            if stop.is_set() and not asked:
                assert driver.stdin is not None
                with suppress(BrokenPipeError):
                    asked = bool(driver.stdin.write(b"s"))
            time.sleep(_POLL_SECONDS)
