"""Training on users' tables: each kind of label, directions, and graphs without features."""

import numpy as np
import pandas as pd
import pytest
import torch
from sklearn import metrics

from distgnn import api
from distgnn.cache.store import Cache
from distgnn.data.config import DataConfig
from distgnn.data.source import locate
from distgnn.errors import JobError
from distgnn.kernels.adjacency import Operator
from distgnn.prepare.formats import read_adjacency, user_ids
from distgnn.prepare.graph import graph_stage
from distgnn.progress import Progress
from tests.graphs import Recorder, losses, predictions, random_edges

NODES = 150
EDGES = random_edges(NODES, 300)
IDS = np.array([f"n{node:03}" for node in range(NODES)])


@pytest.fixture
def job(tmp_path):
    a, b = np.random.default_rng(0).normal(size=(2, NODES))
    labels = {"yes": a > 0.5, "also": b > 0, "price": 1e6 + 1e3 * (a - b)}
    labels["tags"] = np.where(a > 0, "x", "w") + np.where(b > 0, "|y", "")
    nodes = pd.DataFrame({"id": IDS, "a": a, "b": b, **labels}).astype(object)
    nodes.loc[:9, list(labels)] = None
    nodes[::-1].to_csv(tmp_path / "nodes.csv", index=False)
    edges = pd.DataFrame({"source": IDS[EDGES[:, 0]], "target": IDS[EDGES[:, 1]]})
    edges.assign(w=np.arange(300) % 4 + 1).to_csv(tmp_path / "edges.csv", index=False)
    files = {key: str(tmp_path / f"{key}.csv") for key in ("nodes", "edges")}
    return {
        "data": files | {"features": ["a", "b"], "label": "yes"},
        "model": {"name": "sage", "layers": 2, "hidden": 16, "dropout": 0.1},
        "train": {"epochs": 12, "lr": 0.05, "dtype": "float64"},
    }


def several(score, of, **keys):
    def oracle(rows):
        columns = (rows.filter(like=prefix).astype(float) for prefix in ("label_", of))
        return score(*columns, **keys)

    return oracle


@pytest.mark.parametrize(
    ("label", "metric", "oracle"),
    [
        ("yes", "auc", lambda rows: metrics.roc_auc_score(rows.label.astype(bool), rows.score)),
        ("tags", "f1", several(metrics.f1_score, "prediction_", average="micro")),
        (["yes", "also"], "auc", several(metrics.roc_auc_score, "score_")),
        ("price", "rmse", lambda r: metrics.root_mean_squared_error(r.label, r.prediction)),
        ("price", "mae", lambda r: metrics.mean_absolute_error(r.label, r.prediction)),
    ],
)
def test_scores_are_scikit_learns_on_any_number_of_workers(train, job, label, metric, oracle):
    run = train(job, data__label=label, train__metric=metric)
    table = predictions(run)
    for part in ("valid", "test"):
        assert run.metrics[part] == pytest.approx(oracle(table[table.split == part]), rel=1e-9)
    assert run.metrics["test"] < 700 if label == "price" else run.metrics["test"] > 0.75
    assert table.filter(regex="^(label|split)")[:10].isna().all(axis=None)
    assert table.filter(like="prediction").notna().all(axis=None)
    shared = train(job, data__label=label, train__metric=metric, cluster__workers=3)
    np.testing.assert_allclose(losses(shared), losses(run), rtol=0, atol=1e-8)
    assert shared.metrics["test"] == pytest.approx(run.metrics["test"], rel=1e-8)


def test_ids_come_back_from_the_cache(job, tmp_path):
    graph = api.prepare(job, {}, Progress()).prepared.graph
    assert user_ids(graph, np.array([149, 0, 0])).to_pylist() == ["n149", "n000", "n000"]
    (tmp_path / "large.csv").write_text(f"{2**63 - 1},-4\n")
    source = locate(DataConfig(edges=str(tmp_path / "large.csv")), tmp_path, Progress())
    graph = graph_stage(Cache(tmp_path), source, "key")
    assert user_ids(graph, np.array([1, 0])).to_pylist() == [2**63 - 1, -4]


def test_directed_operators_are_pygs(job):
    from torch_geometric.nn.conv.gcn_conv import gcn_norm
    from torch_geometric.utils import coalesce, remove_self_loops

    keys = {"data.directed": True, "data.weight": "w", "data.scaling": "none"}
    prepared = api.prepare(job, keys, Progress()).prepared
    ends, weights = torch.tensor(EDGES.T).long(), torch.arange(300.0).double() % 4 + 1
    ends, weights = gcn_norm(*remove_self_loops(*coalesce(ends, weights, reduce="max")), NODES)
    expected = torch.zeros(NODES, NODES).double().index_put((ends[1], ends[0]), weights)
    order = torch.tensor(prepared.partition["order"])
    for entry, matrix in (
        (prepared.graph, expected),
        (prepared.partition, expected[order][:, order]),
    ):
        operator = Operator(read_adjacency(entry), "symmetric", torch.float64)
        found = operator.block(np.arange(NODES), 0, NODES).times(torch.eye(NODES).double())
        torch.testing.assert_close(found, matrix)


def test_directed_training_is_exact_and_differs_from_undirected(train, job):
    job["model"] |= {"name": "gcn", "layers": 3}
    alone = losses(train(job, data__directed=True))
    shared = losses(train(job, data__directed=True, cluster__workers=3))
    np.testing.assert_allclose(shared, alone, rtol=0, atol=1e-8)
    assert abs(losses(train(job))[0] - alone[0]) > 1e-4


def test_repeated_and_reversed_edges_change_nothing(train, job):
    before, edges = losses(train(job, data__weight="w")), pd.read_csv(job["data"]["edges"])
    turned = edges.rename(columns={"source": "target", "target": "source"})
    pd.concat([edges, turned, edges[:50]])[::-1].to_csv(job["data"]["edges"], index=False)
    assert losses(train(job, data__weight="w")) == before


def test_without_features_embeddings_or_degrees_are_used(train, job):
    seen, bare = Recorder(), {"data.features": []}
    assert api.prepare(job, bare, seen).job.model.embedding == 64
    assert any("data.degrees" in note for note in seen.notes)
    inputs = api.prepare(job, bare | {"data.degrees": True}, seen)
    degrees = np.bincount(
        np.unique(np.sort(EDGES[EDGES[:, 0] != EDGES[:, 1]]), axis=0).ravel(), minlength=NODES
    )
    np.testing.assert_allclose(inputs.prepared.graph["features"][:, 0], np.log1p(degrees), 1e-6)
    assert inputs.job.model.embedding == 0


def test_edges_alone_mean_link_prediction(train, job):
    run = train(
        job | {"data": {"edges": job["data"]["edges"]}}, train__metric="auc", train__epochs=1
    )
    assert {"source", "target", "score"} <= set(predictions(run))


@pytest.mark.parametrize(
    ("overrides", "message"),
    [
        ({"task": "link", "data.directed": True}, "data.directed"),
        ({"task": "link", "data.degrees": True}, "give them away"),
        ({"train.metric": "mae"}, "f1 or ap for nodes with a binary label"),
        ({"data.split": [0.5, 0.007, 0.2]}, "valid nodes are all of one class"),
    ],
)
def test_what_cannot_work_is_refused(job, overrides, message):
    with pytest.raises(JobError, match=message):
        api.prepare(job, overrides, Progress())
