"""The command's side of a run on Ray: it gives the driver its work, and shows its events."""

import math
import pickle
import time
import warnings
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, suppress
from dataclasses import replace
from threading import Event
from typing import Any

from distgnn.errors import Stopped, TrainingError
from distgnn.kernels.gpu.self_check import KernelFallback
from distgnn.launch.events import QUESTION, EventFile, capture, pause, trial_outcome, unwrap
from distgnn.launch.ray.process import Driver, driver_for
from distgnn.launch.ray.request import Request
from distgnn.launch.work import Trials, Work
from distgnn.launch.worker import fallback_subject
from distgnn.progress import Progress

_POLL_SECONDS = 0.05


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
    with driver_for(request.local_ray) as driver:
        scratch, log = driver.scratch, driver.scratch / "log"
        (scratch / "request").write_bytes(pickle.dumps((request, pickle.dumps(single))))
        events, submitted = EventFile(scratch / "events"), EventFile(scratch / "trials")

        def new_events() -> Iterable[list[Any]]:
            return _schedule(trials, events, submitted) if trials else events.new_events()

        try:
            driver.tell(b"r")
            last = _follow(new_events, driver, progress, stop)
        finally:
            driver.end()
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
    driver: Driver,
    progress: Progress,
    stop: Event,
) -> list[Any] | None:
    """Show the workers' progress. Returns their last event, unless it never came."""
    training = asked = False
    fallbacks, questioned_at = set[str](), -math.inf
    with ExitStack() as waiting:
        while True:
            alive = driver.process.poll() is None
            for kind, *arguments in new_events():
                waiting.close()
                if kind in ("result", "error"):
                    return [kind, *arguments]
                if kind == "waiting":
                    training = False
                    waiting.enter_context(progress.stage(*arguments))
                elif kind == QUESTION:
                    driver.tell(b"y" if progress.ends_run(*arguments) else b"n")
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
                driver.tell(b"s")
                asked = True
            time.sleep(pause(questioned_at, _POLL_SECONDS))
