"""A validated job, and its `train` and `cluster` sections."""

import math
import re
from collections.abc import Iterable, Mapping
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import Any, Literal

import torch

from distgnn.config.files import overridden
from distgnn.data.config import DataConfig
from distgnn.errors import JobError, require
from distgnn.models.auto import AutoConfig
from distgnn.models.base import ModelConfig
from distgnn.models.custom import code, notebook
from distgnn.progress import Progress


@dataclass(frozen=True)
class TrainConfig:
    epochs: int = 500
    lr: float = 0.01
    weight_decay: float | None = 0.0
    """None leaves it to the model and the data, until the job is resolved."""
    optimizer: Literal["adam", "adamw"] = "adam"
    clip: float = 0.0
    plateau: int = 0
    min_lr: float = 0.0
    patience: int = 0
    seed: int = 0
    runs: int = 1
    eval_every: int = 1
    checkpoint_every: int = 50
    dtype: Literal["float32", "float64", "bfloat16"] = "float32"
    hop_dtype: Literal["float16"] | None = None
    hop_rows: Literal["all", "labelled"] = "all"
    metric: str | None = None
    batch_size: int | None = None
    steps: int | None = None
    negatives: int = 1
    link_loss: Literal["logistic", "ranking"] | None = None
    """None is logistic, unless the metric ranks each source's targets."""
    hide_edges: bool | None = None
    tensorboard: bool = False
    class_weights: Literal["balanced"] | dict[str, float] | None = None
    loss: str | None = None
    """The user's own, as module:function."""
    init_from: str | None = None
    """The run folder whose weights training starts from."""

    def __post_init__(self) -> None:
        for key in ("epochs", "runs", "eval_every", "checkpoint_every", "batch_size", "steps"):
            value = getattr(self, key)
            require(value is None or value >= 1, f"train.{key}", value, "at least 1")
        require(1 <= self.negatives <= 64, "train.negatives", self.negatives, "from 1 to 64")
        require(self.clip >= 0, "train.clip", self.clip, "0 (none) or more")
        require(self.lr > 0, "train.lr", self.lr, "above 0")
        require(self.plateau >= 0, "train.plateau", self.plateau, "0 (none) or more epochs")
        require(self.patience >= 0, "train.patience", self.patience, "0 (none) or more epochs")
        require(0 <= self.min_lr <= self.lr, "train.min_lr", self.min_lr, "from 0 to train.lr")
        decay = self.weight_decay
        require(decay is None or decay >= 0, "train.weight_decay", decay, "0 or more")
        require(0 <= self.seed < 2**32, "train.seed", self.seed, "from 0 to 2³² − 1")
        if isinstance(weights := self.class_weights, dict):
            for name, weight in weights.items():
                require(0 <= weight < math.inf, f"train.class_weights.{name}", weight, "0 or more")
        expected = "a module and a function, such as losses:focal for a function in losses.py"
        require(self.loss is None or code.is_name(self.loss), "train.loss", self.loss, expected)

    def loss_path(self) -> Path | None:
        """Return the file or package of the user's loss. A notebook's has neither."""
        return code.find_code(self.loss, None) if self.loss else None

    def loss_digest(self) -> str | None:
        return code.digest_of(self.loss, self.loss_path()) if self.loss else None

    def __getstate__(self) -> dict[str, Any]:
        """Send a notebook's loss along to the workers."""
        return vars(self) | {"parcel": self.loss and code.parcel_of(self.loss, self.loss_path())}

    def __setstate__(self, state: dict[str, Any]) -> None:
        if parcel := state.pop("parcel"):
            notebook.receive(state["loss"], parcel)
        vars(self).update(state)

    @property
    def stored_dtype(self) -> str:
        """The type of weights, activations and hops. bfloat16 is mixed precision over float32."""
        return "float32" if self.dtype == "bfloat16" else self.dtype

    @property
    def torch_dtype(self) -> torch.dtype:
        return getattr(torch, self.stored_dtype)


@dataclass(frozen=True)
class ClusterConfig:
    workers: int | tuple[int, int] = 1
    device: Literal["auto", "cpu", "cuda"] = "auto"
    threads: int | None = None
    recompute: bool | None = None
    """Activation checkpointing. None turns it on if memory calls for it."""
    address: str | None = None
    wait: float = 0.0
    restarts: int = 5
    timeout: float = 600.0

    @property
    def least(self) -> int:
        return self.workers if isinstance(self.workers, int) else self.workers[0]

    @property
    def most(self) -> int:
        return self.workers if isinstance(self.workers, int) else self.workers[1]

    def __post_init__(self) -> None:
        given = self.workers if isinstance(self.workers, int) else list(self.workers)
        expected = "from 1 to 4096, or a range within that, such as [2, 4]"
        require(1 <= self.least <= self.most <= 4096, "cluster.workers", given, expected)
        if self.address is not None and not re.fullmatch(r"auto|[\w.:\[\]-]+:\d+", self.address):
            raise JobError(  # not quoted back: it may hold a secret
                "cluster.address must be auto or the head's HOST:PORT, as seen from a machine of "
                "the cluster. From elsewhere, use: distgnn submit JOB --address URL"
            )
        require(self.wait >= 0, "cluster.wait", self.wait, "0 or more seconds")
        require(self.restarts >= 0, "cluster.restarts", self.restarts, "0 or more")
        require(1 <= self.timeout <= 1e6, "cluster.timeout", self.timeout, "1 to 1e6 seconds")
        enough = self.threads is None or 1 <= self.threads <= 1024
        require(enough, "cluster.threads", self.threads, "from 1 to 1024")


@dataclass(frozen=True)
class Job:
    task: str | None
    data: DataConfig
    model: ModelConfig
    train: TrainConfig
    cluster: ClusterConfig
    cache_dir: str
    run_dir: str | None

    def settings(self) -> dict[str, Any]:
        """Return the job as its file would hold it, with every default filled in."""
        return asdict(self)

    def with_values(self, section: str, **values: Any) -> "Job":
        return replace(self, **{section: replace(getattr(self, section), **values)})

    def ignoring(self, keys: Iterable[str], purpose: str, progress: Progress) -> "Job":
        """Reset these dotted keys to their defaults, with a note for each that was set."""
        job = self
        for section, _, key in (key.partition(".") for key in keys):
            config = getattr(job, section)
            if getattr(config, key, None) != (default := getattr(type(config), key, None)):
                progress.note(f"Ignoring {section}.{key}: it is for {purpose}.")
                job = job.with_values(section, **{key: default})
        return job


@dataclass(frozen=True)
class AutoJob(Job):
    """A job that leaves its model to be chosen."""

    model: AutoConfig
    given: Mapping[str, Any]
    """The dotted keys of `model` and `train` that the user has set, which every candidate takes."""

    def settings(self) -> dict[str, Any]:
        """Return the job as its file would hold it. A default here would overrule the recipes."""
        settings: dict[str, Any] = asdict(self) | {"train": {}}
        given = settings.pop("given")
        return overridden(settings, given)
