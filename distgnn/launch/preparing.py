"""Who builds the pieces of large cache entries: this process, or the job's workers."""

from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from threading import Event
from typing import Any

from distgnn.cache.workspace import Build, Builders, Submit
from distgnn.config.job import ClusterConfig
from distgnn.distributed.communicator import Communicator
from distgnn.launch import ranks
from distgnn.launch.ray.request import Request
from distgnn.launch.resources import Resources, builder_resources
from distgnn.progress import Progress


@dataclass
class WorthRay(BaseException):
    """Ends a task at its first large step. No reader may take it for a failure of its own."""

    resources: Resources


class InProcess(Builders):
    """Builds here, on a GPU if there is one, unless the job has several workers to share with."""

    def __init__(self, cluster: ClusterConfig) -> None:
        self._cluster = cluster

    @contextmanager
    def step(self, title: str, build: Build) -> Iterator[Submit]:
        resources = builder_resources(self._cluster)
        if resources.workers > 1 and not ranks.detected():
            raise WorthRay(resources)
        self.device = "cuda" if resources.gpu else "cpu"
        with super().step(title, build) as submit:
            yield submit


def prepare_on_ray(
    request: Request,
    task: Callable[[Progress], Any],
    _: Communicator,
    progress: Progress,
    __: Event,
) -> Any:
    """The preparer's work."""
    from distgnn.launch.ray.builders import RayBuilders  # the command itself never imports Ray

    with ExitStack() as places, RayBuilders(request, progress, places).active():
        return task(progress)
