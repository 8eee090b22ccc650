"""The jobs that are checked: every model, task and path through the trainer."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from benchmarks.gpu.graphs import GraphFile, Shape, graph_file

SMALL = Shape("check", 1501, 6000, largest_degree=600, features=20, classes=7, train_share=0.5)
# Tall enough, also when two workers share it, for the products to take the tensor cores.
TALL = Shape(
    "tall", 20_011, 100_000, largest_degree=5000, features=100, classes=47, train_share=0.5
)
# Adam moves a weight by about this much, even where rounding chose the gradient's sign. At such a
# rate the outputs stay comparable, and float32 still resolves the move to three digits.
LEARNING_RATE = 2e-5

Section = dict[str, Any]


@dataclass(frozen=True)
class Case:
    model: Section
    task: str = "node"
    data: Section = field(default_factory=dict)
    """Without a `name` or a `graph_id`, it adds to the generated graph."""
    train: Section = field(default_factory=dict)
    cluster: Section = field(default_factory=dict)
    predict: tuple[str, ...] = ("--probabilities",)
    """The options of `distgnn predict`."""
    streamed: bool = False
    shape: Shape = SMALL
    epochs: int = 1
    """Those before the resume, and as many after it. From 2 on, one GPU must replay a step."""

    @property
    def dtype(self) -> str:
        return str(self.train.get("dtype", "float32"))

    def graph(self, folder: Path) -> GraphFile:
        return graph_file(self.shape, folder)

    def job(self, folder: Path) -> Section:
        """`folder` holds the generated data."""
        data = self.data
        train = {
            "lr": LEARNING_RATE,
            "eval_every": 2 * self.epochs,
            "checkpoint_every": self.epochs,
        }
        if "graph_id" in data:
            data = data | {key: str(folder / data[key]) for key in _TABLES if key in data}
        elif "name" not in data:
            data = data | {"path": str(self.graph(folder).path)}
        job = {"task": self.task, "data": data, "model": self.model, "cluster": self.cluster}
        return job | {"train": train | self.train}


def _model(name: str, **keys: Any) -> Section:
    """Most cases share a width, so that few Triton kernels are compiled."""
    return {"name": name, "hidden": 32, "dropout": 0.3} | keys


def _link(model: Section, data: Section | None = None, **train: Any) -> Case:
    train = {"batch_size": 512, "steps": 2, "metric": "auc"} | train
    return Case(model, "link", data or {}, train, predict=())


def _graphs(model: Section, label: str | list[str], *predict: str) -> Case:
    data = _COLLECTION | {"graphs": "graphs.csv", "label": label}
    return Case(model, "graph", data, {"batch_size": 100}, predict=predict)


_TABLES = ("edges", "nodes", "graphs")
_COLLECTION: Section = {
    "edges": "edges.csv",
    "nodes": "nodes.csv",
    "graph_id": "graph",
    "features": ["x", "y", "z"],
    "edge_features": "length",
}
_GNAMRFF = {"name": "gnamrff", "order": 3, "frequencies": 37}
_GCN, _LRGA, _SIGN = _model("gcn"), _model("gcn", lrga_rank=8), _model("sign", order=2)
_GATED_LRGA = _model("gatedgcn", layers=2, lrga_rank=8)
_OWN = {"name": "benchmarks.gpu.own_model:Model"}

CASES = {
    "gcn": Case(_GCN),
    "gcn-large": Case(_model("gcn", hidden=256, dropout=0.5), shape=TALL),
    "gcn-residual": Case(_model("gcn", layers=4, residual=True, norm="layer", input_dropout=0.2)),
    "gcn-embedding": Case(_model("gcn", embedding=12), train={"clip": 0.1, "weight_decay": 1e-3}),
    "gcn-labels": Case(_model("gcn", skip=True, linear_head=True, label_inputs=True)),
    "gcn-bfloat16": Case(_GCN, train={"dtype": "bfloat16"}),
    "lrga": Case(_LRGA),
    "lrga-large": Case(_model("gcn", hidden=150, lrga_rank=50, dropout=0), shape=TALL),
    "lrga-recomputed": Case(_LRGA, cluster={"recompute": True}),
    "lrga-float64": Case(_LRGA, train={"dtype": "float64"}),
    "mlp": Case(_model("mlp", norm="none")),
    "sage": Case(_model("sage")),
    "sage-directed": Case(_model("sage"), data={"directed": True}),
    "gat": Case(_model("gat")),
    "gin": Case(_model("gin")),
    "gatedgcn": Case(_model("gatedgcn", layers=2)),
    "replay-gcn": Case(_model("gcn", input_dropout=0.2), train={"eval_every": 7}, epochs=4),
    "replay-lrga": Case(_GATED_LRGA | {"embedding": 12}, train={"clip": 0.1}, epochs=4),
    "own-model": Case(_OWN, predict=("--probabilities", "--trust-code")),
    "labelprop": Case({"name": "labelprop", "iterations": 10}),
    "correct-and-smooth": Case(_model("mlp", correct_and_smooth=True, iterations=10)),
    "sign": Case(_SIGN),
    "sign-streamed": Case(_SIGN, cluster={"recompute": True}, streamed=True),
    "sign-lrga": Case(_SIGN | {"hop_attention": True, "lrga_rank": 8}, train={"batch_size": 500}),
    "gnamrff": Case(_GNAMRFF, train={"optimizer": "adamw"}),
    "gnamrff-large": Case(_GNAMRFF | {"frequencies": 40, "bandwidth": 2.3}, shape=TALL),
    "gnamrff-streamed": Case(_GNAMRFF, streamed=True),
    "link-gnamrff": _link(_GNAMRFF | {"hidden": 32, "decoder": "dot"}),
    "link-lrga": _link(_LRGA, clip=1),
    "link-dot": _link(_model("sage", decoder="dot"), {"valid_edges_at_test": True}),
    "link-ncn": _link(_model("gcn", decoder="ncn", embedding=12)),
    "link-sign": _link(_SIGN | {"pair_features": True, "three_step_paths": True}),
    "link-curves": _link(_GNAMRFF),
    "link-gae": _link(_model("gae", embedding=12), negatives=2),
    "link-cn": _link({"name": "cn"}),
    "link-aa": _link({"name": "aa"}),
    "link-ra": _link({"name": "ra"}),
    "graphs-gnamrff": _graphs(_GNAMRFF, "right", "--probabilities"),
    "graphs-gin": _graphs(_model("gin", layers=2), ["right", "up"]),
    "graphs-lrga": _graphs(_GATED_LRGA, "total"),
    "nodes-gat": Case(
        _model("gat", layers=2), "node", _COLLECTION | {"label": "kind"}, {"batch_size": 100}
    ),
    "edges-lrga": Case(_GATED_LRGA, "edge", {"name": "tsp", "max_graphs": 4}),
}
