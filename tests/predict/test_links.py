from itertools import permutations

import numpy as np
import pandas as pd
import pytest
from pandas.testing import assert_frame_equal

from distgnn.errors import DataError, JobError
from distgnn.tasks.suggestions import search as top
from tests.graphs import predictions
from tests.users_tables import EDGES, IDS, write_tables

NEIGHBOURS = {u: {v for edge in EDGES.tolist() if u in edge for v in edge} - {u} for u in IDS}


@pytest.fixture
def job(job):
    return job | {"task": "link", "train": job["train"] | {"metric": "auc"}}


@pytest.fixture
def new_pairs(tmp_path):
    pairs = [(u, v) for u, v in permutations(IDS, 2) if v not in NEIGHBOURS[u]]
    pd.DataFrame(pairs, columns=["source", "target"]).to_csv(tmp_path / "all.csv", index=False)
    return str(tmp_path / "all.csv")


def best_of(scored, k):
    ranked = scored.sort_values(["source", "score", "target"], ascending=[True, False, True])
    ranked.insert(2, "rank", ranked.groupby("source").cumcount() + 1)
    return ranked[ranked["rank"] <= k].reset_index(drop=True)


def test_the_runs_own_pairs_get_the_runs_own_scores(job, train, predict, tmp_path):
    job["model"] |= {"pair_features": True, "three_step_paths": True}  # cached, and then not
    run = train(job, model__decoder="ncn", model__embedding=2, data__valid_edges_at_test=True)
    own = predictions(run)
    assert_frame_equal(predict(run), own)
    test = own[own.split == "test"].reset_index(drop=True)
    test[["label", "target", "source"]].to_csv(tmp_path / "pairs.csv", index=False, sep=";")
    answer = predict(run, pairs=str(tmp_path / "pairs.csv"))
    assert_frame_equal(answer, test[["source", "target", "score"]], rtol=1e-9)


@pytest.mark.parametrize("decoder", ["dot", "ncn"])
def test_top_is_the_best_of_all_new_pairs(job, train, predict, new_pairs, decoder, monkeypatch):
    monkeypatch.setattr(top, "MOST_SOURCES", 50)
    monkeypatch.setattr(top, "PAIRS_AT_ONCE", 1000)
    run = train(job, model__decoder=decoder)
    scored = predict(run, pairs=new_pairs)
    for workers in (1, 3):
        assert_frame_equal(predict(run, workers=workers, top=4), best_of(scored, 4), rtol=1e-9)
    if decoder == "dot":
        z = predict(run, vectors=True).set_index("id").vector
        products = np.stack(z[scored.source].values) * np.stack(z[scored.target].values)
        np.testing.assert_allclose(scored.score, products.sum(1), atol=1e-12)
        assert len(predict(run, top=1000)) == len(scored)


def test_common_neighbours_over_all_edges_with_ties_to_the_lower_id(job, train, predict, new_pairs):
    run, pairs = train(job | {"model": {"name": "cn"}}), pd.read_csv(new_pairs)
    pairs["score"] = [float(len(NEIGHBOURS[u] & NEIGHBOURS[v])) for u, v in pairs.values]
    for workers in (1, 3):
        answer = predict(run, workers=workers, top=3, all_edges=True)
        assert_frame_equal(answer, best_of(pairs[pairs.score > 0], 3))


def test_a_new_graph_uses_all_of_its_edges(job, train, predict, new_pairs, tmp_path):
    run, new = train(job), write_tables(tmp_path / "new", edges=EDGES[::-1])
    scored = predict(run, new, pairs=new_pairs)
    assert_frame_equal(scored, predict(run, pairs=new_pairs, all_edges=True), rtol=1e-9)
    near = [bool(NEIGHBOURS[u] & NEIGHBOURS[v]) for u, v, _ in scored.values]
    assert_frame_equal(predict(run, new, top=2, near=True), best_of(scored[near], 2), rtol=1e-9)
    with pytest.raises(JobError, match="give one of --pairs"):
        predict(run, new)
    (tmp_path / "bad.csv").write_text("n1,n2\nn3,nobody\n")
    with pytest.raises(DataError, match=r"bad\.csv, line 2.*'nobody' is not an id.*--pairs takes"):
        predict(run, pairs=str(tmp_path / "bad.csv"))
