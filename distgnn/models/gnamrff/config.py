"""G-NAMRFF's keys, defaults and explanations."""

from dataclasses import dataclass
from typing import Literal

from distgnn.errors import require
from distgnn.graph.batch import Pool
from distgnn.models.base import DataInfo, Model
from distgnn.models.gnamrff.model import Gnamrff, Pooled
from distgnn.models.trained import HopsConfig

# Against the summed loss, this is a fixed prior on w, which more labels outweigh.
_DECAY_TIMES_LABELS = 0.1
# A link decoder mixes the terms of two nodes, so only the filter of a link model can be read.
_TERM_TABLES: dict[str | None, tuple[str, ...]] = {
    "node": ("contributions", "neighbours", "importance", "shapes"),
    "graph": ("contributions", "shares", "importance", "shapes"),
}


@dataclass(frozen=True, kw_only=True)
class GnamrffConfig(HopsConfig):
    hidden: int = 64
    order: int = 4
    frequencies: int = 100
    bandwidth: float = 2.5
    filter: Literal["adjacency", "laplacian"] = "adjacency"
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

    def weight_decay(self, labelled: int) -> float:
        return 0.0 if self.embedding else float(f"{_DECAY_TIMES_LABELS / max(1, labelled):.2g}")

    def build(self, inputs: int, outputs: int) -> Gnamrff:
        return Gnamrff(self, inputs, outputs)

    def collection_model(self, data: DataInfo) -> Model:
        return (Pooled if data.pooled else Gnamrff)(self, data.features, data.classes)

    def explanations(self, task: str | None) -> tuple[str, ...]:
        return (*_TERM_TABLES.get(task, ()), "filter", "response", "robustness")
