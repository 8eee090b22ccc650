"""Whole runs of labelprop, and of models with Correct & Smooth."""

import numpy as np
import pandas as pd
import pytest

import distgnn
from distgnn.errors import JobError
from tests.graphs import Recorder, losses, predictions, write_node_set
from tests.users_tables import EDGES, IDS, NODES, node_table, table_job, write_tables

LABELPROP = {"name": "labelprop", "iterations": 10}
MLP = {"name": "mlp", "hidden": 8}
CORRECTED = MLP | {"correct_and_smooth": True, "iterations": 10}
MODELS = {
    "labelprop": LABELPROP,
    "mlp": CORRECTED,
    "gnamrff": {"name": "gnamrff", "frequencies": 4, "correct_and_smooth": True, "iterations": 10}
    | {"correction_scale": 2.0},
}
PARTS = np.array(["train", "valid", "test"])[np.arange(NODES) // 40]


def job_for(folder, model, nodes=None, **data):
    job = table_job(folder, (node_table() if nodes is None else nodes).assign(part=PARTS))
    return job | {"model": model, "data": job["data"] | {"split_column": "part"} | data}


def assert_same(run, expected):
    pd.testing.assert_frame_equal(predictions(run), predictions(expected), rtol=0, atol=1e-8)
    assert run.metrics["runs"] == expected.metrics["runs"]


def accuracy(table, part):
    rows = table[table.split == part]
    return (rows.label == rows.prediction).mean()


@pytest.mark.parametrize(
    "graph",
    [{}, {"training": 1}, {"nodes": 40, "edges": 80, "training": 10}],
    ids=["ordinary", "workers without a label", "a worker without a node"],
)
@pytest.mark.parametrize("model", MODELS)
def test_workers_agree(train, tmp_path, model, graph):
    job = {"data": {"path": write_node_set(tmp_path / "set", **graph)}, "model": MODELS[model]}
    job["train"] = {"epochs": 3, "dtype": "float64"}
    alone = train(job)
    for workers in (2, 3):
        assert_same(train(job, cluster__workers=workers), alone)


def test_workers_agree_on_a_directed_weighted_graph(train, tmp_path):
    job = job_for(tmp_path / "data", CORRECTED, directed=True, weight="w")
    edges = pd.read_csv(job["data"]["edges"])
    edges.assign(w=1 + np.arange(len(edges)) % 5).to_csv(job["data"]["edges"], index=False)
    assert_same(train(job, cluster__workers=3), train(job))


def test_exact_ties_go_to_the_first_class_on_any_workers(train, tmp_path):
    # The dogs that training knows have the same neighbours as the cats.
    half = np.random.default_rng(0).integers([0, 40], [20, NODES], (400, 2))
    mirrored = half + np.array([20, 0])
    nodes = node_table().assign(kind=np.where(np.arange(NODES) % 40 < 20, "cat", "dog"), part=PARTS)
    job = job_for(tmp_path / "data", LABELPROP)
    write_tables(tmp_path / "data", nodes, IDS[np.concatenate([half, mirrored])])
    for workers in (1, 3):
        run = train(job, cluster__workers=workers)
        assert set(predictions(run).query("split != 'train'").prediction) == {"cat"}
        assert run.metrics["metric"] == "auc" and run.metrics["test"] == 0.5


@pytest.mark.parametrize("model", [LABELPROP, CORRECTED, {"name": "sign"}], ids=lambda m: m["name"])
def test_held_out_labels_change_no_prediction(train, tmp_path, model):
    def answer(folder, changed):
        nodes = node_table()
        nodes.loc[np.isin(PARTS, changed), "kind"] = "eel"
        # With one evaluation, validation has no epoch to choose.
        run = train(job_for(tmp_path / folder, model, nodes), train__eval_every=3)
        return predictions(run)[["prediction", "confidence"]]

    expected = answer("given", [])
    assert answer("held-out", ["valid", "test"]).equals(expected)
    assert not answer("training", ["train"]).equals(expected)


def test_the_results_are_corrected_and_the_scores_before_are_kept(train, tmp_path):
    job = job_for(tmp_path / "data", CORRECTED)
    run, plain = train(job, train__runs=2), train(job | {"model": MLP}, train__runs=2)
    np.testing.assert_allclose(losses(run), losses(plain), rtol=0, atol=1e-10)
    assert any(each["test"] != each["test_uncorrected"] for each in run.metrics["runs"])
    best = run.metrics["runs"][run.metrics["best_run"]]
    assert best["valid"] == max(each["valid"] for each in run.metrics["runs"])
    for part in ("valid", "test"):
        assert run.metrics[f"{part}_uncorrected"] == plain.metrics[part]
        assert best[part] == accuracy(predictions(run), part)


def test_an_extended_run_ends_as_one_that_was_never_stopped(train, tmp_path):
    job, folder = job_for(tmp_path / "data", CORRECTED), str(tmp_path / "extended")
    train(job, run_dir=folder)
    assert_same(train(job, run_dir=folder, train__epochs=12), train(job, train__epochs=12))


@pytest.mark.parametrize("model", ["labelprop", "mlp"])
def test_a_saved_run_repeats_its_predictions(train, tmp_path, model):
    job = job_for(tmp_path / "data", MODELS[model], split_column=None)
    run = distgnn.load(train(job, train__runs=2).run_dir)
    again = run.predict(probabilities=True, cluster={"workers": 2, "device": "cpu"})
    pd.testing.assert_frame_equal(again.iloc[:, :5], run.predictions(), rtol=0, atol=1e-8)
    np.testing.assert_allclose(again.filter(like="probability").sum(axis=1), 1)


def test_a_users_own_model_is_corrected_too(train, tmp_path):
    own = {"name": "tests.models.users_models:Branches", "args": {"width": 4}}
    run = train(job_for(tmp_path / "data", own | {"correct_and_smooth": True}))
    assert run.metrics["test_uncorrected"] != run.metrics["test"]
    again = distgnn.load(run.run_dir, trust_code=True).predict()
    pd.testing.assert_frame_equal(again, predictions(run))


def test_a_new_graph_gets_the_models_own_predictions(train, tmp_path, caplog):
    job, new = (
        job_for(tmp_path / "data", CORRECTED),
        write_tables(tmp_path / "new", None, EDGES[9:]),
    )
    with caplog.at_level("INFO", "distgnn"):
        ours = distgnn.load(train(job).run_dir).predict(data=new)
    assert "Leaving out Correct & Smooth" in caplog.text
    expected = distgnn.load(train(job | {"model": MLP}).run_dir).predict(data=new)
    pd.testing.assert_frame_equal(ours, expected)
    with pytest.raises(JobError, match="nothing that carries over to a new graph"):
        distgnn.load(train(job | {"model": LABELPROP}).run_dir).predict(data=new)


def test_labelprop_needs_no_features(train, tmp_path):
    job = job_for(tmp_path / "data", LABELPROP)
    job["train"]["metric"] = "balanced_accuracy"
    bare = job_for(tmp_path / "bare", LABELPROP, node_table()[["id", "kind"]], features=None)
    run = train(bare | {"train": job["train"]})
    assert_same(run, train(job))
    assert (run.metrics["parameters"], run.metrics["epochs"]) == (0, 1)


@pytest.mark.parametrize(
    ("model", "settings", "message"),
    [
        (LABELPROP, {"task": "link"}, "labelprop, which predicts nodes' classes"),
        (LABELPROP, {"data__label": None, "data__split_column": None}, "but tables has none"),
        (LABELPROP, {"data__label": "price"}, "one class for each node, not a regression label"),
        (CORRECTED, {"data__label": "tags", "data__label_kind": "multilabel"}, "Set it to false"),
        (LABELPROP, {"model__smoothing": 1}, "model.smoothing is 1.0"),
    ],
)
def test_what_cannot_be_spread_is_refused(train, tmp_path, model, settings, message):
    with pytest.raises(JobError, match=message):
        train(job_for(tmp_path / "data", model), **settings)


@pytest.mark.parametrize(
    ("settings", "note"),
    [
        ({"task": "link", "train__metric": "auc"}, "Ignoring model.correct_and_smooth"),
        ({"model__correct_and_smooth": False}, "Ignoring model.iterations"),
        ({"data__folds": 2}, "data.split_column's is unused"),
        ({"data__split": [0.6, 0.2, 0.2]}, "data.split_column's is unused"),
    ],
)
def test_an_unused_key_is_noted(train, tmp_path, settings, note):
    seen = Recorder()
    train(job_for(tmp_path / "data", CORRECTED), seen, train__epochs=1, **settings)
    assert any(note in line for line in seen.notes)
