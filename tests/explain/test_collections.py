import numpy as np
import pandas as pd
import pytest
import torch
from scipy.special import softmax

from distgnn import api
from distgnn.explain import terms
from distgnn.explain.additive import Additive
from distgnn.progress import Progress

SIZES = {f"m{number:02}": 1 + number % 6 for number in range(30)}
ATOMS = pd.DataFrame(
    [(name, place) for name, size in SIZES.items() for place in range(size)],
    columns=["molecule", "id"],
).assign(
    element=lambda atoms: np.random.default_rng(0).choice(["C", "N", "O"], len(atoms)),
    role=lambda atoms: np.where(atoms["id"] % 2, "odd", "even"),
    toxic=lambda atoms: (atoms["element"] == "N").groupby(atoms["molecule"]).transform("any"),
    mass=lambda atoms: 100.5 + 12 * atoms["molecule"].map(SIZES),
)


@pytest.fixture
def chains(tmp_path):
    bonds = ATOMS.loc[ATOMS["id"] > 0, ["molecule", "id"]].rename(columns={"id": "source"})
    bonds.assign(target=bonds["source"] - 1).to_csv(tmp_path / "edges.csv", index=False)
    ATOMS.to_csv(tmp_path / "nodes.csv", index=False)
    data = {key: str(tmp_path / f"{key}.csv") for key in ("nodes", "edges")}
    return {
        "data": data | {"graph_id": "molecule", "features": ["element"], "label": "toxic"},
        "model": {"name": "gnamrff", "order": 2, "frequencies": 20},
        "train": {"epochs": 10, "lr": 0.05, "metric": "accuracy"},
    }


@pytest.mark.parametrize("pool", ["sum", "mean"])
@pytest.mark.parametrize("label", ["toxic", "mass"])
def test_terms_and_shares_both_sum_to_a_graphs_outputs(trained, chains, pool, label):
    metric = "mae" if label == "mass" else "accuracy"
    run = trained(chains, model__pool=pool, data__label=label, train__metric=metric)
    stored, shares = run.predictions().set_index("id"), run.explain("shares", ids=SIZES)
    table = run.explain(ids=SIZES)
    outputs = table.pivot_table("contribution", "id", "class", aggfunc="sum")
    sizes = table[table["feature"] == terms.SIZE].groupby("id")["value"].first()
    assert sizes.to_dict() == (SIZES if pool == "sum" else {})
    np.testing.assert_allclose(shares.pivot_table("share", "id", "class", aggfunc="sum"), outputs)
    if label == "mass":
        np.testing.assert_allclose(outputs["mass"], stored["prediction"], atol=1e-4, rtol=0)
    else:
        assert list(outputs.idxmax(axis=1)) == list(stored["prediction"])
        np.testing.assert_allclose(softmax(outputs, 1)[:, 1], stored["score"], atol=1e-5)
    atoms = shares[["id", "node", "name"]].drop_duplicates()
    assert atoms.to_numpy().tolist() == ATOMS[["molecule", "id", "element"]].to_numpy().tolist()


def test_each_share_is_the_formula_at_its_node(trained, chains):
    run = trained(chains, model__form="paper")
    model = Additive(api.reopen(run.run_dir, {}, False, Progress()))
    weights, size = model.weights, SIZES["m05"]
    x = pd.get_dummies(ATOMS["element"])[ATOMS["molecule"] == "m05"].to_numpy(float)
    looped = sum(np.eye(size, k=k) for k in (-1, 0, 1))
    s = looped / np.sqrt(np.outer(looped.sum(0), looped.sum(0)))
    x = sum(alpha * np.linalg.matrix_power(s, h) @ x for h, alpha in enumerate(model.filter.alpha))
    expected = torch.tensordot(
        (torch.tensor(x)[..., None] * weights.a + weights.b).cos(), weights.w
    )
    found = run.explain("shares", ids="m05").pivot_table("share", "node", "class")
    np.testing.assert_allclose(found, expected.numpy() + weights.shift / size, atol=1e-5)

    stored, examples = run.predictions().set_index("id"), terms.examples(model, count=3)
    assert len(examples) == 3
    for example in examples:
        row = stored.loc[example.id]
        assert (row["split"], row["label"]) == ("test", example.label)
        assert example.towards == example.prediction == row["prediction"]
        assert 1 / (1 + np.exp(-2 * example.shares.sum())) == pytest.approx(row["confidence"], 1e-5)
        assert example.names == list(ATOMS["element"][ATOMS["molecule"] == example.id])
        assert example.edges.tolist() == [[i, i + 1] for i in range(SIZES[example.id] - 1)]


def test_the_nodes_of_a_collection_are_asked_for_by_graph(trained, chains):
    run = trained(chains, data__label="role")
    table = run.explain(ids=["m03", "m05"])
    logits = table.pivot_table("contribution", ["graph", "id"], "class", aggfunc="sum")
    assert len(logits) == SIZES["m03"] + SIZES["m05"]
    stored = run.predictions().set_index(["graph", "id"]).loc[logits.index]
    np.testing.assert_allclose(softmax(logits, 1)[:, 1], stored["score"], atol=1e-5)


def test_attention_stays_within_a_graph(trained, chains):
    model = {"name": "gcn", "layers": 2, "hidden": 8, "lrga_rank": 4}
    table = trained(chains | {"model": model}, train__epochs=1).explain(ids=["m03", "m05"])
    assert list(table) == ["graph", "id", "layer", "node", "weight"]
    assert (table["node"] < table["graph"].map(SIZES)).all()
    # η is the mean of the rows' sums in that graph.
    totals = table.groupby(["graph", "layer"])["weight"].sum()
    np.testing.assert_allclose(totals, [4, 4, 6, 6], rtol=1e-4)
