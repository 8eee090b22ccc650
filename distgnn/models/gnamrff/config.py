"""G-NAMRFF's keys, defaults and explanations."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Literal

from distgnn.errors import JobError, require
from distgnn.graph.batch import Pool
from distgnn.graph.view import Graph
from distgnn.kernels.adjacency import Norm
from distgnn.models.base import DataInfo, Model
from distgnn.models.gnamrff.centred import ByHop, Filtered
from distgnn.models.gnamrff.model import Curves, Gnamrff, Pooled
from distgnn.models.links.additive import AdditiveLinks
from distgnn.models.links.averages import MOST_HOPS
from distgnn.models.links.model import PairModel
from distgnn.models.trained import HopsConfig
from distgnn.progress import Progress

if TYPE_CHECKING:
    from distgnn.config.job import Job

# Against the summed loss, this is a fixed prior on w, which more labels outweigh.
_DECAY_TIMES_LABELS = 0.1
# Up to this size, a curve for each hop costs little and can be read through.
_MOST_FEATURES_BY_HOP, _FEW_CLASSES = 64, 8
_FORMS = {"hops": ByHop, "filtered": Filtered, "paper": Gnamrff}
_FILTER_TABLES = {
    "hops": (),
    "filtered": ("filter",),
    "paper": ("filter", "response", "robustness"),
}
# A link decoder mixes the terms of two nodes, so only the filter of a link model can be read.
_TERM_TABLES: dict[str | None, tuple[str, ...]] = {
    "node": ("contributions", "neighbours", "importance", "shapes"),
    "graph": ("contributions", "shares", "importance", "shapes"),
}


@dataclass(frozen=True, kw_only=True)
class GnamrffConfig(HopsConfig):
    hidden: int = 64
    form: Literal["hops", "filtered", "paper", "pairs"] | None = None
    """What the curves read. If unset, the data and the task decide."""
    order: int = 4
    """The number of hops, R. It is at most 64, or 20 with `filter: laplacian`."""
    frequencies: int = 100
    """The number of Fourier features for each curve, M."""
    bandwidth: float = 2.5
    """Θ: a larger one makes the curves smoother. Except in the form `paper`, its unit is each
    feature's own spread."""
    sparsity: float = 0.3
    """How hard curves that fit only noise are flattened, in the forms `hops` and `filtered`. With
    0, they are not."""
    filter: Literal["adjacency", "laplacian"] = "adjacency"
    """With `laplacian`, α weighs powers of I − S, as in the paper. They span the same filters as
    the powers of S, but are worse conditioned."""
    pool: Pool = "sum"

    collection_tasks = ("graph", "node")
    network_title = "G-NAMRFF"
    train_defaults = {"weight_decay": None}  # noqa: RUF012
    # Section 4.1 of the paper's supplement.
    search_space = {  # noqa: RUF012
        "model.frequencies": [20, 40, 50, 100, 200],
        "model.order": {"range": [1, 7]},
        "model.bandwidth": {"range": [1.0, 4.0]},
        "train.lr": {"log": [1e-4, 0.2]},
        "train.weight_decay": {"log": [1e-5, 1e-2]},
    }

    def __post_init__(self) -> None:
        super().__post_init__()
        # Beyond this, the Laplacian's binomial sums of hops cancel too much for float32.
        most = 20 if self.filter == "laplacian" else 64
        require(0 <= self.order <= most, "model.order", self.order, f"from 0 to {most}")
        require(self.frequencies >= 1, "model.frequencies", self.frequencies, "at least 1")
        require(self.bandwidth > 0, "model.bandwidth", self.bandwidth, "above 0")
        require(self.sparsity >= 0, "model.sparsity", self.sparsity, "0 (none) or more")

    @property
    def hops(self) -> dict[Norm, int]:
        return {"mean": self.order} if self.form == "pairs" else super().hops

    @property
    def degree_hops(self) -> int | None:
        return self.order if self.form in ("hops", "filtered") else None

    def resolve(self, job: "Job", data: DataInfo, progress: Progress) -> "Job":
        if job.task == "link" and self.form in (None, "pairs"):
            if not (cause := self._needs_decoder(job)):
                return self._resolve_pairs(job, progress)
            if self.form:
                raise JobError(f"model.form is pairs, but {cause} needs paper. Leave it out.")
        elif self.form == "pairs":
            raise JobError("model.form is pairs, which is for task=link. Leave it out.")
        if job.task != "link" and job.data.version > 1:
            job = job.ignoring(["model.hidden", "model.dropout"], "a link decoder", progress)
        job = super().resolve(job, data, progress)
        only_paper = {
            "model.filter=laplacian": self.filter == "laplacian",
            "model.embedding": job.model.learns_node_vectors,
            "task=link": job.task == "link",
        }
        cause = next((cause for cause, holds in only_paper.items() if holds), None)
        if cause and self.form not in (None, "paper"):
            forms = "pairs or paper" if cause == "task=link" else "paper"
            raise JobError(f"model.form is {self.form}, but {cause} needs {forms}. Leave it out.")
        if (form := "paper" if cause else self.form) == "paper":
            job = job.ignoring(["model.sparsity"], "the forms hops and filtered", progress)
        size = data.features * max(1, data.classes / _FEW_CLASSES)
        usual = "hops" if size <= _MOST_FEATURES_BY_HOP else "filtered"
        return job.with_values("model", form=form or usual)

    def _needs_decoder(self, job: "Job") -> str | None:
        """Name a key that a sum of curves for a pair cannot honour."""
        causes = {
            f"model.decoder={self.decoder}": self.decoder != GnamrffConfig.decoder,
            "model.embedding": self.embedding,
            "model.filter=laplacian": self.filter == "laplacian",
            "model.pair_features=false": self.pair_features is False,
            "train.hide_edges": job.train.hide_edges,
        }
        return next((cause for cause, holds in causes.items() if holds), None)

    def _resolve_pairs(self, job: "Job", progress: Progress) -> "Job":
        unused = ["model.hidden", "model.dropout", "model.decoder_layers", "model.sparsity"]
        job = job.ignoring(unused, "another model.form than pairs", progress)
        if MOST_HOPS < self.order != GnamrffConfig.order:
            progress.note(f"Lowering model.order to {MOST_HOPS}, the most for model.form=pairs.")
        order = min(self.order, MOST_HOPS)
        return job.with_values("model", form="pairs", pair_features=True, order=order)

    def link_model(self, graph: Graph) -> PairModel:
        if self.form == "pairs":
            return AdditiveLinks(self, graph.hops.width)
        return super().link_model(graph)

    def weight_decay(self, labelled: int) -> float:
        return 0.0 if self.embedding else float(f"{_DECAY_TIMES_LABELS / max(1, labelled):.2g}")

    def build(self, inputs: int, outputs: int) -> Curves:
        return _FORMS[self.form or "paper"](self, inputs, outputs)

    def collection_model(self, data: DataInfo) -> Model:
        sizes = data.features, data.classes
        return Pooled(self, *sizes) if data.pooled else self.build(*sizes)

    def explanations(self, task: str | None) -> tuple[str, ...]:
        if self.form == "pairs":
            return "contributions", "importance", "shapes"
        return (*_TERM_TABLES.get(task, ()), *_FILTER_TABLES[self.form or "paper"])
