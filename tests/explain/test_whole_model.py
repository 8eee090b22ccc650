import numpy as np
import pandas as pd
import pytest
import torch
from scipy.interpolate import CubicSpline
from scipy.sparse import coo_array, diags_array, eye_array

from distgnn.explain import curves
from distgnn.explain.spectrum import Filter
from tests.graphs import random_edges
from tests.users_tables import IDS, node_table, write_tables

# In units of 10 about 50, as a user's columns would be.
SHAPES = {
    "wave": lambda z: np.sin(2 * z),
    "bowl": lambda z: z**2 / 2,
    "step": lambda z: -np.tanh(3 * z),
}
NOISE = [f"noise {index}" for index in range(5)]


@pytest.mark.parametrize("kind", ["regression", "binary"])
def test_known_curves_are_recovered_and_noise_ranks_last(trained, tmp_path, kind):
    nodes, random = 10_000, np.random.default_rng(0)
    edges = np.unique(np.sort(random_edges(nodes, 2 * nodes)), axis=0)
    edges = edges[edges[:, 0] != edges[:, 1]]
    half = coo_array((np.ones(len(edges)), edges.T), shape=(nodes, nodes))
    looped = half + half.T + eye_array(nodes)
    scale = diags_array(looped.sum(1) ** -0.5)
    z = random.normal(size=(nodes, len(SHAPES) + len(NOISE)))
    weights = (half + half.T) @ scale
    filtered = 0.6 * z + 0.4 * (weights @ z) / weights.sum(1).clip(1e-9)[:, None]
    y = sum(shape(filtered[:, k]) for k, shape in enumerate(SHAPES.values()))
    y = (
        y + 0.1 * random.normal(size=nodes)
        if kind == "regression"
        else 3 * y > random.logistic(size=nodes)
    )
    table = pd.DataFrame(50 + 10 * z, columns=[*SHAPES, *NOISE]).assign(id=range(nodes), y=y)
    job = {
        "data": write_tables(tmp_path / "data", table, edges) | {"id": "id", "label": "y"},
        "model": {
            "name": "gnamrff",
            "form": "filtered",
            "order": 2,
            "frequencies": 50,
            "bandwidth": 1.0,
        },
        "train": {"epochs": 150, "lr": 0.02, "eval_every": 10},
    }
    run = trained(job)

    assert set(run.explain("importance")["feature"][: len(SHAPES)]) == set(SHAPES)
    shapes = run.explain("shapes", features=list(SHAPES))
    for name, shape in SHAPES.items():
        rows = shapes[shapes["feature"] == name]
        curve = rows.pivot_table("contribution", "value", "class")
        learned = curve.iloc[:, 0] if kind == "regression" else curve.iloc[:, 1] - curve.iloc[:, 0]
        correlation = np.corrcoef(learned, shape((curve.index - 50) / 10))[0, 1]
        assert correlation >= 0.95
        assert np.average(rows["value"], weights=rows["density"]) == pytest.approx(50, abs=0.5)


@pytest.mark.parametrize("form", ["hops", "filtered"])
def test_curves_and_importance_agree_with_the_nodes_terms(trained, job, monkeypatch, form):
    run = trained(job, model__form=form, data__scaling="standard")
    terms, shapes = run.explain(ids=IDS).query("feature != '(intercept)'"), run.explain("shapes")
    chosen = "feature == 'a' and `class` == 'cat'" + " and hop == 2" * (form == "hops")
    curve, points = shapes.query(chosen), terms.query(chosen)
    drawn = CubicSpline(curve["value"], curve["contribution"])(points["filtered"])
    np.testing.assert_allclose(drawn, points["contribution"], atol=1e-3)
    assert curve["density"].sum() == pytest.approx(1)
    if form == "hops":
        towns, points = (t.query("feature == 'town' and hop == 0") for t in (shapes, terms))
        both = points.merge(towns, on=["class", "text"], validate="many_to_one")
        assert len(both) == len(points)
        np.testing.assert_allclose(both["contribution_x"], both["contribution_y"], atol=1e-6)
        np.testing.assert_allclose(towns["density"], 1 / 3)

    terms = terms.groupby(["id", "class", "feature"], as_index=False)["contribution"].sum()
    own = terms["contribution"]
    own = own - own.groupby([terms["id"], terms["feature"]]).transform("mean")
    own = own - own.groupby([terms["class"], terms["feature"]]).transform("mean")
    expected = own.abs().groupby(terms["feature"]).mean().sort_values(ascending=False)
    found = run.explain()
    assert list(found["feature"]) == list(expected.index)
    np.testing.assert_allclose(found["importance"], expected, rtol=1e-3)
    monkeypatch.setattr(curves, "_WAVES", 0)  # as for a wide model
    np.testing.assert_allclose(run.explain()["importance"], expected, rtol=0.02)


def test_features_of_one_name_keep_their_own_curves(trained, job, tmp_path):
    write_tables(tmp_path / "data", node_table().rename(columns={"a": "town=Oslo"}))
    run = trained(job, data__features=["town=Oslo", "town"], train__epochs=1)
    named = run.explain("shapes", features=["town=Oslo"] * 2)
    assert set(named["feature"]) == {"town", "town=Oslo"}
    every = run.explain("shapes").query("feature != 'degree'")
    np.testing.assert_allclose(every["contribution"], named["contribution"])


@pytest.mark.parametrize("basis", ["adjacency", "laplacian"])
def test_the_response_and_the_bound_hold_for_the_dense_filter(trained, job, operator, basis):
    run, s = trained(job, model__form="paper", model__filter=basis), operator()
    alpha, identity = run.explain("filter")["alpha"], torch.eye(len(s))

    def dense(s):
        base = s if basis == "adjacency" else identity - s
        return sum(value * torch.linalg.matrix_power(base, h) for h, value in enumerate(alpha))

    frequencies, modes = torch.linalg.eigh(identity - s)
    response = run.explain("response")
    gains = np.interp(frequencies, response["frequency"], response["gain"])
    np.testing.assert_allclose(gains, (modes.T @ dense(s) @ modes).diag(), atol=1e-3)

    (bound,) = run.explain("robustness")["bound"]
    reach = 1 if basis == "adjacency" else 2
    assert bound == pytest.approx(sum(h * reach ** (h - 1) * abs(a) for h, a in enumerate(alpha)))
    for seed in range(3):
        other = operator(weights=(np.random.default_rng(seed).random(400) > 0.1).astype(float))
        moved, epsilon = (torch.linalg.norm(d, 2) for d in (dense(s) - dense(other), s - other))
        assert 0 < moved <= bound * epsilon


def test_a_directed_graph_has_no_bound(trained, job):
    run = trained(job, model__form="paper", data__directed=True)
    assert run.explain("robustness")["bound"].isna().all()


@pytest.mark.parametrize(("hops", "gain"), [([2, 1], 3), ([-2, -1], -3), ([1, -1], 1), ([0, 0], 1)])
def test_the_gain_keeps_its_sign_and_never_vanishes(hops, gain):
    assert Filter(np.array(hops), np.array(hops), False, False).gain == gain
