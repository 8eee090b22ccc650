"""`train.hop_rows` and `train.hop_dtype`, against whole hops in full precision."""

import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import distgnn
from distgnn import api
from distgnn.cache.remote import open_cache
from distgnn.prepare import labelled_hops
from distgnn.progress import Progress
from tests.data.writers import write_ogb_nodes
from tests.graphs import losses, random_edges

NODES, KNOWN = 400, np.arange(3, 400, 5)


@pytest.fixture
def job(tmp_path):
    random, labels = np.random.default_rng(0), np.full(NODES, np.nan)
    labels[KNOWN] = random.integers(3, size=len(KNOWN))
    graph = random_edges(NODES, 1200), random.normal(size=(NODES, 6)), labels
    folder = write_ogb_nodes(tmp_path / "set", *graph, *np.split(KNOWN, [40, 55, 70])[:3])
    return {
        "data": {"path": str(folder)},
        "model": {"name": "sign", "order": 3, "hidden": 8},
        "train": {"epochs": 3, "dtype": "float64", "hop_rows": "labelled"},
        "cache_dir": str(tmp_path / "cache"),
    }


def hops_in(address):
    """The number and the rows of each hop of the features."""
    found = (item.label for item in open_cache(str(address)).list())
    return sorted(f"{x[4]}{x.partition(')')[2]}" for x in found if x.startswith("hop "))


KEPT = [f"{hop}, for 80 nodes" for hop in (1, 2, 3)]


@pytest.mark.parametrize("model", [{}, {"name": "gnamrff", "form": "paper"}])
def test_labelled_rows_train_as_all_do_and_predict_builds_the_rest(job, model, tmp_path):
    job["model"] |= model
    run = distgnn.train(job, run_dir=str(tmp_path / "few"))
    some = run.predict(ids=[0, 3], probabilities=True)
    if model:
        assert "What each feature does" in Path(run.run_dir, "report.html").read_text()
        assert len(run.explain("importance"))
    assert hops_in(job["cache_dir"]) == KEPT
    found = run.predict(probabilities=True)
    whole = distgnn.train(job, train={"hop_rows": "all"}, run_dir=str(tmp_path / "all"))
    assert whole.metrics["cache"]["hops"] == "hit"
    assert losses(run) == pytest.approx(losses(whole), rel=1e-12)
    pd.testing.assert_frame_equal(found, whole.predict(probabilities=True))
    pd.testing.assert_frame_equal(some, found.iloc[[0, 3]].reset_index(drop=True))
    expected = whole.predictions().iloc[KNOWN].reset_index(drop=True)
    pd.testing.assert_frame_equal(run.predictions(), expected, check_dtype=False)  # nulls


def test_a_centred_model_is_the_same_on_two_workers_and_explains_any_node(job, train):
    job["model"]["name"] = "gnamrff"
    one, two = (train(job, cluster__workers=workers) for workers in (1, 2))
    assert losses(one) == pytest.approx(losses(two), rel=1e-8)
    terms = distgnn.load(one.run_dir).explain("contributions", ids=[0])
    assert set(terms.id) == {0}


def test_a_stopped_build_goes_on_and_other_jobs_keep_their_hops(job, monkeypatch):
    api.prepare(job, {"train.hop_rows": "all", "model.order": 1}, Progress())
    build, built = labelled_hops.hop_stage, []

    def stopping(*given, **keys):
        built.append(given[4])
        if len(built) == 6:
            raise KeyboardInterrupt
        return build(*given, **keys)

    monkeypatch.setattr(labelled_hops, "hop_stage", stopping)
    with pytest.raises(KeyboardInterrupt):
        api.prepare(job, {"model.order": 4}, Progress())
    assert hops_in(job["cache_dir"]) == sorted(["1", *KEPT, "3, on the way to the next"])
    api.prepare(job, {"model.order": 4}, Progress())
    assert built == [1, 2, 2, 3, 3, 4, 4]
    assert hops_in(job["cache_dir"]) == ["1", *KEPT, "4, for 80 nodes"]


def test_in_s3_neither_the_bucket_nor_the_host_keeps_a_whole_hop(job, train, disk):
    local, remote = train(job), train(job, cache_dir="s3://bucket/cache")
    assert losses(remote) == losses(local)
    assert hops_in("s3://bucket/cache") == KEPT
    assert [len(np.load(path)) for path in disk.glob("**/hop.npy")] == [len(KNOWN)] * 6


def test_exported_rows_need_no_whole_hop_and_half_precision_only_rounds(job):
    half = distgnn.features(job, rows="labelled", train={"hop_dtype": "float16"}, as_arrays=True)
    assert hops_in(job["cache_dir"]) == KEPT
    shutil.rmtree(job["cache_dir"])
    table = distgnn.features(job, rows=["valid", "test"])
    whole = distgnn.features(job)
    pd.testing.assert_frame_equal(table, whole.iloc[KNOWN[40:70]].reset_index(drop=True))
    assert half.ids.tolist() == KNOWN.tolist() and half.hops[3].dtype == np.float16
    np.testing.assert_allclose(half.hops[3], whole.filter(like="hop3").iloc[KNOWN], atol=1e-3)


def test_half_precision_trains_alike_and_is_another_run(job, train):
    full, half = (train(job, train__hop_dtype=dtype) for dtype in (None, "float16"))
    assert losses(half) != losses(full) and losses(half) == pytest.approx(losses(full), rel=1e-3)


@pytest.mark.parametrize("override", [{"model.name": "gcn"}, {"model.correct_and_smooth": True}])
def test_a_model_that_passes_messages_keeps_every_row(job, override):
    del job["model"]["order"]
    inputs = api.prepare(job, override, Progress())
    assert inputs.job.train.hop_rows == "all" and inputs.prepared.labelled is None
