"""Workers under Ray Train, on a Ray that is already running."""

from pathlib import Path

from ray.train import RunConfig, ScalingConfig
from ray.train.torch import TorchConfig, TorchTrainer, get_device

from distgnn.errors import DistgnnError
from distgnn.graph.team import Team
from distgnn.kernels.backend import set_threads
from distgnn.launch.events import EventWriter
from distgnn.launch.resources import Resources
from distgnn.progress import Progress
from distgnn.training.worker import Assignment, work


def train_under_ray(assignment: Assignment, resources: Resources, scratch: Path) -> None:
    """Progress, and the result or an error, go to the file `events` in `scratch`."""
    TorchTrainer(
        lambda: _worker(assignment, resources.threads, scratch / "events"),
        torch_config=TorchConfig(backend="nccl" if resources.gpu else "gloo"),
        scaling_config=ScalingConfig(num_workers=resources.workers, use_gpu=resources.gpu),
        run_config=RunConfig(name="train", storage_path=str(scratch)),
    ).fit()


def _worker(assignment: Assignment, threads: int, path: Path) -> None:
    set_threads(threads)
    team, events = Team.joined(get_device()), EventWriter(path)
    try:
        metrics = work(assignment, team, events if team.leads else Progress())
    except DistgnnError as error:
        events.send("error", type(error).__name__, str(error))
        raise
    if team.leads:
        events.send("result", metrics)
