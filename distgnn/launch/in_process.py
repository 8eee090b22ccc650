"""One worker, in the calling process."""

from threading import Event
from typing import Any

import torch

from distgnn.graph.team import Team
from distgnn.kernels.backend import set_threads
from distgnn.launch.resources import Resources
from distgnn.launch.work import Work
from distgnn.progress import Progress


def run_in_process(resources: Resources, work: Work, progress: Progress, stop: Event) -> Any:
    before = torch.get_num_threads()
    set_threads(resources.threads)
    try:
        return work(Team(device=torch.device("cuda" if resources.gpu else "cpu")), progress, stop)
    finally:
        set_threads(before)
