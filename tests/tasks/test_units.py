"""Results do not depend on the features' units, and an answer that is not finite is an error."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from safetensors.numpy import load_file

import distgnn
from distgnn import api
from distgnn.errors import DataError
from distgnn.progress import Progress
from distgnn.tasks.base import PredictRequest
from distgnn.tasks.units import HopsInUnits, not_finite
from tests.graphs import losses
from tests.users_tables import NODES, node_table, table_job, write_collection, write_tables

FACTORS = np.array([1e4, 1, 1e-4])
GNAMRFF = {"name": "gnamrff", "order": 2, "frequencies": 10, "hidden": 4}
LRGA = {"name": "gcn", "layers": 2, "hidden": 8, "lrga_rank": 3}
LINKS = {"task": "link", "train__metric": "auc"}


def raw_features(nodes):
    random = np.random.default_rng(1)
    return random.normal(size=(nodes, 3)) * (random.random((nodes, 3)) < 0.7)


def scaled_job(folder, factors, model, collection=False):
    """Its features are a column of vectors, which the readers do not standardise."""
    folder.mkdir()
    job = table_job(folder) | {"model": model}
    data = write_collection(folder) | {"label": "kind"} if collection else job["data"]
    table = pd.read_csv(data["nodes"])
    table.assign(v=list(raw_features(len(table)) * factors)).to_parquet(folder / "nodes.parquet")
    return job | {"data": data | {"nodes": str(folder / "nodes.parquet"), "features": ["v"]}}


def saved_units(run):
    return load_file(run.path / "model.safetensors").get("feature_units")


@pytest.mark.parametrize(
    ("model", "collection", "settings"),
    [
        (GNAMRFF, False, {}),
        (GNAMRFF, False, {"model__embedding": 2}),
        (GNAMRFF, False, LINKS),
        (GNAMRFF, False, LINKS | {"model__order": 0, "train__hide_edges": True}),
        (GNAMRFF, True, {}),
        (LRGA, False, {}),
        (LRGA, True, {}),
        ({"name": "sign", "hidden": 8}, False, LINKS),
    ],
    ids=str,
)
def test_training_ignores_the_units_on_any_workers(train, tmp_path, model, collection, settings):
    plain, scaled = (
        train(scaled_job(tmp_path / str(workers), factors, model, collection), **given)
        for factors, workers in ((1e-3, 1), (FACTORS, 3))
        for given in [settings | {"cluster__workers": workers}]
    )
    # The cache rounds the features to float32.
    np.testing.assert_allclose(losses(scaled), losses(plain), rtol=1e-5)
    if not collection:
        x = np.ma.masked_equal(raw_features(NODES) * FACTORS, 0)
        np.testing.assert_allclose(saved_units(scaled), np.sqrt((x**2).mean(0)), rtol=1e-6)


def test_flags_standardised_numbers_and_one_ordinary_scale_stay_as_they_are(train, tmp_path):
    assert saved_units(train(table_job(tmp_path) | {"model": GNAMRFF})) is None
    job = scaled_job(tmp_path / "ordinary", np.array([0.2, 1, 3]), LRGA)
    assert saved_units(train(job)) is None
    assert saved_units(train(job, model__rescale=True)) is not None
    assert saved_units(train(job | {"model": GNAMRFF})) is not None


def test_a_new_graph_takes_the_units_of_training(train, tmp_path):
    job = scaled_job(tmp_path / "data", FACTORS, GNAMRFF)
    run, table = distgnn.load(train(job).path), pd.read_parquet(job["data"]["nodes"])
    stranger = table[:1].assign(id="a", v=[100 * FACTORS])
    pd.concat([stranger, table]).to_parquet(tmp_path / "new.parquet")
    answer = run.predict(data={"nodes": str(tmp_path / "new.parquet")})
    np.testing.assert_allclose(answer.confidence[1:], run.predictions().confidence)


@pytest.mark.parametrize("embedding", [0, 2])
def test_explanations_are_in_the_users_units(train, tmp_path, embedding):
    model = GNAMRFF | {"embedding": embedding}
    runs = [
        distgnn.load(train(scaled_job(tmp_path / name, factors, model)).path)
        for name, factors in (("plain", 1), ("scaled", FACTORS))
    ]
    plain, scaled = (run.explain("contributions", ids=["n7"]) for run in runs)
    factor = scaled.feature.map({f"v[{k}]": value for k, value in enumerate(FACTORS)}).fillna(1)
    np.testing.assert_allclose(scaled.value / factor, plain.value, rtol=1e-4)
    odds = np.exp(scaled.groupby("class").contribution.sum())
    confidence = runs[1].predictions().set_index("id").confidence["n7"]
    assert odds.max() / odds.sum() == pytest.approx(confidence, abs=1e-4)


def test_a_checkpoint_without_units_goes_on_without_them(train, tmp_path, monkeypatch):
    job = scaled_job(tmp_path / "data", 3, GNAMRFF)
    with monkeypatch.context() as patch:
        patch.setattr(HopsInUnits, "measure", lambda *_: None)
        begun = train(job, train__epochs=2)
    resumed = train(job, run_dir=str(begun.path))
    assert losses(resumed) == pytest.approx(losses(train(job, model__rescale=False)), abs=1e-12)


def refusal(run, out, data, workers=1, **flags):
    overrides = {"data": data, "cluster": {"workers": workers, "device": "cpu"}}
    with pytest.raises(DataError, match="NaN or infinite") as error:
        api.predict(run.run_dir, out, PredictRequest(**flags), overrides, False, Progress())
    assert not list(Path(out).parent.iterdir())
    return str(error.value)


@pytest.fixture
def out(tmp_path):
    (tmp_path / "answers").mkdir()
    return str(tmp_path / "answers/out.parquet")


@pytest.mark.parametrize(
    ("settings", "requests"),
    [
        ({}, [{}, {"probabilities": True, "vectors": True}]),
        ({"data__label": "price"}, [{}]),
        ({"data__label": "tags"}, [{}]),
        (LINKS, [{"top": 2}, {"top": 2, "near": True}, {"vectors": True}, {"pairs": "edges"}]),
        (LINKS | {"model__decoder": "dot"}, [{"top": 2}]),
    ],
    ids=str,
)
def test_an_overflow_names_the_node_and_the_feature(train, tmp_path, out, settings, requests):
    run = train(table_job(tmp_path / "data") | {"model": LRGA}, train__dtype="float32", **settings)
    table = pd.concat([node_table(), node_table()[:1].assign(id="odd", b=1e20)])
    data = write_tables(tmp_path / "new", table)
    for flags in requests:
        given = flags | {"pairs": data["edges"]} if "pairs" in flags else flags
        assert "'b' of node 'odd'" in refusal(run, out, data, **given)


def test_an_overflow_in_a_collection_names_its_place(train, tmp_path, out):
    data = write_collection(tmp_path)
    job = {"data": data | {"label": "kind"}, "model": LRGA | {"name": "gatedgcn"}}
    run, new = train(job, train__epochs=1), {}
    for table, column in (("nodes", "y"), ("edges", "length")):
        rows, new[table] = pd.read_csv(data[table]), str(tmp_path / f"new-{table}.csv")
        rows.loc[3, column] = 1e30
        rows.to_csv(new[table], index=False)
    assert "'y' of node 2 of graph 1" in refusal(run, out, {"nodes": new["nodes"]}, workers=2)
    inputs = api.reopen(run.path, {"data": {"edges": new["edges"]}}, False, Progress())
    message, edge = str(not_finite(inputs.prepared.graph)), rows.astype(object).loc[3]
    assert "'length' of the edge" in message
    assert all(f"node {end} of graph {edge.graph}" in message for end in (edge.source, edge.target))
