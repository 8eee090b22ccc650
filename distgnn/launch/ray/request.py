"""What the command asks of its Ray driver. Unpickling it imports no torch."""

from dataclasses import dataclass, field


@dataclass(frozen=True)
class LocalRay:
    """What a Ray of the driver's own must have."""

    workers: int
    gpu: bool = False
    modules: tuple[str, ...] = ()
    prepares: bool = False


@dataclass(frozen=True)
class Request:
    address: str | None
    """Of a running cluster. Without it, the driver starts a Ray of its own."""
    least: int
    most: int
    gpu: bool | None
    """None: if the cluster has any."""
    threads: int | None
    """None: a worker's share of its host."""
    wait: float
    restarts: int
    timeout: float
    shared: dict[str, str] = field(default_factory=dict)
    """Storage that the hosts must share, by the job's key."""
    data: dict[str, str] | None = None
    """If given, the work runs in one process, on a host that sees these paths."""
    modules: tuple[str, ...] = ()
    """The user's own files or packages, which the workers import."""
    parallel_trials: int = 0
    """If above 0, the work is a search, and so many of its trials may run at once."""
    answers: bool = False
    """Whether the command says after each epoch if the run is to end."""

    @property
    def local_ray(self) -> LocalRay | None:
        if self.address:
            return None
        workers = self.most * max(1, self.parallel_trials)
        return LocalRay(workers, bool(self.gpu), self.modules, self.data is not None)
