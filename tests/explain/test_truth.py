"""A column that holds nothing gets no credit, and values are those of the user's table."""

import numpy as np
import pandas as pd
import pytest

from tests.shared_data import shared
from tests.users_tables import IDS, node_table, write_tables

NOISE = ["number", "flag", "category"]


def with_noise(table):
    random, rows = np.random.default_rng(0), len(table)
    columns = (
        5 + random.normal(size=rows),
        random.random(rows) < 0.5,
        random.choice([*"abcde"], rows),
    )
    return table.assign(**dict(zip(NOISE, columns, strict=True)))


@pytest.mark.parametrize("form", ["hops", "filtered"])
def test_a_label_that_follows_the_degree_is_credited_to_the_degree(trained, job, tmp_path, form):
    random, nodes = np.random.default_rng(1), 1500
    pull = random.lognormal(size=nodes)
    edges = np.unique(np.sort(random.choice(nodes, (5 * nodes, 2), p=pull / pull.sum())), axis=0)
    degrees = np.bincount(edges.ravel(), minlength=nodes)
    hub = 3 * np.log((1 + degrees) / 8) > random.logistic(size=nodes)
    table = with_noise(pd.DataFrame({"id": range(nodes), "hub": hub}))
    job["data"] = write_tables(tmp_path / "data", table, edges) | {"label": "hub"}
    run = trained(job, model__form=form, model__order=2, train__epochs=60, train__eval_every=60)
    found = run.explain().set_index("feature")["importance"]
    assert sorted(found.index) == sorted([*NOISE, "degree"])
    assert found[NOISE].max() < found["degree"] / 10


@pytest.mark.parametrize("directed", [False, True])
def test_each_hop_shows_the_own_value_beside_an_average(trained, job, operator, tmp_path, directed):
    nodes = node_table().assign(a=lambda n: np.exp(n["a"] / 2), old=lambda n: n["b"] > 0.5)
    nodes.loc[3, ["b", "town"]] = None
    nodes["born"] = (np.datetime64("1990-01-01") + 83 * np.arange(len(nodes))).astype(str)
    write_tables(tmp_path / "data", nodes)
    features = ["a", "b", "town", "old", "born"]
    run = trained(job, data__features=features, data__directed=directed, train__epochs=1)
    table = run.explain(ids=IDS).query("`class` == 'cat'").set_index(["feature", "hop", "id"])
    table, s = table.sort_index(), operator(directed).numpy()

    def column(feature, hop, name):
        return table.loc[feature, hop][name][IDS].to_numpy()

    others, degrees = s - np.diag(s.diagonal()), (s > 0).sum(1) - 1
    for hop, weights in enumerate([np.eye(len(s)), others, s @ s, s @ s @ s]):
        for name in ("a", "b"):
            np.testing.assert_allclose(column(name, hop, "value"), nodes[name], 1e-4, 1e-5)
        np.testing.assert_allclose(column("degree", hop, "value"), degrees)
        assert list(column("town", hop, "text")) == list(nodes["town"].fillna("(missing)"))
        assert list(column("old", hop, "text")) == [str(old).lower() for old in nodes["old"]]
        assert list(column("born", hop, "text")) == list(nodes["born"])
        some = weights.any(1) & (hop > 0)
        assert list(pd.notna(column("a", hop, "filtered"))) == list(some)
        shares = weights[some] / weights[some].sum(1, keepdims=True)
        expected = np.expm1(shares @ np.log1p(degrees))
        np.testing.assert_allclose(column("degree", hop, "filtered")[some], expected, atol=1e-6)
        for found, row in zip(column("a", hop, "filtered")[some], shares, strict=True):
            assert nodes["a"][row > 0].min() * 0.999 < found < nodes["a"][row > 0].max() * 1.001
        towns = shares @ pd.get_dummies(nodes["town"].fillna("(missing)")).to_numpy()
        for text, most in zip(
            column("town", hop, "filtered_text")[some], towns.max(1), strict=True
        ):
            shown = int(text.partition("%")[0]) if "%" in text else 100
            assert shown == pytest.approx(100 * most, abs=0.51)


@pytest.mark.slow
@pytest.mark.parametrize("form", [None, "filtered"])
def test_random_columns_on_twitch_get_under_a_tenth(trained, tmp_path, form):
    folder = shared("tables/twitch")
    channels = with_noise(pd.read_csv(folder / "ENGB_target.csv"))
    channels.to_csv(tmp_path / "nodes.csv", index=False)
    files = {"edges": str(folder / "ENGB_edges.csv"), "nodes": str(tmp_path / "nodes.csv")}
    data = files | {"id": "new_id", "label": "partner"}
    run = trained({"data": data, "model": {"name": "gnamrff", "form": form}}, train__eval_every=5)
    found = run.explain().set_index("feature")["importance"]
    assert found.index[0] == "views" and found[NOISE].max() < found["views"] / 10
    largest = channels.loc[channels["views"].idxmax()]
    views = run.explain(ids=[largest["new_id"]]).query("feature == 'views'")
    np.testing.assert_allclose(views["value"], largest["views"], rtol=1e-4)
    assert views["filtered"].dropna().between(0, largest["views"] * 1.0001).all()
