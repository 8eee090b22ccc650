"""A small graph as a user's two tables, with text ids that are not in the order of the rows."""

import numpy as np
import pandas as pd

from tests.graphs import random_edges

NODES = 120
IDS = np.array([f"n{node * 7 % NODES}" for node in range(NODES)])
EDGES = IDS[random_edges(NODES, 400)]
LINEAR_MODEL = """
import torch

class Net(torch.nn.Module):
    def __init__(self, inputs, outputs):
        super().__init__()
        self.layer = torch.nn.Linear(inputs, outputs)

    def forward(self, graph, x):
        return self.layer(x)
"""


def node_table():
    a, b = np.random.default_rng(0).normal(size=(2, NODES))
    town = np.array(["Oslo", "Rome", "Lima"])[np.arange(NODES) % 3]
    kind = np.where(a > 0.4, "cat", np.where(b > 0, "dog", "eel"))
    labels = {"kind": kind, "price": 500 + 100 * a, "tags": np.char.add(kind, "|pet")}
    return pd.DataFrame({"id": IDS, "a": 10 + 3 * a, "b": b, "town": town, **labels})


def write_tables(folder, nodes=None, edges=EDGES):
    folder.mkdir(exist_ok=True)
    (node_table() if nodes is None else nodes).to_csv(folder / "nodes.csv", index=False)
    pd.DataFrame(edges, columns=["source", "target"]).to_csv(folder / "edges.csv", index=False)
    return {key: str(folder / f"{key}.csv") for key in ("nodes", "edges")}


def table_job(folder, nodes=None, edges=EDGES):
    return {
        "data": write_tables(folder, nodes, edges)
        # The label "price" is the feature "a" in other units.
        | {"features": ["a", "b", "town"], "label": "kind", "leak_check": False},
        "model": {"name": "sage", "layers": 2, "hidden": 8},
        "train": {"epochs": 3, "dtype": "float64"},
    }


# With 13 training graphs and 4 in a batch, the last batch has one graph.
SIZES = [1, 6, 1, 3, 9, 4, 1, 7, 2, 5, 1, 8, 3, 6, 1, 5, 7, 2, 1, 6, 4]
PARTS = ["train"] * 13 + ["valid"] * 4 + ["test"] * 4


def write_collection(folder):
    """Graphs of up to three nodes have no edges."""
    random = np.random.default_rng(0)
    graph_of = np.repeat(np.arange(len(SIZES)), SIZES)
    nodes = pd.DataFrame({"graph": graph_of, "id": np.concatenate([range(n) for n in SIZES])})
    nodes[["x", "y"]] = random.normal(size=(len(nodes), 2))
    nodes["role"] = random.choice(["a", "b", "c", None], len(nodes), p=[0.5, 0.2, 0.2, 0.1])
    nodes.loc[nodes.id == 0, "role"] = "a"
    pairs = [(g, u, v) for g, n in enumerate(SIZES) for u in range(n) for v in range(u) if n > 3]
    edges = pd.DataFrame(pairs, columns=["graph", "source", "target"]).sample(
        frac=0.6, random_state=0
    )
    edges["length"] = random.normal(size=len(edges))
    graphs = pd.DataFrame({"graph": range(len(SIZES)), "part": PARTS})
    graphs["kind"], graphs["mass"] = graphs.graph % 2, random.normal(size=len(SIZES))
    data = {"graph_id": "graph", "split_column": "part", "features": ["x", "y"]}
    for key, table in {"nodes": nodes, "edges": edges, "graphs": graphs}.items():
        data[key] = str(folder / f"{key}.csv")
        table.to_csv(data[key], index=False)
    return data | {"edge_features": ["length"]}
