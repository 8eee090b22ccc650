"""No unit and no single row decides a result, and an answer that is not finite is an error."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import distgnn
from distgnn import api
from distgnn.errors import DataError
from distgnn.progress import Progress
from distgnn.tasks.base import PredictRequest
from distgnn.tasks.overflow import not_finite
from tests.graphs import losses
from tests.users_tables import node_table, table_job, write_collection, write_tables

LRGA = {"name": "gcn", "layers": 2, "hidden": 8, "lrga_rank": 3}
LINKS = {"task": "link", "train__metric": "auc"}


@pytest.mark.parametrize("collection", [False, True])
def test_training_ignores_the_units_of_vectors_and_weights(train, tmp_path, collection):
    def job(unit, offset):
        (folder := tmp_path / str(unit)).mkdir()
        data = (
            write_collection(folder) | {"label": "kind"}
            if collection
            else table_job(folder)["data"]
        )
        random, nodes = np.random.default_rng(1), str(folder / "nodes.parquet")
        table, edges = pd.read_csv(data["nodes"]), pd.read_csv(data["edges"])
        table.assign(v=list(random.integers(0, 50, (len(table), 3)) * unit + offset)).to_parquet(
            nodes
        )
        edges.assign(w=random.integers(1, 9, len(edges)) * unit).to_csv(data["edges"], index=False)
        data |= {"nodes": nodes, "features": ["v"], "weight": None if collection else "w"}
        return {"data": data, "model": LRGA, "train": {"epochs": 3, "dtype": "float64"}}

    np.testing.assert_allclose(losses(train(job(1e-4, 0))), losses(train(job(1, 1000))), rtol=1e-5)


def test_one_extreme_node_changes_no_other_and_is_named(train, tmp_path, caplog):
    run = distgnn.load(train(table_job(tmp_path / "data") | {"model": LRGA}).path)

    def answers(b):
        table = pd.concat([node_table(), node_table()[:1].assign(id="odd", b=b)])
        return run.predict(data=write_tables(tmp_path / "new", table))

    expected = answers(node_table().b.max())
    assert caplog.text == ""
    pd.testing.assert_frame_equal(answers(1e20), expected)
    assert "'b' reaches 1e+20" in caplog.text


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
    job = table_job(tmp_path / "data") | {"model": LRGA}
    run = train(job, train__dtype="float32", data__scaling="standard", **settings)
    table = pd.concat([node_table(), node_table()[:1].assign(id="odd", b=1e20)])
    data = write_tables(tmp_path / "new", table)
    for flags in requests:
        given = flags | {"pairs": data["edges"]} if "pairs" in flags else flags
        assert "'b' of node 'odd'" in refusal(run, out, data, **given)


def test_an_overflow_in_a_collection_names_its_place(train, tmp_path, out):
    data = write_collection(tmp_path)
    job = {"data": data | {"label": "kind"}, "model": LRGA | {"name": "gatedgcn"}}
    run, new = train(job, train__epochs=1, data__scaling="standard"), {}
    for table, column in (("nodes", "y"), ("edges", "length")):
        rows, new[table] = pd.read_csv(data[table]), str(tmp_path / f"new-{table}.csv")
        rows.loc[3, column] = 1e30
        rows.to_csv(new[table], index=False)
    assert "'y' of node 2 of graph 1" in refusal(run, out, {"nodes": new["nodes"]}, workers=2)
    inputs = api.reopen(run.path, {"data": {"edges": new["edges"]}}, False, Progress())
    message, edge = str(not_finite(inputs.prepared.graph)), rows.astype(object).loc[3]
    assert "'length' of the edge" in message
    assert all(f"node {end} of graph {edge.graph}" in message for end in (edge.source, edge.target))
