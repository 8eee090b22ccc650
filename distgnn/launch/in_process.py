"""One worker, in the calling process."""

from typing import Any

import torch

from distgnn.graph.team import Team
from distgnn.kernels.backend import set_threads
from distgnn.launch.resources import Resources
from distgnn.progress import Progress
from distgnn.training.worker import Assignment, work


def train_in_process(
    assignment: Assignment, resources: Resources, progress: Progress
) -> dict[str, Any]:
    before = torch.get_num_threads()
    set_threads(resources.threads)
    try:
        return work(
            assignment, Team(device=torch.device("cuda" if resources.gpu else "cpu")), progress
        )
    finally:
        set_threads(before)
