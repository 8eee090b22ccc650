"""Untrained link baselines: common neighbours, Adamic-Adar and resource allocation."""

from dataclasses import dataclass
from typing import TYPE_CHECKING

from distgnn.graph.view import Graph
from distgnn.kernels.paths import PAIR_FEATURES
from distgnn.models.base import DataInfo, ModelConfig
from distgnn.models.links.model import PairModel, Scorer
from distgnn.progress import Progress

if TYPE_CHECKING:
    from distgnn.config.job import Job

HEURISTICS = ("cn", "aa", "ra")
"""The first three pair features."""


@dataclass(frozen=True, kw_only=True)
class HeuristicConfig(ModelConfig):
    tasks = ("link",)

    @property
    def pair_feature_count(self) -> int:
        return len(PAIR_FEATURES) - 1

    def resolve(self, job: "Job", data: DataInfo, progress: Progress) -> "Job":
        if data.bipartite:
            progress.note(
                f"A source and a target share no neighbour, so {self.name} scores every pair 0. "
                "Use model.name=filter."
            )
        return job.with_values("train", epochs=1, runs=1)  # every run has the same split

    def link_model(self, graph: Graph) -> PairModel:
        return Heuristic(self)


class Heuristic(PairModel):
    """Over the common neighbours: Σ 1 (cn), Σ 1 / log degree (aa) or Σ 1 / degree (ra)."""

    pair_feature: int

    def __init__(self, config: HeuristicConfig) -> None:
        super().__init__()
        self.pair_feature = HEURISTICS.index(config.name)

    def forward(self, graph: Graph) -> Scorer:
        return lambda pairs: pairs.features[:, self.pair_feature]
