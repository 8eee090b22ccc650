from contextlib import nullcontext
from itertools import product

import numpy as np
import pandas as pd
import pytest
import torch
from pandas.testing import assert_frame_equal
from safetensors.torch import load_file

import distgnn
from distgnn.config.search import read_search
from distgnn.errors import DataError, JobError
from distgnn.kernels.backend import reference_kernels
from distgnn.models.links import ease
from distgnn.progress import Progress
from distgnn.tasks.suggestions import search, shortlist
from distgnn.tasks.suggestions.lists import best_in_grid
from tests.graphs import Recorder, losses, predictions
from tests.predict.conftest import predict  # noqa: F401
from tests.shared_data import shared

USERS, ITEMS, K = 40, 30, 5
MODELS = {
    "lightgcn": {"name": "lightgcn", "embedding": 6, "layers": 2},
    "filter": {"name": "filter", "rank": 4, "low_pass": 0.5},
    "ease": {"name": "ease", "l2": 2, "degree_l2": 0.5},
    "popularity": {"name": "popularity"},
    "sage": {"name": "sage", "layers": 2, "hidden": 6, "embedding": 4},
}


def visits(users, items, count, tastes=3):
    """Distinct pairs in a random order. Most join a user and an item of the same taste."""
    random = np.random.default_rng(0)
    u, i = np.divmod(np.arange(users * items), items)
    chance = np.where(u % tastes == i % tastes, 8.0, 1.0)
    drawn = random.choice(len(u), count, replace=False, p=chance / chance.sum())
    return pd.DataFrame({"user": u[drawn], "item": i[drawn], "time": np.arange(count)})


VISITS = visits(USERS, ITEMS, 400)
VISITS["part"] = np.repeat(["train", "valid", "test"], [280, 50, 70])
ALL_PAIRS = list(product(range(USERS), range(ITEMS)))


def matrix(*parts):
    dense, rows = np.zeros((USERS, ITEMS)), VISITS[VISITS.part.isin(parts)]
    dense[rows.user, rows.item] = 1
    return dense


def all_scores(run):
    return run.predict(pairs=ALL_PAIRS).score.to_numpy().reshape(USERS, ITEMS)


def recall_and_ndcg(scores, known, wanted):
    each = []
    for own, seen, held in zip(scores, known, wanted, strict=True):
        ranked = sorted(np.flatnonzero(seen == 0), key=lambda item: -own[item])[:K]
        if count := int(held.sum()):
            gain = sum(held[item] / np.log2(rank + 2) for rank, item in enumerate(ranked))
            ideal = sum(1 / np.log2(rank + 2) for rank in range(min(K, count)))
            each.append([held[ranked].sum() / count, gain / ideal])
    return np.mean(each, axis=0)


@pytest.fixture
def job(tmp_path, monkeypatch):
    monkeypatch.setattr(search, "MOST_SOURCES", 16)
    VISITS.to_csv(tmp_path / "visits.csv", index=False)
    data = {"edges": str(tmp_path / "visits.csv"), "bipartite": True}
    train = {"epochs": 3, "batch_size": 93, "dtype": "float64", "eval_every": 1}
    return {"data": data, "train": train | {"metric": f"recall@{K}", "negatives": 2}}


@pytest.mark.parametrize("name", MODELS)
def test_metrics_and_suggestions_equal_a_plain_ranking_of_all_scores(job, train, name):
    run = train(job, model=MODELS[name])
    scores = all_scores(run)
    for part, known in (("valid", matrix("train")), ("test", matrix("train", "valid"))):
        ours = run.metrics[part], run.metrics["runs"][0][f"{part}_ndcg@{K}"]
        np.testing.assert_allclose(ours, recall_and_ndcg(scores, known, matrix(part)), atol=1e-12)
    new = np.where(matrix("train", "valid", "test"), -np.inf, scores)
    top = run.predict(top=3)
    assert top.source.tolist() == np.repeat(range(USERS), 3).tolist()
    assert top.target.tolist() == (-new).argsort(kind="stable")[:, :3].ravel().tolist()
    named = top[top.source.isin([2, 35])].reset_index(drop=True)
    assert_frame_equal(run.predict(top=3, sources=[35, 2]), named)
    negatives = predictions(run).query("label == 0")
    assert not matrix("train", "valid", "test")[negatives.source, negatives.target].any()


def test_the_filter_and_lightgcn_are_their_formulas(job, train):
    r = matrix("train")
    n = r / np.sqrt(r.sum(1, keepdims=True) * r.sum(0))
    v, roots = np.linalg.svd(n)[2][:4].T, np.sqrt(r.sum(0))
    expected = r @ (n.T @ n + 0.5 * (v / roots[:, None]) @ (v.T * roots))
    expected += 1e-6 * r.sum(0) / r.sum(0).max()
    np.testing.assert_allclose(all_scores(train(job, model=MODELS["filter"])), expected, atol=1e-9)
    run = train(job, model=MODELS["lightgcn"])
    e = load_file(run.path / "model.safetensors")["nodes.embedding"].numpy()
    s = np.block([[np.zeros((USERS, USERS)), n], [n.T, np.zeros((ITEMS, ITEMS))]])
    z = (e + s @ e + s @ s @ e) / 3
    np.testing.assert_allclose(all_scores(run), z[:USERS] @ z[USERS:].T, atol=1e-12)
    assert run.predict(vectors=True).side.tolist() == ["source"] * USERS + ["target"] * ITEMS


def regressions(r):
    """Predict each column from the others, by a ridge regression of its own."""
    columns = []
    for target in range(r.shape[1]):
        others = np.delete(r, target, 1)
        gram = others.T @ others + np.diag(2 + 0.5 * others.sum(0))
        columns.append(others @ np.linalg.solve(gram, others.T @ r[:, target]))
    return np.column_stack(columns)


def test_ease_is_a_ridge_regression_for_each_target(job, train, monkeypatch):
    r = matrix("train")
    monkeypatch.setattr(ease, "_SOURCES_AT_ONCE", 16)
    run = train(job, model=MODELS["ease"])
    np.testing.assert_allclose(all_scores(run), regressions(r), atol=1e-12)
    VISITS.assign(item=VISITS.item + USERS).to_csv(job["data"]["edges"], index=False)
    run = train(job, model=MODELS["ease"], data__bipartite=False)
    each = regressions(np.block([[np.zeros((USERS, USERS)), r], [r.T, np.zeros((ITEMS, ITEMS))]]))
    u, v = np.triu_indices(USERS + ITEMS, 1)
    scores = run.predict(pairs=list(zip(u.tolist(), v.tolist(), strict=True))).score
    np.testing.assert_allclose(scores, (each + each.T)[u, v], atol=1e-12)
    monkeypatch.setattr(ease, "MOST_TARGETS", ITEMS - 1)
    with pytest.raises(JobError, match="at most 29 targets, but the graph has 30"):
        train(job, model=MODELS["ease"])


def test_ease_serves_a_source_without_links_by_popularity(job, train):
    VISITS.assign(part=VISITS.part.mask(VISITS.user == 0, "test")).to_csv(
        job["data"]["edges"], index=False
    )
    scores, counts = all_scores(train(job, model=MODELS["ease"]))[0], matrix("train")[1:].sum(0)
    np.testing.assert_allclose(scores * 1e6, counts / counts.max(), rtol=1e-6)


def test_a_race_goes_on_if_ease_cannot_be_solved(job, train):
    VISITS.assign(w=1e20).to_csv(job["data"]["edges"], index=False)
    job["data"] |= {"weight": "w", "scaling": "none"}
    run = train(job, train__dtype="float32", train__epochs=1)
    (entry,) = (row for row in run.metrics["candidates"] if row["model"] == "ease")
    assert "weights are too large for EASE" in str(entry)


@pytest.mark.parametrize(
    ("name", "keys"), [("ease", ["l2", "degree_l2"]), ("filter", ["rank", "low_pass"])]
)
def test_a_solved_model_has_keys_to_tune(job, name, keys):
    space = read_search(job | {"model": {"name": name}}, Progress()).space
    assert list(space) == [f"model.{key}" for key in keys]


@pytest.mark.parametrize(
    ("name", "keys"),
    [
        ("lightgcn", {}),
        ("filter", {}),
        ("ease", {"data__bipartite": False}),
        ("sage", {"data__time": "time", "train__link_loss": "logistic"}),
        ("lightgcn", {"data__bipartite": False, "data__valid_edges_at_test": True}),
    ],
)
def test_one_two_and_three_workers_agree(job, train, name, keys):
    alone, *others = (train(job, model=MODELS[name], cluster__workers=n, **keys) for n in (1, 2, 3))
    for run in others:
        if name not in ("filter", "ease"):
            np.testing.assert_allclose(losses(run), losses(alone), rtol=0, atol=1e-8)
        assert run.metrics["runs"] == alone.metrics["runs"]
        assert_frame_equal(predictions(run), predictions(alone), rtol=1e-7)


def test_a_shortlist_is_scored_exactly_and_reports_its_recall(job, train, predict, monkeypatch):  # noqa: F811
    run, notes = train(job, model=MODELS["sage"]), Recorder()
    monkeypatch.setattr(shortlist, "EXACT_PAIRS", 1)
    monkeypatch.setattr(shortlist.ShortlistSearch._candidates, "__defaults__", (-3,))
    exact, short = predict(run, top=3, exact=True), predict(run, top=3, progress=notes)
    share = len(exact.merge(short, on=["source", "target"])) / len(exact)
    assert 0.5 < share < 1
    assert any(f"holds {share:.1%} of the exact top 3" in note for note in notes.notes)
    np.testing.assert_allclose(short.score, all_scores(run)[short.source, short.target], atol=1e-12)


def test_a_new_graph_keeps_each_sides_vectors_and_ids(job, train, tmp_path):
    named = VISITS.assign(item=[f"{item}" if item else "film" for item in VISITS.item])
    named.to_csv(job["data"]["edges"], index=False)
    named[::-1][["user", "item"]].to_csv(tmp_path / "new.csv", index=False)
    run = train(job, model=MODELS["lightgcn"])
    top = run.predict(top=2, data={"edges": str(tmp_path / "new.csv")})
    assert_frame_equal(top, run.predict(top=2, all_edges=True), rtol=1e-9)
    assert top.source.dtype == np.int64
    assert set(top.target) <= set(named.item)
    with pytest.raises(DataError, match="No source has the id 'film'"):
        run.predict(top=2, sources="film")
    with pytest.raises(JobError, match="only 30 targets"):
        train(job, model=MODELS["filter"], train__metric="ndcg@30")


def test_importance_is_over_pairs_of_a_source_and_a_target(job, train):
    run = train(job, model={"name": "gnamrff", "frequencies": 8, "three_step_paths": True})
    sizes = run.explain(table="importance").set_index("feature").importance
    assert sizes["common neighbours"] == 0 < sizes["paths of three steps"]


def test_the_default_job_races_the_baselines(job, train):
    run = train({"data": job["data"]}, train__epochs=20)
    valid = {candidate["model"]: candidate["valid"] for candidate in run.metrics["candidates"]}
    assert run.metrics["metric"] == "recall@6"
    assert min(valid["filter-0"], valid["lightgcn"]) > valid["popularity"]


@pytest.mark.parametrize("kernels", [nullcontext, reference_kernels])
def test_the_best_of_a_grid_with_ties_to_the_lower_row(kernels):
    grid = torch.randint(6, (50, 7)).double().log()  # with many ties, and −∞
    lengths = np.array([1, 2, 3, 7, 20, 50, 99])
    with kernels():
        columns, rows, scores = best_in_grid(grid, lengths)
    np.testing.assert_array_equal(scores, grid[rows, columns])
    for column, (values, length) in enumerate(zip(grid.T.tolist(), lengths, strict=True)):
        best = sorted(range(50), key=lambda row: -values[row])[:length]
        assert sorted(rows[columns == column]) == sorted(r for r in best if values[r] > -np.inf)


@pytest.mark.slow
def test_gowalla(tmp_path):
    data = {"edges": str(shared("tables/gowalla/visits.parquet")), "bipartite": True}
    run = distgnn.train(data=data, model={"name": "filter"}, run_dir=str(tmp_path / "run"))
    assert run.metrics["test"] > 0.17
