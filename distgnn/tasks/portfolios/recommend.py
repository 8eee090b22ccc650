"""The portfolio for links that are judged by each source's list of targets."""

from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any

from distgnn.cache.entry import Entry
from distgnn.models.base import DataInfo
from distgnn.models.links.heuristics import HEURISTICS
from distgnn.prepare.formats import read_sides
from distgnn.tasks.portfolios.base import Portfolio, Recipe
from distgnn.tasks.portfolios.link import LinkSize, link_portfolio, link_size
from distgnn.tasks.ranking import ranks_lists

if TYPE_CHECKING:
    from distgnn.config.job import Job

# One core's seconds for a unit of each kind of work.
_MULTIPLY_ADD, _NEIGHBOUR_VALUE, _VALUE, _STEP = 2e-11, 1e-10, 1e-9, 4e-3
_RANKS = (512, 128, 32, 8)
_STEPS, _EVAL_EVERY = 8, 10
_MOST_EASE_TARGETS = 16_384  # which take 2 GB


@dataclass(frozen=True)
class _Costs:
    size: LinkSize
    sources: int
    targets: int

    def lists(self, width: int) -> float:
        return self.sources * self.targets * (width * _MULTIPLY_ADD + _VALUE) + _STEP

    def popularity(self, job: "Job") -> float:
        return self.lists(0)

    def filter(self, job: "Job") -> float:
        model: Any = job.model
        return self.lists(model.rank) + self.sources * self.size.edges * _NEIGHBOUR_VALUE

    def ease(self, job: "Job") -> float:
        rows = 2 * self.size.edges * self.targets * _NEIGHBOUR_VALUE
        return self.targets**3 * _MULTIPLY_ADD + rows + self.lists(0)

    def lightgcn(self, job: "Job") -> float:
        model: Any = job.model
        size = self.size
        layer = 4 * size.edges * _NEIGHBOUR_VALUE + 4 * size.nodes * _VALUE
        step = model.embedding * (model.layers * layer + 4 * size.nodes * _VALUE) + _STEP
        pairs = size.edges * (1 + job.train.negatives) * model.embedding * 3 * _VALUE
        lists = self.lists(model.embedding) / job.train.eval_every
        return size.edges / (job.train.batch_size or 1) * step + pairs + lists

    def whole_graph(self, job: "Job") -> float:
        model: Any = job.model
        return self.size.whole_graph(job) + self.lists(model.hidden) / job.train.eval_every


def portfolio_for_links(job: "Job", data: DataInfo, graph: Entry) -> Portfolio:
    """Return the recipes that suit the job's metric, and the baselines that suit its graph."""
    of_pairs, of_lists = link_portfolio(job, data, graph), ranks_lists(job.train.metric)
    sides, size = read_sides(graph), link_size(job, data, graph)
    costs = _Costs(size, len(sides.sources), len(sides.targets))
    # If it wins, it is solved a second time.
    fits = costs.targets <= _MOST_EASE_TARGETS and costs.ease(job) < of_pairs.seconds / 3
    ease = (Recipe("ease", {"name": "ease"}, {}, costs.ease, True),) if fits else ()
    if not (of_lists or data.bipartite):
        return replace(of_pairs, recipes=of_pairs.recipes + ease)
    ranks = [rank for rank in _RANKS if 4 * rank <= min(costs.sources, costs.targets)][:3]
    recipes = [
        Recipe(f"filter-{rank}", {"name": "filter", "rank": rank}, {}, costs.filter, True)
        for rank in (*ranks, 0)
    ]
    recipes += ease
    train = {"epochs": 1000, "batch_size": size.batch(_STEPS), "eval_every": _EVAL_EVERY}
    train["patience"] = 3 * _EVAL_EVERY
    recipes.append(Recipe("lightgcn", {"name": "lightgcn"}, train, costs.lightgcn))
    if data.features and of_lists:
        sage = {"name": "sage", "layers": 2, "hidden": 64, "embedding": 32, "dropout": 0.1}
        recipes.append(Recipe("sage", sage | {"decoder": "dot"}, train, costs.whole_graph))
    for recipe in of_pairs.recipes:
        if not (data.bipartite if recipe.name in HEURISTICS else of_lists):
            recipes.append(recipe)
    recipes.append(Recipe("popularity", {"name": "popularity"}, {}, costs.popularity, True))
    return Portfolio(tuple(recipes), of_pairs.seconds)
