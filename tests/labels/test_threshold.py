"""The decision threshold and the report's curves, against scikit-learn."""

import json
import re

import numpy as np
import pytest
from sklearn import metrics

from distgnn.errors import JobError
from distgnn.tasks.threshold import best_for_f1, fewest_errors
from tests.labels.label_tables import NOISE, ROWS, collection_keys, graph_keys

RISK = NOISE + np.random.default_rng(1).normal(size=ROWS)
LABEL = {"y": np.where(RISK > 1, "fraud", "legit")}


def job_of(data, **model):
    train = {"epochs": 3, "metric": "f1", "dtype": "float64"}
    return {"data": data, "model": {"name": "sage", "hidden": 8, **model}, "train": train}


def best_f1(is_positive, scores):
    return max(metrics.f1_score(is_positive, scores >= cut) for cut in np.unique(scores))


@pytest.mark.parametrize(
    ("keys", "model"),
    [(graph_keys, {}), (graph_keys, {"correct_and_smooth": True}), (collection_keys, {})],
)
def test_validation_chooses_the_threshold_on_any_number_of_workers(train, tmp_path, keys, model):
    job = job_of(keys(tmp_path, LABEL), **model)
    run = train(job)
    table, threshold = run.predictions(), run.metrics["threshold"]
    assert ((table.prediction == "fraud") == (table.score >= threshold)).all()
    valid, test = (table[table.split == part] for part in ("valid", "test"))
    assert run.metrics["valid"] == pytest.approx(best_f1(valid.label == "fraud", valid.score))
    f1 = metrics.f1_score(test.label, test.prediction, pos_label="fraud")
    assert run.metrics["test"] == pytest.approx(f1)
    assert run.predict().prediction.equals(table.prediction)
    assert train(job, cluster__workers=3).metrics["threshold"] == pytest.approx(threshold, abs=1e-8)
    other = run.predict(threshold=(cut := table.score.quantile(0.97)))
    assert ((other.prediction == "fraud") == (table.score >= cut)).all()
    np.testing.assert_allclose(
        other.confidence, other.score.where(other.score >= cut, 1 - other.score)
    )


def test_a_new_graph_gets_the_saved_threshold(train, tmp_path):
    run = train(job_of(graph_keys(tmp_path, LABEL) | {"positive": "fraud"}))
    new = run.predict(data={"nodes": graph_keys(tmp_path, {"x": -NOISE})["nodes"]})
    assert ((new.prediction == "fraud") == (new.score >= run.metrics["threshold"])).all()
    assert ((new.prediction == "fraud") != (new.score >= 0.5)).any()


def test_several_labels_share_a_threshold(train, tmp_path):
    run = train(
        job_of(graph_keys(tmp_path, {"y": RISK > 1, "z": RISK < -1}) | {"label": ["y", "z"]})
    )
    valid = run.predictions().query("split == 'valid'")
    labels, scores = (
        valid.filter(like=kind).to_numpy(float).ravel() for kind in ("label", "score")
    )
    assert run.metrics["valid"] == pytest.approx(best_f1(labels, scores))
    assert "Over all labels" in (run.path / "report.html").read_text()


def test_rounding_error_is_no_place_for_a_threshold():
    scores = np.array([0.9, 0.4 + 1e-15, 0.4, 0.4, 0.4, 0.4, 0.1])
    assert best_for_f1(scores, np.arange(7) < 2) == pytest.approx(0.65)


def test_a_threshold_needs_a_positive_class(train, tmp_path):
    run = train(job_of(graph_keys(tmp_path, {"y": RISK})), train__metric="mae")
    for threshold, message in ((0.5, "is regression"), (50, "a probability")):
        with pytest.raises(JobError, match=message):
            run.predict(threshold=threshold)


def test_the_areas_under_the_reports_curves_are_auc_and_average_precision(train, tmp_path):
    run = train(job_of(graph_keys(tmp_path, LABEL)), train__metric="auc")
    page, test = (run.path / "report.html").read_text(), run.predictions().query("split == 'test'")
    charts = map(json.loads, re.findall(r'class="chart"><script[^>]*>(.*?)</script>', page))
    lines = {c["y"]["label"]: s for c in charts for s in c["series"] if s["name"] == "test"}
    oracles = {
        "true positive rate": metrics.roc_auc_score,
        "precision": metrics.average_precision_score,
    }
    for name, oracle in oracles.items():
        area = metrics.auc(lines[name]["x"], lines[name]["y"])
        assert area == pytest.approx(oracle(test.label == "fraud", test.score), abs=1e-5)
    assert "The positive class is fraud." in page


def test_the_threshold_leaves_a_half_only_for_clearly_fewer_errors():
    rng = np.random.default_rng(0)
    calibrated = rng.random(400)
    is_positive = rng.random(400) < calibrated
    assert fewest_errors(calibrated, is_positive) == 0.5
    timid = calibrated / 3
    least = min(np.sum((timid >= cut) != is_positive) for cut in timid)
    assert np.sum((timid >= fewest_errors(timid, is_positive)) != is_positive) == least


def test_a_ranking_that_is_ahead_of_its_probabilities_still_predicts_well(train, tmp_path):
    x = np.random.default_rng(0).normal(size=600)
    rows = "".join(f"{i},{value},{value > 1.2}\n" for i, value in enumerate(x))
    (tmp_path / "n.csv").write_text(f"id,x,y\n{rows}")
    (tmp_path / "e.csv").write_text("source,target\n0,1\n1,2\n")
    data = {"nodes": str(tmp_path / "n.csv"), "edges": str(tmp_path / "e.csv"), "label": "y"}
    # A line ranks perfectly as soon as its slope has the right sign.
    run = train({"data": data, "model": {"name": "mlp", "layers": 1}}, train__epochs=60)
    test = run.predictions().query("split == 'test'")
    assert run.metrics["valid"] > 0.99
    is_positive = test.label.astype(bool)
    at_a_half = metrics.f1_score(is_positive, test.score >= 0.5)
    assert at_a_half < 0.85 < metrics.f1_score(is_positive, test.prediction.astype(bool))
    assert run.predict().prediction.equals(run.predictions().prediction)
