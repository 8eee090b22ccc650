"""Jobs on sparse features, against the same features stored densely."""

import shutil

import numpy as np
import pandas as pd
import pytest
import scipy.sparse

import distgnn
from distgnn.cache import remote
from distgnn.cache.matrices import is_sparse, open_matrix
from distgnn.data.sparsity import dense
from distgnn.kernels.backend import reference_kernels
from tests.graphs import dense_adjacency, dense_operator, losses, predictions, random_edges
from tests.planning import planner, prepared
from tests.users_tables import LINEAR_MODEL

NODES, WIDTH = 150, 2048
EDGES = random_edges(NODES, 260)
WORDS = scipy.sparse.random(NODES, WIDTH, 0.015, "csr", np.float32, random_state=0).ceil()
GNAMRFF = {"name": "gnamrff", "order": 3, "frequencies": 5}
STACK = {"hidden": 8, "layers": 2}
LINK = {"task": "link", "train__metric": "auc"}


def slow(*values):
    return pytest.param(*values, marks=pytest.mark.slow)


def write_graph(path, labels):
    lists = {
        f"attr_{part}": getattr(WORDS, part) for part in ("data", "indices", "indptr", "shape")
    }
    np.savez(path, edges=EDGES, node_labels=labels, **lists)
    return str(path)


@pytest.fixture
def job(tmp_path):
    data = {"path": write_graph(tmp_path / "words.npz", np.arange(NODES) % 3)}
    return {"data": data, "train": {"epochs": 4, "dtype": "float64"}}


def test_hops_are_scipys_and_sparse_while_that_pays(job):
    _, _, hops = distgnn.features(job, hops=range(5), as_arrays=True, model=GNAMRFF)
    operator = np.asarray(dense_operator(dense_adjacency(EDGES, NODES), "symmetric"))
    assert {scipy.sparse.issparse(found) for found in hops.values()} == {True, False}
    for hop, found in hops.items():
        expected = np.linalg.matrix_power(operator, hop) @ WORDS.toarray()
        assert scipy.sparse.issparse(found) == ((expected != 0).mean() < 0.2)
        np.testing.assert_allclose(dense(found), expected, atol=1e-12)


def test_a_model_that_passes_messages_caches_no_hop(job):
    stages = prepared(job | {"model": {"name": "gcn"}}).prepared
    assert is_sparse(stages.graph, "features")
    assert not stages.hops


@pytest.mark.parametrize(
    ("model", "keys"),
    [
        (STACK | {"name": "gcn", "skip": True, "input_dropout": 0.3}, {}),
        (STACK | {"name": "sage", "lrga_rank": 2}, {}),
        slow(STACK | {"name": "gin", "input_dropout": 0.3}, {}),
        slow(STACK | {"name": "gat", "skip": True}, {}),
        slow(STACK | {"name": "gatedgcn", "input_dropout": 0.3}, {}),
        slow(STACK | {"name": "gcn", "layers": 1, "input_dropout": 0.3}, {}),
        slow(STACK | {"name": "gcn", "embedding": 2, "label_inputs": True}, {}),
        slow(STACK | {"name": "mlp", "input_dropout": 0.3}, {"train__batch_size": 40}),
        ({"name": "sign", "hidden": 6, "input_dropout": 0.3}, {"train__batch_size": 40}),
        slow({"name": "sign", "hidden": 6, "order": 2, "lrga_rank": 2}, {}),
        slow({"name": "sign", "hidden": 6, "label_inputs": True}, {}),
        (GNAMRFF, {}),
        slow(GNAMRFF | {"order": 0}, {}),
        slow(GNAMRFF | {"form": "paper"}, {"train__batch_size": 40}),
        slow(GNAMRFF | {"form": "hops"}, {}),
        slow(STACK | {"name": "gcn"}, {**LINK, "train__hide_edges": True}),
        slow({"name": "gae", "hidden": 8}, LINK),
        slow({"name": "sign", "hidden": 6}, LINK),
        slow(GNAMRFF, LINK),
        slow(GNAMRFF | {"form": "paper", "hidden": 6}, LINK),
    ],
    ids=lambda given: "-".join(map(str, given.values())),
)
def test_the_losses_are_those_of_the_dense_form(train, job, stored_densely, model, keys):
    job["model"] = model
    with stored_densely() as cache:
        assert not is_sparse(prepared(job, cache_dir=cache, **keys).prepared.graph, "features")
        expected = train(job, cache_dir=cache, **keys)
    sparse = train(job, **keys)
    # The two forms interpolate G-NAMRFF's curves differently.
    tolerance = 1e-4 if model["name"] == "gnamrff" else 1e-8
    np.testing.assert_allclose(losses(sparse), losses(expected), rtol=tolerance)
    pd.testing.assert_frame_equal(predictions(sparse), predictions(expected), atol=tolerance)


@pytest.mark.parametrize(
    "model",
    [STACK | {"name": "sage", "input_dropout": 0.3}, slow({"name": "sign"}), slow(GNAMRFF)],
    ids=lambda model: model["name"],
)
def test_three_workers_agree_with_one(train, job, model):
    job["model"] = model
    together = train(job, cluster__workers=3, cluster__recompute=True)
    np.testing.assert_allclose(losses(together), losses(train(job)), rtol=0, atol=1e-8)


@pytest.mark.parametrize(
    "model",
    [STACK | {"name": "gcn"}, slow(GNAMRFF | {"correct_and_smooth": True}), slow({"name": "sign"})],
    ids=lambda model: model["name"],
)
def test_a_cache_in_s3_gives_the_same_run(train, job, disk, monkeypatch, model):
    monkeypatch.setattr(remote, "CHUNK_BYTES", 256)
    job["model"] = model
    assert losses(train(job, cache_dir="s3://bucket/cache")) == losses(train(job))


def test_a_host_fetches_only_its_rows_entries(job, disk, monkeypatch):
    monkeypatch.setattr(remote, "CHUNK_BYTES", 256)
    graph = prepared(job | {"model": {"name": "mlp"}}, cache_dir="s3://bucket/cache").prepared.graph
    shutil.rmtree(disk / "host")
    rows = np.arange(60, 80)
    matrix = open_matrix(graph, "features", rows)
    assert np.array_equal(matrix[rows], WORDS[rows].toarray())
    assert np.count_nonzero(matrix.values) < WORDS.nnz / 2


@pytest.mark.slow
@pytest.mark.parametrize("model", [GNAMRFF | {"form": "paper"}, {"name": "sign"}])
def test_hops_of_labelled_rows_and_in_half_precision(train, job, tmp_path, model):
    labels = np.where(np.arange(NODES) % 2, np.arange(NODES) % 3, np.nan)
    job |= {"data": {"path": write_graph(tmp_path / "half.npz", labels)}, "model": model}
    expected = losses(train(job))
    np.testing.assert_allclose(losses(train(job, train__hop_rows="labelled")), expected, rtol=1e-8)
    np.testing.assert_allclose(losses(train(job, train__hop_dtype="float16")), expected, rtol=1e-3)


@pytest.mark.slow
def test_a_users_model_gets_dense_features(train, job, stored_densely, tmp_path, monkeypatch):
    (tmp_path / "own.py").write_text(LINEAR_MODEL)
    monkeypatch.chdir(tmp_path)
    job["model"] = {"name": "own:Net"}
    with stored_densely() as cache:
        expected = losses(train(job, cache_dir=cache))
    assert losses(train(job)) == expected


def test_the_torch_kernels_agree(train, job):
    job["model"] = STACK | {"name": "sage", "input_dropout": 0.3}
    with reference_kernels():
        expected = losses(train(job))
    np.testing.assert_allclose(losses(train(job)), expected, rtol=0, atol=1e-8)


@pytest.mark.parametrize(
    "model",
    [STACK | {"name": "gcn"}, slow(STACK | {"name": "gin"}), slow(GNAMRFF)],
    ids=lambda model: model["name"],
)
def test_a_saved_model_predicts_on_either_form(job, tmp_path, stored_densely, model):
    run = distgnn.train(job | {"model": model}, run_dir=str(tmp_path / "run"))
    whole = run.predict(probabilities=True)
    with stored_densely() as cache:
        expected = run.predict(probabilities=True, cache_dir=cache)
    pd.testing.assert_frame_equal(expected, whole, atol=1e-4)
    few = run.predict(probabilities=True, ids=[7, 90])
    pd.testing.assert_frame_equal(few, whole.loc[[7, 90]].reset_index(drop=True), atol=1e-4)


@pytest.mark.slow
def test_the_terms_are_those_of_the_dense_form(job, tmp_path, stored_densely):
    run = distgnn.train(job | {"model": GNAMRFF}, run_dir=str(tmp_path / "run"))
    for table in ("contributions", "neighbours"):
        with stored_densely() as cache:
            expected = run.explain(table, ids=[7], cache_dir=cache)
        pd.testing.assert_frame_equal(run.explain(table, ids=[7]), expected)


@pytest.mark.parametrize("device", ["cpu", slow("cuda")])
def test_the_plan_counts_entries_and_not_columns(job, device):
    job |= {"model": STACK | {"name": "gcn", "input_dropout": 0.3}, "cluster": {"device": device}}
    small, large = (
        planner(job, {"nodes": nodes}).plan(1, 1e12).workers[0].needed
        for nodes in (10**6, 2 * 10**6)
    )
    entries = WORDS.nnz / NODES
    assert 8 * entries < (large - small) / 10**6 < WIDTH
