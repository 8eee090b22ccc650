"""What tasks and the trainer ask of a model and of its config."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any, ClassVar

from torch import Tensor, nn

from distgnn.data.config import LabelKind
from distgnn.data.dataset import Level
from distgnn.errors import JobError
from distgnn.graph.view import Graph, Signal
from distgnn.kernels.adjacency import Array, Norm
from distgnn.progress import Progress

if TYPE_CHECKING:
    from distgnn.config.job import Job
    from distgnn.models.links.model import PairModel

Correction = Callable[[Graph, Tensor], Tensor]
"""Maps a trained model's outputs for every owned node to better ones."""


@dataclass(frozen=True)
class DataInfo:
    """What a job is resolved against, and a model is built for."""

    name: str
    features: int
    classes: int
    """The width of the output: 0 without labels, and 1 for regression."""
    label_kind: LabelKind = "multiclass"
    link_set: bool = False
    """Whether it is a link benchmark, with a split of its own."""
    sides: tuple[int, int] | None = None
    """The numbers of sources and of targets, if the graph is bipartite."""
    level: Level | None = None
    """What a collection labels. None for one graph, which has none of the fields below."""
    metric: str | None = None
    one_hot: bool = False
    edge_features: int = 0
    edge_one_hot: bool = False

    @property
    def bipartite(self) -> bool:
        return self.sides is not None

    @property
    def pooled(self) -> bool:
        """Whether an output belongs to a whole graph."""
        return self.level == "graph"

    @classmethod
    def of(cls, info: Mapping[str, Any], name: str = "the data") -> "DataInfo":
        """Read it from the `info` of a graph's cache entry."""
        keys = ("label_kind", "level", "metric", "one_hot", "edge_features", "edge_one_hot")
        given = {key: info[key] for key in keys if key in info}
        given["sides"] = tuple(info["sides"]) if "sides" in info else None
        return cls(
            name, info["features"], len(info["classes"]), link_set="metrics" in info, **given
        )


class Model(nn.Module):
    """A module whose `forward(graph)` returns a row for each target of the view."""

    def initialize(self, graph: Graph, labels: Array, training: Array) -> None:
        """Choose starting weights from the rows `training` of one graph's labels."""

    def initialize_on_batch(self, graph: Graph, labels: Array) -> None:
        """Do the same for a collection, from all of its training graphs and their labels."""

    def check_outputs(self, label_kind: str) -> None:
        """Refuse to train, if the outputs cannot stand for labels of this kind."""
        for part in self.children():
            if isinstance(part, Model):
                part.check_outputs(label_kind)

    def loss_rows(self, graph: Graph) -> tuple[Tensor, int] | None:
        """Pick this step's rows of the training view, and count all workers'. None takes all."""
        return None

    def final_outputs(self, graph: Graph) -> Tensor:
        """Return the outputs that are written for every owned node, training nodes included."""
        return self(graph)

    def outputs_and_vectors(self, graph: Graph, *x: Signal) -> tuple[Tensor, Tensor]:
        """Return the outputs, and the node vectors that `predict --vectors` writes."""
        outputs = self(graph, *x)
        return outputs, outputs


@dataclass(frozen=True, kw_only=True)
class ModelConfig:
    """The `model` section of a job: each field is a key. Most models subclass `TrainedConfig`."""

    name: str
    """The model, or `module:Class` for one of your own. If unset, it is `auto`."""

    tasks: ClassVar[tuple[str, ...]] = ()
    """The tasks that it supports on one graph."""
    collection_tasks: ClassVar[tuple[str, ...]] = ()
    trainable: ClassVar[bool] = False
    train_defaults: ClassVar[Mapping[str, Any]] = {}
    """Its own defaults for keys of the `train` section."""
    search_space: ClassVar[Mapping[str, Any] | None] = None
    """What `tune` searches if the job does not say."""
    is_user_code: ClassVar[bool] = False
    """Whether building it imports a module that the job names, which needs `--trust-code`."""

    @property
    def title(self) -> str:
        """The model's name in a report."""
        return self.name.upper()

    @property
    def slug(self) -> str:
        """The model's name in that of a run folder."""
        return self.name

    # What it needs from the cache.

    @property
    def uses_edges(self) -> bool:
        """Whether it passes messages while it runs."""
        return True

    @property
    def needs_partition(self) -> bool:
        return self.uses_edges

    @property
    def hops(self) -> dict[Norm, int]:
        """For each operator S, the highest h for which it reads a cached SʰX."""
        return {}

    @property
    def degree_hops(self) -> int | None:
        """The highest h for which it reads a cached Sʰ [1, log(1 + degree)], if any."""
        return None

    @property
    def label_hops(self) -> int:
        """The highest h for which it reads a cached SʰY of the training labels."""
        return 0

    @property
    def supports_edge_features(self) -> bool:
        return False

    @property
    def learns_node_vectors(self) -> bool:
        """Whether it has a weight for each node, so that a run must save the nodes' ids."""
        return False

    @property
    def supports_row_batches(self) -> bool:
        """Whether a step of a node task can take some of the training nodes, and no other node."""
        return self.trainable and not (self.uses_edges or self.learns_node_vectors)

    @property
    def hides_edges(self) -> bool:
        """The default of `train.hide_edges`."""
        return False

    @property
    def pair_feature_count(self) -> int:
        """How many of `kernels.paths.PAIR_FEATURES` it reads to score a link."""
        return 0

    @property
    def treats_rows_alone(self) -> bool:
        """Whether a node's output needs only its own cached hops, so any worker can compute it."""
        return False

    @property
    def repeats_step(self) -> bool:
        """Whether its steps on a whole graph differ only in the masks of its `Masks`."""
        return False

    @property
    def corrects_outputs(self) -> bool:
        """Whether it has a `node_correction`, which spreads over the whole graph."""
        return False

    @property
    def reach(self) -> int | None:
        """Over how many edges it passes messages, after its cached hops. None needs every node."""
        return None

    def solver_values(self, targets: int) -> int:
        """How many values each worker holds beyond those that grow in step with the graph."""
        return 0

    # The defaults that depend on the data.

    def check_task(self, task: str, data: DataInfo) -> None:
        """Refuse a task on one graph that the model does not support."""
        if task not in self.tasks:
            raise JobError(
                f"model.name is {self.name}, which cannot predict {task}s. Set "
                f"task={' or '.join(self.tasks)}."
            )

    def resolve(self, job: "Job", data: DataInfo, progress: Progress) -> "Job":
        """Fill in the model's defaults, and refuse data that it cannot use."""
        return job if self.trainable else job.with_values("train", epochs=1)

    def weight_decay(self, labelled: int) -> float:
        """Choose `train.weight_decay`, if it is null, for one graph with so many training nodes."""
        return 0.0

    def for_new_graph(self, advice: str, progress: Progress) -> "ModelConfig":
        """Return the config with which a saved run predicts on a graph without labels."""
        return self

    # Building it, for each task that it supports. `labels` and `is_training` cover the whole graph.

    def node_model(self, graph: Graph, classes: int, labels: Array, is_training: Array) -> Model:
        raise NotImplementedError

    def node_correction(
        self, graph: Graph, classes: int, labels: Array, is_training: Array
    ) -> Correction | None:
        return None

    def link_model(self, graph: Graph) -> "PairModel":
        raise NotImplementedError

    def collection_model(self, data: DataInfo) -> Model:
        raise NotImplementedError

    def explanations(self, task: str | None) -> tuple[str, ...]:
        """Name the tables that `explain` offers, the most useful first."""
        return ()

    # For a model whose code is the user's.

    def code_path(self) -> Path | None:
        """Return the file or package that another host needs."""
        return None

    def code_digest(self) -> str | None:
        """Return a digest of the code, or None for a built-in model."""
        return None

    def own_module(self, task: str | None, features: int, classes: int) -> nn.Module:
        """Construct the user's module alone, with fresh weights."""
        raise JobError(
            f"{self.name} is a built-in model, which runs only on distgnn's own view of a graph. "
            "Use run.predict, or read its weights from model.safetensors."
        )

    def runs_on_gpu(self) -> bool:
        return True
