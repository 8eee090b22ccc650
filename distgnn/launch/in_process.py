"""One worker, in the calling process."""

from functools import partial
from threading import Event
from typing import Any

import torch

from distgnn.distributed.communicator import Communicator
from distgnn.errors import Stopped
from distgnn.kernels.backend import set_threads
from distgnn.launch.events import Send, last_event, outcome_or_error, reporting_errors, send_result
from distgnn.launch.resources import Resources
from distgnn.launch.work import Course, Work
from distgnn.progress import Progress


def run_in_process(resources: Resources, work: Work, progress: Progress, stop: Event) -> Any:
    before = torch.get_num_threads()
    set_threads(resources.threads)
    try:
        return work(
            Communicator(device=torch.device("cuda" if resources.gpu else "cpu")), progress, stop
        )
    finally:
        set_threads(before)


def run_course_in_process(
    resources: Resources, course: Course, progress: Progress, stop: Event
) -> None:
    def attempt(work: Work, send: Send) -> None:
        with reporting_errors(send):
            send_result(send, run_in_process(resources, work, Progress(), stop))

    for number, work in course.ready():
        event = last_event(partial(attempt, work))
        if not event or stop.is_set():
            raise Stopped("Stopped.")
        course.record(number, outcome_or_error(*event))
