import numpy as np
import pandas as pd
import pytest
from pandas.testing import assert_frame_equal
from safetensors.numpy import load_file

from distgnn import api
from distgnn.errors import DataError, JobError, StorageError
from distgnn.progress import Progress
from distgnn.tasks import base
from distgnn.tasks.base import PredictRequest
from tests.graphs import Recorder, predictions, write_node_set
from tests.users_tables import EDGES, IDS, node_table, table_job, write_tables


@pytest.mark.parametrize(
    "changes",
    [
        {"train__runs": 2, "model__embedding": 3},
        {"data__label": "price", "data__folds": 2},
        {"data__label": "tags", "model__name": "mlp"},
    ],
)
def test_the_training_graph_repeats_the_runs_predictions(job, train, predict, changes, monkeypatch):
    monkeypatch.setattr(base, "VALUES_AT_ONCE", 50)
    run = train(job, **changes)
    assert_frame_equal(predict(run), predictions(run), rtol=1e-12)


def test_probabilities_follow_from_the_vectors_by_the_last_layer(job, train, predict):
    run = train(job, model__name="mlp")
    answer = predict(run, probabilities=True, vectors=True)
    weights = load_file(run.path / "model.safetensors")
    last = {key.rpartition(".")[2]: value for key, value in weights.items() if "layers.1" in key}
    odds = np.exp(np.stack(answer.vector) @ last["weight"].T + last["bias"])
    columns = [f"probability_{kind}" for kind in ("cat", "dog", "eel")]
    np.testing.assert_allclose(answer[columns], odds / odds.sum(1, keepdims=True))


@pytest.mark.parametrize("label", ["kind", "price"])
def test_a_new_graph_is_encoded_as_in_training(job, train, predict, tmp_path, label):
    """Its extra, unconnected nodes would shift every mean and category of a fresh encoding."""
    run, seen = train(job, data__label=label), Recorder()
    extra = pd.DataFrame({"id": ["a1", "a2"], "a": [900, 700], "b": [5, None], "town": "Bonn"})
    table = pd.concat([node_table(), extra])[["id", "town", "b", "a"]]
    answer = predict(run, write_tables(tmp_path / "new", table), progress=seen)
    own = predictions(run).drop(columns=["split", "label"])
    assert_frame_equal(answer[2:].reset_index(drop=True), own, rtol=1e-6)
    assert any("'Bonn'" in note for note in seen.notes)
    with pytest.raises(DataError, match=r"nodes\.csv lacks 'b'"):
        predict(run, write_tables(tmp_path / "new", table.drop(columns="b")))


def test_a_new_graph_in_ogbs_layout_needs_no_labels(train, predict, tmp_path):
    run = train(
        {
            "data": {"path": write_node_set(tmp_path / "old")},
            "model": {"name": "gcn"},
            "train": {"epochs": 2},
        }
    )
    new = write_node_set(tmp_path / "new")
    (tmp_path / "new/raw/node-label.csv.gz").unlink()
    answer = predict(run, {"path": new})
    assert_frame_equal(answer, predictions(run).drop(columns=["split", "label"]))


def test_learned_vectors_follow_their_ids_to_a_new_graph(job, train, predict, tmp_path):
    run, seen = train(job, model__embedding=4), Recorder()
    table = pd.concat([node_table(), node_table()[:1].assign(id="a")])
    answer = predict(run, write_tables(tmp_path / "new", table), progress=seen)
    np.testing.assert_allclose(answer.confidence[1:], predictions(run).confidence)
    assert any("1 of 121 nodes were not in training" in note for note in seen.notes)
    table, edges = node_table().assign(id=np.char.add("x", IDS)), np.char.add("x", EDGES)
    with pytest.raises(DataError, match="none of those ids"):
        predict(run, write_tables(tmp_path / "new", table, edges))


def test_three_workers_give_what_one_does(job, train, predict, tmp_path):
    run, new = train(job, model__embedding=2), write_tables(tmp_path / "new", edges=EDGES[9:])
    one, three = (predict(run, new, workers, vectors=True) for workers in (1, 3))
    np.testing.assert_allclose(*(np.stack(a.pop("vector")) for a in (one, three)), atol=1e-9)
    assert_frame_equal(one, three, rtol=1e-9)


def test_a_csv_holds_no_formula_and_keeps_numbers(train, tmp_path):
    odd = {"n0": "=1+1", "n1": "@SUM(A1)", "n2": "-5", "n3": "+cmd|x", "n4": 'say "hi", twice'}
    table = node_table().replace(odd | {"cat": "-cat"})
    run = train(table_job(tmp_path / "data", table, pd.DataFrame(EDGES).replace(odd).values))
    question = PredictRequest(probabilities=True, vectors=True)
    api.predict(run.run_dir, str(tmp_path / "out.csv"), question, {}, False, Progress())
    written = pd.read_csv(tmp_path / "out.csv")
    assert set(written.id) - set(IDS) == {"'=1+1", "'@SUM(A1)", "-5", "'+cmd|x", odd["n4"]}
    assert set(written.label) == {"'-cat", "dog", "eel"}
    assert written.vector_7.dtype == written["probability_-cat"].dtype == float


def test_a_bad_request_leaves_nothing_behind(job, train, tmp_path):
    run = train(job)
    (tmp_path / "file").touch()
    before = sorted(tmp_path.rglob("*"))
    for out, asked, message in [
        ("out.xlsx", {}, "must end in"),
        ("data/nodes.csv", {}, "belongs to the run or its data"),
        ("file/out.csv", {}, "Cannot use --out"),
        ("out.csv", {"top": 3}, "--top does not apply"),
    ]:
        with pytest.raises((JobError, StorageError), match=message):
            api.predict(
                run.run_dir, str(tmp_path / out), PredictRequest(**asked), {}, False, Progress()
            )
    weights = run.path / "model.safetensors"
    weights.write_bytes(weights.read_bytes()[:-1] + b"\x01")
    with pytest.raises(StorageError, match="damaged"):
        api.predict(run.run_dir, str(tmp_path / "out.csv"), PredictRequest(), {}, False, Progress())
    assert sorted(tmp_path.rglob("*")) == before
