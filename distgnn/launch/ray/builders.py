"""The builders of cache entries: Ray actors, to which the preparer hands the pieces of large steps.

They take the places that the job's workers will have. Results go through the cache, not through
Ray. The preparer builds whatever piece a builder has failed at, so only its own errors count.
"""

import time
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass, replace
from functools import cached_property, partial
from itertools import count
from typing import Any

import ray
import torch

from distgnn.cache.workspace import Build, Builders, Submit
from distgnn.errors import DataError, PeerLost
from distgnn.kernels.backend import set_threads
from distgnn.launch.ray.hosts import count_fitting, living_hosts
from distgnn.launch.ray.request import Request
from distgnn.launch.ray.workers import (
    LEAST_START_SECONDS,
    PLACEMENT_SECONDS,
    DistgnnWorker,
    Location,
    placed_workers,
)
from distgnn.launch.resources import open_device
from distgnn.progress import Progress

# One is being built while the next is on its way. The preparer holds the items of all.
_PIECES_EACH, _MOST_AHEAD = 2, 64


class DistgnnBuilder(DistgnnWorker):
    calls_at_once = 1

    def begin(self, build: Build, device: str, threads: int) -> None:
        """Keep a step's function, and so all that it opens, for the pieces that follow."""
        set_threads(threads)
        open_device(torch.device(device))
        self._build = partial(build, device)

    def build(self, begun: None, name: str, item: Any) -> None:
        """Ray fails this call with the error of `begun`."""
        self._build(name, item)


@dataclass(frozen=True)
class _Builder:
    actor: Any
    location: Location
    address: str


class RayBuilders(Builders):
    """Starts its actors at the first large step. `places` ends them."""

    def __init__(self, request: Request, progress: Progress, places: ExitStack) -> None:
        gpu = "GPU" in ray.cluster_resources() if request.gpu is None else request.gpu
        self._request = replace(request, least=0, gpu=gpu)
        self._progress, self._places = progress, places

    @cached_property
    def _builders(self) -> list[_Builder]:
        """As many as fit. One on a CPU would only take the preparer's place."""
        request = self._request
        if request.most == 1 and not request.gpu:
            return []
        fitting = count_fitting(request, lambda *_: None, first=True)
        with suppress(ray.exceptions.RayError, PeerLost):
            placed = placed_workers(request, fitting, PLACEMENT_SECONDS, DistgnnBuilder)
            actors = self._places.enter_context(placed) if fitting else []
            addresses = {host.id: host.address for host in living_hosts()}
            patience = max(request.timeout, LEAST_START_SECONDS)
            found = ray.get([actor.locate.remote() for actor in actors], timeout=patience)
            return [
                _Builder(a, at, addresses[at.host]) for a, at in zip(actors, found, strict=True)
            ]
        return []

    @contextmanager
    def step(self, title: str, build: Build) -> Iterator[Submit]:
        builders, shared, turns, built = self._builders, ray.put(build), count(), Counter[str]()
        begun = {builder.actor: self._begin(builder, shared) for builder in builders}
        self.ahead = min(_PIECES_EACH * len(builders), _MOST_AHEAD)

        def submit(name: str, item: Any) -> Callable[[], None]:
            if not builders:
                return lambda: None
            builder = builders[next(turns) % len(builders)]
            return partial(
                wait, builder, builder.actor.build.remote(begun[builder.actor], name, item)
            )

        def wait(builder: _Builder, call: Any) -> None:
            try:
                if builder in builders:
                    self._wait(builder, call)
                    built[builder.address] += 1
            except DataError:
                pass  # the preparer meets it too
            except (ray.exceptions.RayError, PeerLost) as error:
                builders.remove(builder)
                ray.kill(builder.actor)
                cause = str(getattr(error, "cause", None) or "it was lost").strip().splitlines()[0]
                self._progress.note(f"Going on without a builder on {builder.address}: {cause}")

        yield submit
        if built:
            shares = ", ".join(f"{pieces:,} on {host}" for host, pieces in sorted(built.items()))
            self._progress.note(f"Pieces of the {title}: {shares}.")

    def _begin(self, builder: _Builder, build: Any) -> Any:
        request, own = self._request, builder.location
        beside = sum(other.location.host == own.host for other in self._builders)
        threads = request.threads or max(1, own.host_cpus // beside)
        return builder.actor.begin.remote(build, "cuda" if request.gpu else "cpu", threads)

    def _wait(self, builder: _Builder, call: Any) -> None:
        deadline = time.monotonic() + max(self._request.timeout, LEAST_START_SECONDS)
        while ray.wait([call], timeout=1)[1]:
            # Ray itself fails a call to a silent host only minutes after it has given the host up.
            is_there = builder.location.host in {host.id for host in living_hosts()}
            if not is_there or time.monotonic() > deadline:
                raise PeerLost("A builder was lost.")
        ray.get(call)
