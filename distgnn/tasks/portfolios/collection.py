"""The recipe for a collection of graphs: the network of Benchmarking GNNs."""

from distgnn.models.base import DataInfo
from distgnn.tasks.portfolios.base import Portfolio, Recipe

_SCHEDULE = {"epochs": 300, "lr": 0.001, "plateau": 20, "min_lr": 2e-5}


def collection_portfolio(data: DataInfo) -> Portfolio:
    # Only GatedGCN reads edge features, and its gates suit labels of nodes and edges.
    name = "gin" if data.pooled and not data.edge_features else "gatedgcn"
    model = {"name": name, "layers": 4, "hidden": 64, "dropout": 0.0}
    pool = {"pool": "sum"} if data.pooled else {}
    return Portfolio((Recipe(name, model | pool, _SCHEDULE),))
