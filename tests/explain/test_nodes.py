import numpy as np
import pandas as pd
import pytest
import torch
from scipy.special import expit, log_softmax, softmax

from distgnn.cache.entry import LocalEntry
from distgnn.explain import neighbours
from tests.users_tables import EDGES, IDS, node_table, write_tables

VALUES = ["hop", "value", "text", "filtered", "filtered_text"]


def sums(table):
    return table.pivot_table("contribution", "id", "class", aggfunc="sum")


@pytest.mark.parametrize(
    "settings",
    [
        {},
        {"model__form": "filtered"},
        {"model__filter": "laplacian"},
        {"model__embedding": 3},
        {"data__directed": True},
    ],
    ids=str,
)
def test_contributions_sum_to_the_logits(trained, job, settings):
    run = trained(job, **settings)
    logits = sums(run.explain(ids=IDS))
    assert_logits_of(run.predict(probabilities=True), logits)
    stored = run.predictions().set_index("id").loc[logits.index]
    assert list(logits.idxmax(axis=1)) == list(stored["prediction"])
    np.testing.assert_allclose(softmax(logits, axis=1).max(1), stored["confidence"], atol=1e-4)

    terms = run.explain(ids=IDS[:3]).dropna(subset="filtered")
    keys = ["id", "feature", "hop"][: 3 if terms["hop"].notna().any() else 2]
    values = terms.groupby(keys)["filtered"].first()
    supplied = run.explain("neighbours", ids=IDS[:3], top=2).groupby(keys)["supplied"].sum()
    assert len(values) >= 6
    np.testing.assert_allclose(supplied.reindex(values.index).fillna(0), values, atol=1e-4)


def test_other_kinds_of_label(trained, job, tmp_path):
    run = trained(job, data__label="price")
    totals, stored = sums(run.explain(ids=IDS)), run.predictions().set_index("id")
    np.testing.assert_allclose(totals["price"], stored["prediction"][totals.index], rtol=1e-5)

    run = trained(job, data__label="tags")
    totals, stored = sums(run.explain(ids=IDS)), run.predictions().set_index("id")
    assert list(totals) == ["cat", "dog", "eel", "pet"]
    for label in totals:
        scores = stored[f"score_{label}"][totals.index]
        np.testing.assert_allclose(expit(totals[label]), scores, atol=1e-5)

    write_tables(tmp_path / "data", node_table().assign(kind=lambda nodes: nodes["b"] > 0))
    run = trained(job)
    totals, stored = sums(run.explain(ids=IDS)).sort_index(), run.predictions().set_index("id")
    np.testing.assert_allclose(softmax(totals, 1)[:, 1], stored["score"][totals.index], atol=1e-5)


def test_values_are_in_the_users_units_and_top_keeps_the_sum(trained, job):
    run = trained(job, model__order=0, model__form="paper")
    table = run.explain(ids=IDS)
    assert list(table) == ["id", "class", "feature", *VALUES, "contribution"]
    a, town = (table.query(f"feature == '{name}' and `class` == 'cat'") for name in ("a", "town"))
    for prefix, number in {"": "value", "filtered_": "filtered"}.items():
        np.testing.assert_allclose(a[number], node_table()["a"], rtol=1e-5)
        assert list(town[f"{prefix}text"]) == list(node_table()["town"])

    short = run.explain(ids=IDS, top=2)
    np.testing.assert_allclose(sums(short), sums(table))
    first = table[1:4].sort_values("contribution", key=abs, ascending=False)["feature"]
    assert list(short["feature"][:4]) == ["(intercept)", *first[:2], "(others)"]


@pytest.mark.parametrize(
    ("form", "directed"), [("paper", False), ("paper", True), ("filtered", True)]
)
def test_suppliers_match_dense_powers(trained, job, saved, operator, form, directed, monkeypatch):
    monkeypatch.setattr(neighbours, "_ROWS_AT_ONCE", 7)
    monkeypatch.setattr(neighbours, "_VALUES_AT_ONCE", 20)
    # Repeats of an edge agree on its weight, and only the first is written.
    weights = np.array([1 + sum(int(end[1:]) for end in edge) % 5 for edge in EDGES], float)
    edges = pd.DataFrame(EDGES, columns=["source", "target"]).assign(strength=weights)
    keys = pd.DataFrame(EDGES if directed else np.sort(EDGES))
    edges[~keys.duplicated()].to_csv(job["data"]["edges"], index=False)
    data = {"directed": directed, "weight": "strength", "version": 1}  # linear units, raw weights
    run = trained(job, data=data, model__form=form, train__lr=0.005)

    table = run.explain("neighbours", ids=IDS[5], features="a", top=3)
    alpha, a = saved(run)["alpha"].double(), node_table()["a"].to_numpy()
    assert alpha.sum() > 0 and (form == "filtered" or (alpha > 0).all())
    assert table["supplied"][0] == pytest.approx(a.mean())
    for hop, share in enumerate(alpha / alpha.abs().sum()):
        reach = torch.linalg.matrix_power(operator(directed, weights), hop)[5].clone()
        if form == "filtered":
            reach[5] *= hop != 1
            reach /= reach.sum()
        amounts = pd.Series((share * reach).numpy() * (a - a.mean()), IDS)
        largest = amounts[amounts != 0].sort_values(key=abs, ascending=False)[:3]
        rows = table[table["hop"] == hop]
        named = rows.dropna()
        assert list(named["node"]) == list(largest.index)
        np.testing.assert_allclose(named["supplied"], largest, rtol=1e-4)
        np.testing.assert_allclose(named["value"], pd.Series(a, IDS)[largest.index], rtol=1e-5)
        expected = pd.Series(share * reach, IDS)[largest.index]
        np.testing.assert_allclose(named["weight"], expected, rtol=1e-4)
        assert rows["supplied"].sum() == pytest.approx(amounts.sum(), abs=1e-5)


def test_one_node_reads_only_its_rows_and_its_ball(trained, job, operator, monkeypatch):
    run, read, whole = trained(job, model__order=1), set(), LocalEntry.__getitem__

    def part(entry, array, rows):
        read.update(rows.tolist())
        return whole(entry, array)

    def spoiled(entry, array):
        rows = whole(entry, array)
        return np.full_like(rows, np.nan) if array in ("hop", "features") else rows

    monkeypatch.setattr(LocalEntry, "part", part)
    monkeypatch.setattr(LocalEntry, "__getitem__", spoiled)
    numbered = np.sort(IDS)
    assert run.explain(ids=IDS[5])["contribution"].notna().all()
    assert set(numbered[list(read)]) == {IDS[5]}
    assert run.explain("neighbours", ids=IDS[5])["supplied"].notna().all()
    assert set(numbered[list(read)]) == set(IDS[operator()[5].numpy() > 0])


def test_a_new_graph(trained, job, tmp_path):
    run = trained(job)
    data = write_tables(tmp_path / "new", node_table().assign(a=lambda n: n["a"] + 1), EDGES[:100])
    logits = sums(run.explain(ids=IDS, data=data))
    assert_logits_of(run.predict(probabilities=True, data=data), logits)


def assert_logits_of(predicted, logits):
    each = predicted.set_index("id").loc[logits.index, "probability_" + logits.columns]
    np.testing.assert_allclose(log_softmax(logits, axis=1), np.log(each), atol=1e-4, rtol=0)
