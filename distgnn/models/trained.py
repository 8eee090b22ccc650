"""The config of every model that learns: its shared keys, and how it serves each task."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any, ClassVar, Literal

from distgnn.errors import JobError, require
from distgnn.graph.diffusion import Spread
from distgnn.graph.view import Graph
from distgnn.kernels.adjacency import Array, Norm
from distgnn.kernels.paths import PAIR_FEATURES
from distgnn.models.base import Correction, DataInfo, Model
from distgnn.models.correction import CorrectAndSmooth
from distgnn.models.embedding import Embedded
from distgnn.models.labelprop import KnownLabels, SmoothingConfig, require_classes
from distgnn.models.links.model import LinkModel, PairModel
from distgnn.models.readout import with_readout
from distgnn.progress import Progress

if TYPE_CHECKING:
    from distgnn.config.job import Job

_DEFAULT_EMBEDDING = 64
_CORRECTION_KEYS = (
    "model.iterations",
    "model.smoothing",
    "model.smoothing_operator",
    "model.correction",
    "model.correction_operator",
    "model.correction_scale",
)


@dataclass(frozen=True, kw_only=True)
class TrainedConfig(SmoothingConfig):
    """A subclass implements `build`, and thereby supports every task."""

    correct_and_smooth: bool = False
    """Whether Correct & Smooth follows training."""
    correction: float = 0.8
    """α for spreading the errors in Correct & Smooth, up to 1."""
    correction_operator: Spread = "symmetric"
    """P for spreading those errors, as in `smoothing_operator`."""
    correction_scale: float | None = None
    """The factor s of those errors, from 0 to 1000. If unset, it is chosen for each node."""
    hidden: int = 256
    """The width of the hidden layers, and of a link model's node vectors and decoder. In `gnamrff`
    and your own model, it counts only where there is a decoder."""
    dropout: float = 0.5
    """The rate of dropout in the layers and the decoder. In `gnamrff` and your own model, only the
    decoder takes it."""
    embedding: int = 0
    """The width of learned node vectors, which stand beside the features. A graph without features
    gets 64."""
    decoder: Literal["mlp", "dot", "ncn", "residual"] = "mlp"
    """How a link model scores a pair from its two node vectors."""
    decoder_layers: int = 3
    """The layers of every decoder but `dot`."""
    pair_features: bool | None = None
    """Whether a link model also reads pair features, such as the number of common neighbours. If
    unset, `sign` and `gnamrff` do."""
    three_step_paths: bool = False
    """Whether the paths of three steps join the pair features."""

    tasks = ("node", "link")
    collection_tasks: ClassVar[tuple[str, ...]] = ("graph", "node", "edge")
    trainable = True
    search_space: ClassVar[Mapping[str, Any] | None] = {
        "train.lr": {"log": [1e-3, 3e-2]},
        "train.weight_decay": {"log": [1e-6, 1e-2]},
        "model.dropout": {"range": [0.0, 0.8]},
    }

    def __post_init__(self) -> None:
        super().__post_init__()
        require(0 <= self.correction <= 1, "model.correction", self.correction, "from 0 to 1")
        scale, expected = self.correction_scale, "from 0 to 1000, or null to have it chosen"
        require(scale is None or 0 <= scale <= 1000, "model.correction_scale", scale, expected)
        require(self.hidden >= 1, "model.hidden", self.hidden, "at least 1")
        require(0 <= self.dropout < 1, "model.dropout", self.dropout, "at least 0 and below 1")
        require(self.embedding >= 0, "model.embedding", self.embedding, "0 (none) or more")
        require(self.decoder_layers >= 1, "model.decoder_layers", self.decoder_layers, "at least 1")

    def build(self, inputs: int, outputs: int) -> Model:
        """Return a module whose `forward(graph, x=FEATURES)` maps [n, inputs] to [n, outputs]."""
        raise NotImplementedError

    @property
    def title(self) -> str:
        return self.network_title + " + Correct & Smooth" * self.correct_and_smooth

    @property
    def network_title(self) -> str:
        return super().title

    @property
    def learns_node_vectors(self) -> bool:
        return self.embedding > 0

    @property
    def hides_edges(self) -> bool:
        return self.decoder == "ncn"

    @property
    def encodes_ends_last(self) -> bool:
        """Whether a link step's last layer need cover only the nodes of its pairs."""
        return False

    @property
    def pair_feature_count(self) -> int:
        return len(PAIR_FEATURES) - (not self.three_step_paths) if self.pair_features else 0

    @property
    def corrects_outputs(self) -> bool:
        return self.correct_and_smooth

    @property
    def needs_partition(self) -> bool:
        return self.uses_edges or self.correct_and_smooth

    def resolve(self, job: "Job", data: DataInfo, progress: Progress) -> "Job":
        if self.correct_and_smooth:
            require_classes(data, "model.correct_and_smooth", "Set it to false.")
        else:
            job = job.ignoring(_CORRECTION_KEYS, "model.correct_and_smooth", progress)
        if job.task != "link" and self.pair_features:
            job = job.ignoring(["model.pair_features"], "link prediction", progress)
        if self.three_step_paths and self.pair_features is None and job.task == "link":
            job = job.with_values("model", pair_features=True)
        if self.pair_features is False:
            job = job.ignoring(["model.three_step_paths"], "model.pair_features", progress)
        if data.level and self.embedding:
            raise JobError(
                "model.embedding learns a vector for each node, which tells nothing about another "
                "graph. Leave it out."
            )
        if data.features or self.embedding:
            return job
        if data.link_set:  # on a benchmark, the width is part of the result
            raise JobError(
                f"{data.name} has no features. Set model.embedding to a width, such as 256."
            )
        progress.note(
            f"{data.name} has no features, so model.embedding is {_DEFAULT_EMBEDDING}."
            + (" data.degrees=true trains on degrees instead." if job.task == "node" else "")
        )
        return job.with_values("model", embedding=_DEFAULT_EMBEDDING)

    def for_new_graph(self, advice: str, progress: Progress) -> "TrainedConfig":
        if self.correct_and_smooth:
            progress.note(
                "Leaving out Correct & Smooth, which needs training labels: these are the model's "
                f"own predictions. To use the new graph's labels, {advice}"
            )
        return replace(self, correct_and_smooth=False)

    def node_model(self, graph: Graph, classes: int, labels: Array, is_training: Array) -> Model:
        return self._encoder(graph, classes)

    def node_correction(
        self, graph: Graph, classes: int, labels: Array, is_training: Array
    ) -> Correction | None:
        if not self.correct_and_smooth:
            return None
        return CorrectAndSmooth(self, KnownLabels(graph, labels, is_training, classes))

    def link_model(self, graph: Graph) -> PairModel:
        return LinkModel(self._encoder(graph, self.hidden), self)

    def collection_model(self, data: DataInfo) -> Model:
        """Add a read-out to `build`'s model. A subclass may declare the key `pool` for it."""
        return with_readout(self.build, data, self.hidden, getattr(self, "pool", "mean"))

    def _encoder(self, graph: Graph, outputs: int, extra_inputs: int = 0) -> Model:
        model = self.build(graph.hops.width + extra_inputs + self.embedding, outputs)
        return Embedded(model, graph, self.embedding) if self.embedding else model


class HopsConfig(TrainedConfig):
    """For a model that reads only X, SX, …, SᴿX, where R is its key `order`.

    The cache has no hops of learned vectors, so with `embedding` the model computes them itself.
    """

    order: int

    @property
    def uses_edges(self) -> bool:
        return self.embedding > 0

    @property
    def treats_rows_alone(self) -> bool:
        return not self.embedding

    @property
    def reach(self) -> int | None:
        return self.order if self.embedding else 0

    @property
    def hops(self) -> dict[Norm, int]:
        return {} if self.embedding else {"symmetric": self.order}

    def resolve(self, job: "Job", data: DataInfo, progress: Progress) -> "Job":
        if job.task == "link" and self.pair_features is None:  # hops alone say little of a pair
            job = job.with_values("model", pair_features=True)
        return super().resolve(job, data, progress)
