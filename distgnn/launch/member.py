"""One of several workers, which find their assignment and each other in a scratch folder."""

import pickle
from pathlib import Path

import torch

from distgnn.errors import DistgnnError
from distgnn.graph.team import joined_team
from distgnn.kernels.backend import set_threads
from distgnn.launch.events import EventWriter
from distgnn.launch.resources import Resources
from distgnn.progress import Progress
from distgnn.training.worker import Assignment, work


def hand_out(scratch: Path, assignment: Assignment, resources: Resources) -> Path:
    """Returns the file that the workers' progress, and their result or error, will go to."""
    (scratch / "assignment").write_bytes(pickle.dumps((assignment, resources)))
    (scratch / "events").touch()
    return scratch / "events"


def train_as_member(scratch: Path, rank: int, device: torch.device) -> None:
    assignment, resources = pickle.loads((scratch / "assignment").read_bytes())
    events = EventWriter(scratch / "events")
    set_threads(resources.threads)
    with joined_team(f"file://{scratch / 'meeting'}", rank, resources.workers, device) as team:
        try:
            metrics = work(assignment, team, events if team.leads else Progress())
        except DistgnnError as error:
            events.send("error", type(error).__name__, str(error))
            raise
    if team.leads:
        events.send("result", metrics)
