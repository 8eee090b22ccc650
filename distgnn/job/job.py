"""A validated job, and the sections that belong to the loop and the launcher."""

from dataclasses import asdict, dataclass
from typing import Any, Literal

from distgnn.data.options import DataOptions
from distgnn.errors import require
from distgnn.models.catalogue import ModelOptions


@dataclass(frozen=True)
class TrainOptions:
    epochs: int = 500
    lr: float = 0.01
    weight_decay: float = 0.0
    optimizer: Literal["adam", "adamw"] = "adam"
    clip: float = 0.0
    seed: int = 0
    runs: int = 1
    eval_every: int = 1
    checkpoint_every: int = 50
    dtype: Literal["float32", "float64", "bfloat16"] = "float32"
    metric: str | None = None
    batch_size: int = 65_536
    steps: int | None = None
    hide_edges: bool | None = None

    def __post_init__(self) -> None:
        for key in ("epochs", "runs", "eval_every", "checkpoint_every", "batch_size"):
            require(getattr(self, key) >= 1, f"train.{key}", getattr(self, key), "at least 1")
        require(self.steps is None or self.steps >= 1, "train.steps", self.steps, "at least 1")
        require(self.clip >= 0, "train.clip", self.clip, "0 (none) or more")
        require(self.lr > 0, "train.lr", self.lr, "above 0")
        require(self.weight_decay >= 0, "train.weight_decay", self.weight_decay, "0 or more")
        require(0 <= self.seed < 2**32, "train.seed", self.seed, "from 0 to 2³² − 1")

    @property
    def stored_dtype(self) -> str:
        """That of weights, activations and hops. bfloat16 narrows only operands and traffic."""
        return "float32" if self.dtype == "bfloat16" else self.dtype


@dataclass(frozen=True)
class ClusterOptions:
    workers: int = 1
    device: Literal["auto", "cpu", "cuda"] = "auto"
    threads: int | None = None
    recompute: bool | None = None

    def __post_init__(self) -> None:
        require(self.workers >= 1, "cluster.workers", self.workers, "at least 1")
        enough = self.threads is None or 1 <= self.threads <= 1024
        require(enough, "cluster.threads", self.threads, "from 1 to 1024")


@dataclass(frozen=True)
class Job:
    task: Literal["node", "link"] | None
    data: DataOptions
    model: ModelOptions
    train: TrainOptions
    cluster: ClusterOptions
    cache_dir: str
    run_dir: str | None

    def settings(self) -> dict[str, Any]:
        """The job as its file would hold it, with every default filled in."""
        return asdict(self)
