"""`distgnn features` against SciPy."""

import mmap

import numpy as np
import pandas as pd
import pyarrow.parquet
import pytest
import scipy.sparse
from typer.testing import CliRunner

import distgnn
from distgnn.cache.store import Cache
from distgnn.cli.main import app
from distgnn.errors import DistgnnError
from tests.users_tables import EDGES, IDS, NODES, node_table, write_collection, write_tables

X = node_table().set_index("id")[["a", "b"]]


@pytest.fixture
def job(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    shuffled = node_table().sample(frac=1, random_state=0)
    data = {"features": ["a", "b"], "label": "kind", "scaling": "none", "leak_check": False}
    return {
        "data": write_tables(tmp_path / "data", shuffled) | data,
        "model": {"name": "gnamrff", "order": 2},
        "train": {"epochs": 1, "dtype": "float64"},
        "cache_dir": str(tmp_path / "cache"),
    }


def expected(hop, operator="symmetric", edges=EDGES):
    ends = X.index.get_indexer(np.ravel(edges)).reshape(-1, 2)
    ends = ends[ends[:, 0] != ends[:, 1]]
    a = scipy.sparse.csr_array((np.ones(len(ends)), ends.T), shape=(NODES, NODES))
    a = (a + a.T).sign()
    if operator == "symmetric":
        scale = scipy.sparse.diags_array((a.sum(1) + 1) ** -0.5)
        a = scale @ (a + scipy.sparse.eye_array(NODES)) @ scale
    elif operator == "mean":
        a = scipy.sparse.diags_array(1 / np.maximum(a.sum(1), 1)) @ a
    values = X.to_numpy(np.float32).astype(float)
    for _ in range(hop):
        values = a @ values
    return pd.DataFrame(values, X.index)


def check(table, hops, *how):
    names = [f"hop{hop}_{name}" for hop in hops for name in X]
    assert list(table.filter(like="hop")) == names
    wanted = pd.concat([expected(hop, *how) for hop in hops], axis=1)
    np.testing.assert_allclose(table[names], wanted.loc[table.id], rtol=1e-12, atol=1e-12)


def command(job, *words):
    pd.Series(job).to_json("job.yaml")
    done = CliRunner().invoke(app, ["features", "job.yaml", *words], catch_exceptions=False)
    assert done.exit_code == 0
    return done.output


@pytest.mark.parametrize("operator", ["symmetric", "mean", "sum"])
def test_the_hops_are_scipys_under_the_users_ids(job, operator, monkeypatch):
    monkeypatch.setattr("distgnn.api.export._VALUES_AT_ONCE", 100)
    monkeypatch.setattr("distgnn.api.export._MOST_VALUES", 100)
    table = distgnn.features(job, hops=[0, 1, 3], operator=operator)
    assert sorted(table.id) == sorted(IDS)
    check(table, [0, 1, 3], operator)


@pytest.mark.parametrize("model", ["gnamrff", "gcn", "auto"])
def test_neither_a_second_call_nor_training_builds_anything(job, model, monkeypatch):
    job["model"] = {"name": model}
    first = distgnn.features(job)
    monkeypatch.setattr(Cache, "_build", lambda _, name, *__: pytest.fail(f"built {name}"))
    pd.testing.assert_frame_equal(distgnn.features(job), first)
    if model != "auto":
        assert set(distgnn.train(job).metrics["cache"].values()) == {"hit"}
    distgnn.api.prepare(job, {}, distgnn.progress.Progress())


def test_arrays_are_the_caches_own_files(job):
    ids, names, hops = distgnn.features(job, as_arrays=True)
    assert (names, list(hops)) == (["a", "b"], [0, 1, 2])
    for hop, array in hops.items():
        np.testing.assert_allclose(array, expected(hop).loc[ids], rtol=1e-12)
        assert isinstance(array.base.base, mmap.mmap) and not array.flags.writeable
    ids, _, hops = distgnn.features(job, as_arrays=True, ids=["n9", "n2"], hops=1)
    np.testing.assert_allclose(hops[1], expected(1).loc[["n9", "n2"]])


def test_sparse_hops_come_as_scipys_matrices_or_as_dense_columns(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    nodes, ends = 300, np.random.default_rng(0).integers(300, size=(900, 2))
    x = (scipy.sparse.random_array((nodes, 400), density=0.01, rng=0) > 0).astype(float).tocsr()
    a = scipy.sparse.csr_array((ends[:, 0] != ends[:, 1], ends.T), shape=(nodes, nodes))
    a = (a + a.T) + scipy.sparse.eye_array(nodes)
    scale = scipy.sparse.diags_array(a.sum(1) ** -0.5)
    wanted = [x.toarray()]
    for _ in range(3):
        wanted.append(scale @ a @ scale @ wanted[-1])
    labels = np.where(np.arange(nodes) % 3, np.nan, np.arange(nodes) % 2)
    job = {"model": {"name": "gnamrff", "order": 3}, "data": {"scaling": "none"}}
    job |= {"graph": {"edges": ends, "features": x, "labels": labels}}
    job |= {"train": {"hop_rows": "labelled", "epochs": 1}}
    for rows, kept in {"labelled": slice(None, None, 3), None: slice(None)}.items():
        hops = distgnn.features(**job, rows=rows, as_arrays=True).hops
        assert [scipy.sparse.issparse(hops[hop]) for hop in (0, 1, 3)] == [True, True, False]
        for hop, found in hops.items():
            found = found.toarray() if scipy.sparse.issparse(found) else found
            np.testing.assert_allclose(found, wanted[hop][kept], atol=1e-6)
        table = distgnn.features(**job, rows=rows).drop(columns="id")
        np.testing.assert_allclose(table, np.hstack(wanted)[kept], atol=1e-6)
    values = distgnn.features(**job, as_arrays=True).hops[1].data
    assert not (values.flags.owndata or values.flags.writeable)
    assert set(distgnn.train(**job).metrics["cache"].values()) == {"hit"}


def test_rows_and_labels_are_those_of_the_run(job):
    command(job, "--rows", "valid,test", "--labels", "--hops", "1-2", "--out", "some.parquet")
    check(table := pd.read_parquet("some.parquet"), [1, 2])
    run = distgnn.train(job).predictions().query("split != 'train'").reset_index(drop=True)
    pd.testing.assert_frame_equal(table.iloc[:, :3], run[["id", "split", "label"]])
    for label, column in {"price": "label", "tags": "label_cat"}.items():
        table = distgnn.features(job, hops=0, labels=True, data={"label": label}).set_index("id")
        nodes = node_table().set_index("id").loc[table.index]
        wanted = nodes.price if label == "price" else nodes.kind == "cat"
        np.testing.assert_allclose(table[column], wanted, rtol=1e-6)


def test_a_link_jobs_hops_come_from_its_training_edges(job):
    del job["data"]["label"]
    parts = np.array(["train", "train", "valid", "test"])
    edges = pd.DataFrame(np.unique(np.sort(EDGES), axis=0), columns=["source", "target"])
    edges = edges[edges.source != edges.target].assign(part=lambda e: parts[np.arange(len(e)) % 4])
    edges.to_csv(job["data"]["edges"], index=False)
    job["data"]["split_column"], job["train"]["metric"] = "part", "auc"
    training = edges[edges.part == "train"].iloc[:, :2].to_numpy()
    check(distgnn.features(job), [0, 1, 2], "mean", training)
    check(distgnn.features(job, all_edges=True), [0, 1, 2], "mean")


def test_a_collections_rows_name_their_graph(tmp_path):
    data = write_collection(tmp_path) | {"label": "kind", "scaling": "none"}
    table = distgnn.features(data=data, hops=0, ids=[4, 1])
    nodes = pd.read_csv(data["nodes"]).set_index("graph").loc[[4, 1]].reset_index()
    np.testing.assert_allclose(table, nodes[["graph", "id", "x", "y"]], rtol=1e-6)


def test_only_distgnns_own_output_is_replaced(job, tmp_path):
    (mine := tmp_path / "mine.csv").write_text("mine")
    with pytest.raises(DistgnnError, match="--overwrite"):
        command(job, "--out", "mine.csv")
    with pytest.raises(DistgnnError, match="its data"):
        command(job, "--out", job["data"]["nodes"], "--overwrite")
    assert mine.read_text() == "mine"
    command(job, "--out", "mine.csv", "--overwrite")
    assert "Wrote 2 rows" in command(job, "--out", "mine.csv", "--ids", "n7,n3")
    check(table := pd.read_csv(mine), [0, 1, 2])
    assert list(table.id) == ["n7", "n3"]


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("--hops 3-1", "--hops is '3-1'"),
        ("--hops 65", "from 0 to 64"),
        ("--operator max", "symmetric, mean or sum"),
        ("--rows tset", "--rows is 'tset'"),
        ("--rows test --ids n1", "Leave one out"),
        ("--ids nobody", "No node has the id 'nobody'"),
        ("--rows test task=link", "--rows is for a job that predicts"),
        ("data.features=[]", "no features to filter"),
    ],
)
def test_a_mistake_is_named_and_leaves_no_file(job, words, message, tmp_path):
    with pytest.raises(DistgnnError, match=message):
        command(job, "--out", "out/hops.parquet", *words.split())
    assert not list(tmp_path.glob("out/*"))


def test_an_id_on_both_sides_gives_both_nodes(tmp_path):
    (tmp_path / "edges.csv").write_text("user,item\n1,1\n1,2\n1,7\n2,1\n3,1\n4,1\n")
    data = {"edges": tmp_path / "edges.csv", "bipartite": True, "degrees": True, "scaling": "none"}
    given = {"data": data, "hops": 0, "all_edges": True, "cache_dir": tmp_path / "cache"}
    table = distgnn.features(ids=[7, 1, 3], **given)
    nodes = [(7, "target"), (1, "source"), (1, "target"), (3, "source")]
    assert list(zip(table.id, table.side, strict=True)) == nodes
    np.testing.assert_allclose(table["hop0_log degree"], np.log1p([1, 3, 4, 1]), rtol=1e-6)
    assert distgnn.features(ids=[7, 1, 3], as_arrays=True, **given).ids.tolist() == nodes


def test_python_takes_hops_and_rows_as_the_command_does(job):
    table = distgnn.features(job, hops="1-2", rows="train, valid", labels=True)
    check(table, [1, 2])
    assert set(table.split) == {"train", "valid"}


def test_wide_rows_are_not_written_a_few_at_a_time(job, monkeypatch):
    monkeypatch.setattr("distgnn.api.export._VALUES_AT_ONCE", 12)
    command(job, "--out", "hops.parquet")
    assert pyarrow.parquet.ParquetFile("hops.parquet").num_row_groups == 1
