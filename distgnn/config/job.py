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
    """The most epochs that a run trains for."""
    lr: float = 0.01
    """The learning rate."""
    weight_decay: float | None = 0.0
    """The strength of weight decay. If unset, `gnamrff` on the nodes of one graph takes 0.1 over
    the number of training nodes, and any other job takes 0."""
    optimizer: Literal["adam", "adamw"] = "adam"
    """`adam` adds `weight_decay` to the gradient, as an L2 penalty. `adamw` decouples it."""
    clip: float = 0.0
    """If above 0, the largest norm of the whole gradient."""
    plateau: int = 0
    """If above 0, the learning rate halves whenever this many epochs bring no better validation
    score."""
    min_lr: float = 0.0
    """A run stops once `plateau` takes the learning rate below this."""
    patience: int = 0
    """If above 0, a run stops after this many epochs without a better validation score."""
    seed: int = 0
    """Run r uses the seed `seed` + r."""
    runs: int = 1
    """How many runs the scores are averaged over. Each has its own seed and, if there are several,
    its own split or fold. With `data.folds`, 1 means a run for each fold."""
    eval_every: int = 1
    """The epochs between evaluations. The last epoch is always evaluated."""
    checkpoint_every: int = 50
    """The epochs between checkpoints. The last epoch is always saved."""
    dtype: Literal["float32", "float64", "bfloat16"] = "float32"
    """The precision of training. `bfloat16` is mixed precision over float32."""
    hop_dtype: Literal["float16"] | None = None
    """Stores the cached hops at half their size. If unset, they follow `dtype`."""
    hop_rows: Literal["all", "labelled"] = "all"
    """With `labelled`, the cache keeps the hops of the labelled nodes only."""
    metric: str | None = None
    """The score that chooses the best epoch. If unset, it is the set's own, or else the usual one
    for the kind of label or for links."""
    batch_size: int | None = None
    """The edges in a step of a link task (65,536 if unset), the graphs in a step on a collection
    (128), or the training nodes in a step of `sign`, `gnamrff` or `mlp` (all)."""
    steps: int | None = None
    """For links, the most steps in an epoch. If unset, an epoch covers all training edges."""
    negatives: int = 1
    """For links, how many negatives are drawn for each edge, up to 64."""
    link_loss: Literal["logistic", "ranking"] | None = None
    """The loss for links. If unset, it is `ranking` under `recall@K` and `ndcg@K`, and otherwise
    `logistic`."""
    hide_edges: bool | None = None
    """Whether a step of a link task takes its own edges out of the graph. If unset, `gae` and the
    decoder `ncn` do so."""
    tensorboard: bool = False
    """Whether the history is also written for TensorBoard."""
    class_weights: Literal["balanced"] | dict[str, float] | None = None
    """Each class's weight in the loss. A class that is not named has 1, and with `balanced` all
    classes weigh the same in total."""
    loss: str | None = None
    """Your own loss, as `module:function`. If unset, the kind of label decides."""
    init_from: str | None = None
    """The folder of a finished run, whose weights training starts from."""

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
    """The number of workers. A range such as `[2, 4]` takes as many as fit, and no fewer than its
    least. Without `address`, one worker runs in the command's process, and more run on a local
    Ray."""
    device: Literal["auto", "cpu", "cuda"] = "auto"
    """With `cuda`, each worker takes one GPU. `auto` takes GPUs if there are usable ones at the
    start, so under an autoscaler say `cuda`."""
    threads: int | None = None
    """The threads of each worker. If unset, a host's workers share its cores or, without `address`,
    `OMP_NUM_THREADS`. On a cluster a worker reserves this many CPUs, or one if unset, and no
    memory. For one worker a host, give a host's cores."""
    recompute: bool | None = None
    """Whether backward computes the hidden layers again, which saves memory. If unset, it does so
    when the activations would take over 60% of a worker's memory."""
    address: str | None = None
    """The Ray cluster to use: `auto`, or its head's `HOST:PORT`. `distgnn submit` sets it."""
    wait: float = 0.0
    """The seconds to wait for an autoscaler. With 0, a request that does not fit fails about 20
    seconds after joining the cluster."""
    restarts: int = 5
    """How often a run goes on after losing a worker."""
    timeout: float = 600.0
    """The seconds after which a silent worker counts as lost. It must exceed the longest wait for a
    peer, such as while the first worker writes the results."""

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
    """What to predict: `node` or `link` on one graph, and `graph`, `node` or `edge` on a
    collection. If unset, the data decides."""
    data: DataConfig
    model: ModelConfig
    train: TrainConfig
    cluster: ClusterConfig
    cache_dir: str
    """The folder of the cache. If unset, it is `distgnn` in `XDG_CACHE_HOME`, or else
    `~/.cache/distgnn`."""
    run_dir: str | None
    """The run's folder. If unset, it is `runs/<data>-<model>-<hash>`, where the hash covers the
    data and the settings that shape the result."""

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
