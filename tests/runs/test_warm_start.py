"""`train.init_from`: the earlier weights, encoding and split, on a graph that has grown."""

import shutil

import numpy as np
import pandas as pd
import pytest
from safetensors.numpy import load_file

from distgnn import api
from distgnn.errors import DataError, JobError, StorageError
from distgnn.progress import Progress
from tests.graphs import Recorder, losses, predictions
from tests.users_tables import (
    EDGES,
    IDS,
    LINEAR_MODEL,
    node_table,
    table_job,
    write_collection,
    write_tables,
)

# A step of this size leaves the weights as they were loaded.
STILL = {"train__lr": 1e-30, "train__epochs": 1}
PLAIN = {"name": "sage", "layers": 2, "hidden": 8, "norm": "none"}


def first_nodes(count, nodes=None):
    nodes = (node_table() if nodes is None else nodes)[:count]
    return nodes, EDGES[np.isin(EDGES, nodes.id).all(1)]


@pytest.fixture
def job(tmp_path):
    return table_job(tmp_path / "then", *first_nodes(80)) | {"model": PLAIN}


@pytest.fixture
def grown(tmp_path):
    nodes = node_table()
    nodes.loc[80:, "a"] *= 2  # which scales that were fitted anew would undo
    nodes.loc[100:, "town"] = "Bonn"  # which would come first among new categories
    return write_tables(tmp_path / "now", nodes)


def after(train, earlier, data, **keys):
    return train({"data": data}, train__init_from=earlier.run_dir, **keys)


@pytest.mark.parametrize(
    ("model", "label"),
    [
        (PLAIN | {"embedding": 3}, "kind"),
        ({"name": "gnamrff", "order": 2, "frequencies": 5}, "price"),
        (PLAIN, "tags"),
    ],
)
def test_it_starts_as_the_earlier_model_on_the_new_graph(train, job, grown, model, label):
    earlier = train(job | {"model": model}, data__label=label)
    found, expected = (
        predictions(after(train, earlier, grown, **STILL)),
        earlier.predict(data=grown),
    )
    scores = expected.select_dtypes(float).columns
    assert len(scores) and len(found) == len(IDS)
    pd.testing.assert_frame_equal(found[["id", *scores]], expected[["id", *scores]], rtol=1e-9)


def test_classes_keep_their_outputs_when_one_is_gone_or_becomes_the_commoner(train, job, tmp_path):
    earlier, nodes = train(job), node_table()
    data = write_tables(tmp_path / "now", nodes.assign(kind=nodes.kind.replace("cat", "eel")))
    found = predictions(after(train, earlier, data, **STILL))
    assert list(found.prediction) == list(earlier.predict(data=data).prediction)
    assert dict(zip(found.id, found.label, strict=True)) == dict(
        pd.read_csv(data["nodes"]).set_index("id").kind
    )

    def two_classes(name, rare):
        kinds = np.where(nodes.index % 4, *(("x", "y") if rare == "y" else ("y", "x")))
        return write_tables(tmp_path / name, nodes.assign(kind=kinds))

    earlier = train(job | {"data": job["data"] | two_classes("y", "y")})
    warm = after(train, earlier, data := two_classes("x", "x"), **STILL)
    np.testing.assert_allclose(predictions(warm).score, earlier.predict(data=data).score)


def test_nodes_keep_their_parts_through_a_week_in_which_they_are_absent(train, job, tmp_path):
    first = train(job)
    second = after(train, first, write_tables(tmp_path / "2", *first_nodes(80, node_table()[::-1])))
    third = after(train, second, write_tables(tmp_path / "3"), data__split_seed=5)
    parts = [predictions(run).set_index("id").split for run in (first, second, third)]
    for before in parts[:2]:
        assert parts[2][before.index].equals(before)
    cold = predictions(train(job | {"data": job["data"] | write_tables(tmp_path / "3")}))
    assert (parts[0].reindex(cold.id[cold.split == "test"]) == "train").any()


def test_a_split_column_cannot_test_on_what_was_trained_on(train, job, tmp_path):
    earlier, marks = train(job), np.array(["train", "valid", "test"])[np.arange(len(IDS)) % 3]
    data = write_tables(tmp_path / "now", node_table().assign(part=marks))
    found = predictions(after(train, earlier, data)).set_index("id").split[IDS]
    trained = np.isin(IDS, predictions(earlier).query("split == 'train'").id)
    assert list(found) == list(np.where(trained, "train", marks))
    marks = np.where(trained, "test", np.where(marks == "test", "train", marks))
    with pytest.raises(DataError, match="trained on all that is now in the test part"):
        after(train, earlier, write_tables(tmp_path / "bad", node_table().assign(part=marks)))


def held_out(run):
    table = predictions(run).query("label == 1")
    return {(u, v): part for u, v, part in table[["source", "target", "split"]].to_numpy()}


@pytest.mark.parametrize("split", [{}, {"split": [0.5, 0.2, 0.3]}, {"time": "day"}])
def test_links_that_were_trained_on_are_not_held_out(train, tmp_path, split):
    # Users and films share ids. The later table has other days, so that time would mix them too.
    random = np.random.default_rng(0)
    pairs = pd.DataFrame(random.integers(40, size=(700, 2)), columns=["user", "film"])
    pairs, runs = pairs.drop_duplicates(), []
    for name, rows in (("then", pairs[:300].query("user > 5")), ("now", pairs)):
        rows.assign(day=random.permutation(len(rows))).to_csv(tmp_path / f"{name}.csv", index=False)
        runs.append(({"edges": str(tmp_path / f"{name}.csv")}, set(map(tuple, rows.to_numpy()))))
    job = {"model": {"name": "lightgcn", "embedding": 4}, "train": {"epochs": 2, "metric": "auc"}}
    earlier = train(job | {"data": runs[0][0] | split | {"bipartite": True}})
    warm = after(train, earlier, runs[1][0], **STILL)
    cold = train(job | {"data": runs[1][0] | split | {"bipartite": True}}, **STILL)
    before, now = held_out(earlier), held_out(warm)
    assert not (runs[0][1] - before.keys()) & now.keys()
    assert len(now.keys() - runs[0][1]) > 50
    assert "time" in split or before.items() <= now.items()
    vectors = [
        dict(
            zip(
                map(tuple, pd.read_parquet(run.path / "ids.parquet").to_numpy()),
                load_file(run.path / "model.safetensors")["nodes.embedding"].tolist(),
                strict=True,
            )
        )
        for run in (earlier, warm, cold)
    ]
    trained = runs[0][1] - before.keys()
    linked = {(u, "source") for u, _ in trained} | {(v, "target") for _, v in trained}
    assert (0, "source") in vectors[1].keys() - linked
    for node, vector in vectors[1].items():
        assert vector == (vectors[0] if node in linked else vectors[2])[node]


def test_a_collection_keeps_its_graphs_parts(train, tmp_path):
    data = write_collection(tmp_path) | {"label": "role", "split": [0.6, 0.2, 0.2]}
    earlier = train({"data": data, "model": PLAIN, "train": {"epochs": 2, "dtype": "float64"}})
    warm = after(train, earlier, {"split_seed": 3}, **STILL)
    pd.testing.assert_frame_equal(predictions(warm), predictions(earlier))


@pytest.mark.parametrize("task", ["node", "link"])
def test_the_losses_are_the_same_on_more_workers_and_after_a_resume(
    train, job, grown, tmp_path, task
):
    earlier = train(job, model__embedding=3, task=task)
    keys = {"train__epochs": 5, "train__checkpoint_every": 2}
    alone = losses(after(train, earlier, grown, **keys))
    keys["run_dir"] = str(tmp_path / "resumed")
    with pytest.raises(KeyboardInterrupt):
        after(train, earlier, grown, progress=Recorder(stop_at=3), **keys)
    np.testing.assert_allclose(
        losses(after(train, earlier, grown, cluster__workers=2, **keys)), alone, atol=1e-8
    )
    del keys["run_dir"]
    np.testing.assert_allclose(
        losses(after(train, earlier, grown, cluster__workers=3, **keys)), alone, atol=1e-8
    )


def test_it_predicts_without_the_earlier_run_and_the_cache(train, job, grown, tmp_path):
    earlier, cache = train(job, model__label_inputs=True), tmp_path / "cache"
    warm = after(train, earlier, grown, cache_dir=str(cache))
    shutil.rmtree(earlier.path)
    shutil.rmtree(cache)
    for data in ({}, grown):
        pd.testing.assert_frame_equal(warm.predict(data=data), predictions(warm))


def test_other_weights_at_the_same_address_make_another_run(train, job, grown):
    def folder(address):
        return api.prepare({"data": grown}, {"train.init_from": address}, Progress()).job.run_dir

    address = train(job).run_dir
    first = folder(address)
    assert folder(shutil.move(address, address + "-moved")) == first
    assert folder(train(job, run_dir=address, train__seed=1).run_dir) != first


def test_auto_goes_on_with_its_winner(train, job, grown):
    job = job | {"model": {"name": "auto"}, "train": {"epochs": 1}}
    earlier = train(job)
    warm = train(job | {"data": job["data"] | grown}, train__init_from=earlier.run_dir)
    assert "candidates" in earlier.metrics and "candidates" not in warm.metrics
    then, now = (load_file(run.path / "model.safetensors") for run in (earlier, warm))
    assert {name: w.shape for name, w in now.items()} == {name: w.shape for name, w in then.items()}


def test_a_misfit_is_named(train, job, grown, tmp_path, monkeypatch):
    earlier, folder = train(job), str(tmp_path / "warm")
    fox = write_tables(tmp_path / "fox", node_table().replace("eel", "fox"))
    for data, keys, error, message in [
        (grown, {"model__hidden": 9}, JobError, r"do not fit this model: \S+ was \[8"),
        (grown, {"model__name": "gcn"}, JobError, "model.name is gcn, but was sage"),
        (grown, {"data__features": ["a"]}, JobError, "data.features is not as it was"),
        (grown, {"data__folds": 3}, JobError, "data.folds would test on"),
        (grown, {"data__label": "price"}, DataError, "predicts a multiclass label"),
        (fox, {}, DataError, "has the label 'fox', for which the earlier model has no output"),
    ]:
        with pytest.raises(error, match=message):
            after(train, earlier, data, run_dir=folder, **keys)
    after(train, earlier, grown, run_dir=folder)  # none of them has claimed the folder
    with pytest.raises(StorageError, match=r"train\.init_from: .* is not a run folder"):
        train(job, train__init_from=str(tmp_path))
    with pytest.raises(JobError, match="init_from is for train, prepare and plan"):
        keys = {"train.init_from": earlier.run_dir, "run_dir": str(tmp_path / "search")}
        api.tune(job, keys, Progress())
    monkeypatch.chdir(tmp_path)
    (tmp_path / "warm_net.py").write_text(LINEAR_MODEL)
    own = train(job | {"model": {"name": "warm_net:Net"}})
    with pytest.raises(JobError, match=r"a model of your own\. Set model\.name=warm_net:Net"):
        after(train, own, grown)
    after(train, own, grown, model__name="warm_net:Net")
