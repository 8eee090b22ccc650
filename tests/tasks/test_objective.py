"""Weights and the user's own loss, against torch on the outputs of a model that does not move."""

import sys

import numpy as np
import pandas as pd
import pytest
import torch
from torch.nn import functional as F

import distgnn
from distgnn.errors import DataError, JobError
from tests.graphs import Recorder, losses, predictions
from tests.users_tables import NODES, node_table, table_job, write_collection

STILL = {"lr": 1e-30, "epochs": 1, "dtype": "float64"}
PLAIN = {"name": "sage", "layers": 2, "hidden": 8, "norm": "none", "dropout": 0.0}
WEIGHTS = np.arange(NODES) % 5 * 100.0


@pytest.fixture
def job(tmp_path):
    job = table_job(tmp_path / "data", node_table().assign(cost=WEIGHTS))
    return job | {"model": PLAIN, "train": STILL, "run_dir": str(tmp_path / "run")}


def training_rows(run, job):
    costs = pd.read_csv(job["data"]["nodes"], usecols=["id", "cost"])
    table = run.predict(probabilities=job["data"]["label"] == "kind")
    return table.merge(costs, on="id").query("split == 'train'")


def class_losses(rows):
    return np.array([-np.log(row[f"probability_{row.label}"]) for _, row in rows.iterrows()])


@pytest.mark.parametrize("classes", [None, {"CAT": 7, "eel": 0.5}, "balanced"])
def test_the_loss_is_the_weighted_mean(train, job, classes):
    run = train(job, data__sample_weight="cost", train__class_weights=classes)
    rows = training_rows(run, job)
    weights = rows.cost
    if classes == "balanced":
        weights = weights / rows.groupby("label").cost.transform("sum")
    elif classes:
        weights = weights * rows.label.map({"cat": 7, "dog": 1, "eel": 0.5})
    assert losses(run) == [pytest.approx(np.average(class_losses(rows), weights=weights), 1e-9)]


def test_the_weights_are_no_feature_and_new_data_needs_none(train, job, tmp_path):
    job["data"] |= {"features": None, "sample_weight": "cost"}
    run, new = train(job), table_job(tmp_path / "new")["data"]
    found = run.predict(data={key: new[key] for key in ("nodes", "edges")})
    np.testing.assert_allclose(found.confidence, predictions(run).confidence)


@pytest.mark.parametrize("name", [1, True, "yes"])
def test_a_class_is_named_as_yaml_gives_it(train, tmp_path, name):
    job = table_job(tmp_path, node_table().assign(kind=(np.arange(NODES) % 3 == 0) * 1, cost=1))
    run = train(job | {"model": PLAIN, "train": STILL | {"class_weights": {name: 4}}})
    rows = training_rows(run, job)
    assert losses(run) == [
        pytest.approx(np.average(class_losses(rows), weights=1 + 3 * rows.label))
    ]
    assert distgnn.load(run.run_dir).metrics == run.metrics


def test_graphs_of_a_collection_are_weighted(train, tmp_path):
    data = write_collection(tmp_path) | {"label": "kind", "sample_weight": "cost"}
    pd.read_csv(data["graphs"]).eval("cost = graph % 4")[::-1].to_csv(data["graphs"], index=False)
    run = train({"data": data, "model": PLAIN, "train": STILL})
    rows = run.predict(probabilities=True).query("split == 'train'")
    assert losses(run) == [pytest.approx(np.average(class_losses(rows), weights=rows.id % 4))]


def test_an_own_loss_for_each_kind_of_label(job):
    def trained(label, loss):
        job["data"] |= {"label": label, "sample_weight": "cost"}
        run = distgnn.train(job, train={"loss": loss}, run_dir=f"{job['run_dir']}-{label}")
        return losses(run)[0], training_rows(distgnn.load(run.run_dir), job)

    loss, rows = trained("kind", lambda x, y: F.cross_entropy(x, y, reduction="none") ** 2)
    assert loss == pytest.approx(np.average(class_losses(rows) ** 2, weights=rows.cost))
    loss, rows = trained("price", lambda x, y: (y - x).relu())
    short = (rows.label - rows.prediction).clip(0) / rows.label.std(ddof=0)
    assert loss == pytest.approx(np.average(short, weights=rows.cost))
    loss, rows = trained("tags", lambda x, y: (x.sigmoid() - y) ** 2)
    errors = rows.filter(like="score_").to_numpy() - rows.filter(like="label_").to_numpy(float)
    assert loss == pytest.approx(np.average((errors**2).mean(1), weights=rows.cost))


def test_an_own_logistic_loss_of_links_is_the_built_in_one(job):
    job["data"] |= {"label": None}
    job["train"] = {"epochs": 3, "dtype": "float64", "negatives": 2, "metric": "auc"}

    def run(name, loss):
        return losses(distgnn.train(job, train={"loss": loss}, run_dir=job["run_dir"] + name))

    def logistic(scores, labels):
        return F.binary_cross_entropy_with_logits(scores, labels, reduction="none")

    np.testing.assert_allclose(run("own", logistic), usual := run("usual", None), atol=1e-10)
    assert run("twice", lambda *x: 2 * logistic(*x))[0] == pytest.approx(2 * usual[0])


@pytest.mark.parametrize("keys", [{"label_inputs": True}, {"name": "sign", "order": 1}])
def test_the_losses_are_the_same_on_more_workers_and_after_a_resume(train, job, keys):
    smoothing = 0.2  # which travels with the function

    def smoothed(outputs, labels):
        return F.cross_entropy(outputs, labels, reduction="none", label_smoothing=smoothing)

    def run(name, workers, **more):
        cluster = {"workers": workers, "device": "cpu"}
        return losses(distgnn.train(job, cluster=cluster, run_dir=job["run_dir"] + name, **more))

    job["data"]["sample_weight"] = "cost"
    job["model"] = PLAIN | {"dropout": 0.3} | keys
    # Some workers have no row of a batch of four.
    job["train"] = {"epochs": 3, "dtype": "float64", "batch_size": 4, "checkpoint_every": 1}
    job["train"] |= {"loss": smoothed, "class_weights": {"cat": 3}}
    run("resumed", 1, train={"epochs": 1})
    np.testing.assert_allclose(run("resumed", 3), run("alone", 1), atol=1e-8)


def test_auto_races_with_them_and_other_code_is_another_run(job, tmp_path, monkeypatch):
    def run(factor, model):
        def scaled(outputs, labels):
            return factor * F.cross_entropy(outputs, labels, reduction="none")

        logic = {"loss": scaled, "class_weights": {"cat": 0, "dog": 0}}
        return distgnn.train(job | {"model": model, "run_dir": None}, train=logic)

    monkeypatch.chdir(tmp_path)
    raced = run(0, {"name": "auto"})
    assert losses(raced) == [0] and len(raced.metrics["candidates"]) > 1
    assert losses(run(3, PLAIN))[0] == pytest.approx(3 * losses(run(1, PLAIN))[0])


def test_a_module_names_the_loss_and_only_training_imports_it(train, job, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (code := tmp_path / "my_losses.py").write_text("def one(x, y):\n    return 1 + 0 * x[:, 0]\n")
    run = train(job, train__loss="my_losses:one")
    assert losses(run) == [1]
    code.write_text("raise SystemExit('imported')\n")
    monkeypatch.delitem(sys.modules, "my_losses")
    assert len(distgnn.load(run.run_dir).predict()) == NODES
    code.write_text("def one(x, y):\n    return 2 + 0 * x[:, 0]\n")
    train(job, seen := Recorder(), train__loss="my_losses:one", run_dir=run.run_dir)
    assert any("my_losses:one has changed" in note for note in seen.notes)


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"loss": lambda x, y: F.cross_entropy(x, y)}, "but returned one number"),
        ({"loss": lambda x, y: x[:, 0] / x[:, 0].std()}, "depends on other rows or on chance"),
        ({"loss": lambda x, y: x[:, 0] * torch.rand(len(x))}, "other rows or on chance"),
        ({"loss": lambda x, y: (x.argmax(1) != y).float()}, "has no gradient"),
        ({"loss": lambda x, y: x[:, 9]}, r"failed: IndexError.*test_objective\.py, line"),
        ({"loss": torch.nn.CrossEntropyLoss()}, "must be a function"),
        ({"loss": "focal"}, "train.loss is 'focal', but must be a module and a function"),
        ({"loss": "nowhere:focal"}, "train.loss is nowhere:focal, but there is no module"),
        ({"loss": "json:focal"}, "has no focal. Name a function"),
        ({"class_weights": {"cow": 2}}, "names 'cow', which is not one of the classes"),
        ({"class_weights": {"cat": -1}}, r"train\.class_weights\.cat is -1"),
        ({"class_weights": [1, 2, 3]}, "must be balanced or a number for each name"),
        ({"class_weights": dict.fromkeys(["cat", "dog", "eel"], 0)}, "has the weight 0"),
    ],
)
def test_what_cannot_work_is_refused_before_training(job, tmp_path, keys, message):
    with pytest.raises(JobError, match=message):
        distgnn.train(job, train=keys)
    assert not (tmp_path / "run").exists()


@pytest.mark.parametrize("bad", [-1, np.nan])
def test_a_bad_weight_is_named_by_its_line(train, tmp_path, bad):
    nodes = node_table().assign(cost=np.where(np.arange(NODES) == 6, bad, 1))
    with pytest.raises(DataError, match=r"nodes\.csv, line 8.*empty or negative"):
        train(table_job(tmp_path / "bad", nodes), data__sample_weight="cost")
    nodes.loc[6, "kind"] = None
    train(table_job(tmp_path / "unlabelled", nodes), data__sample_weight="cost")
