import numpy as np
import pandas as pd
import pytest
from safetensors.numpy import load_file

import distgnn
from distgnn.errors import DistgnnError
from distgnn.models.links import additive
from tests.graphs import random_edges
from tests.releases.interface import command

NODES = 90
EDGES = np.unique(np.sort(random_edges(NODES, 190), axis=1), axis=0)
EDGES = EDGES[EDGES[:, 0] != EDGES[:, 1]]
WEIGHTS = np.arange(len(EDGES)) % 3 + 1.0
X = np.random.default_rng(0).normal(size=(NODES, 3)).astype(np.float32)


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    folder = tmp_path_factory.mktemp("links")
    pd.DataFrame(EDGES, columns=["u", "v"]).assign(w=WEIGHTS).to_csv(folder / "e.csv", index=False)
    pd.DataFrame({"id": range(NODES)}).to_csv(folder / "n.csv", index=False)
    np.save(folder / "x.npy", X)
    files = {"edges": "e.csv", "nodes": "n.csv", "feature_file": "x.npy"}
    data = {key: str(folder / name) for key, name in files.items()}
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(additive, "_VALUES_AT_ONCE", 50)
        return distgnn.train(
            data=data | {"weight": "w", "valid_edges_at_test": True},
            model={"name": "gnamrff", "frequencies": 6},
            train={"epochs": 3, "batch_size": 40, "lr": 0.1, "metric": "auc", "dtype": "float64"},
            run_dir=str(folder / "run"),
        )


def formula(run, matrix, u, v):
    """The terms of one pair, from dense products on the graph without its edge."""
    saved, matrix = load_file(run.path / "model.safetensors"), matrix.copy()
    matrix[u, v] = matrix[v, u] = 0

    def curves(name, x):
        a, b, w, gain = (saved[f"{name}.{part}"] for part in ("a", "b", "w", "gain"))
        return ((np.cos(a * x[:, None] + b) - np.cos(b)) * w).sum(1) * gain

    mean = matrix / matrix.sum(1, keepdims=True).clip(1e-9) + np.diag(~matrix.any(1))
    alpha = np.exp(saved["free_alpha"]) / np.exp(saved["free_alpha"]).sum()
    x = alpha[0] * X + alpha[1] * mean @ X + alpha[2] * mean @ mean @ X
    degrees = (matrix > 0).sum(1)
    common = degrees[matrix[u] * matrix[v] > 0]
    pair = [len(common), (1 / np.log(common)).sum(), (1 / common).sum(), *sorted(degrees[[u, v]])]
    of_pair = curves("of_pair", np.log1p(np.array(pair) * [1, 4, 64, 1, 1]))
    ends = curves("of_end", x[u]) + curves("of_end", x[v]) + curves("of_gap", abs(x[u] - x[v]))
    return [saved["intercept"], *of_pair, *ends], pair, x[[u, v]]


def test_scores_and_terms_follow_the_formula_without_the_pairs_own_edge(run):
    held_out = run.predictions().query("label == 1")
    test = held_out.query("split == 'test'")[["source", "target"]].to_numpy()
    valid = held_out.query("split == 'valid'")
    matrix = np.zeros((NODES, NODES))
    matrix[*EDGES.T], matrix[*test.T], matrix[valid.source, valid.target] = WEIGHTS, 0, 0
    matrix += matrix.T
    for u, v, score in valid[["source", "target", "score"]].itertuples(index=False):
        assert score == pytest.approx(sum(formula(run, matrix, u, v)[0]), abs=1e-5)

    # At test time, a validation edge joins with the unit of the weights.
    matrix[valid.source, valid.target] = matrix[valid.target, valid.source] = np.median(WEIGHTS)
    assert 1 in (matrix > 0).sum(1)
    pairs = np.vstack([[[NODES - 1, 0]], EDGES, EDGES[:5, ::-1]])
    expected = [formula(run, matrix, u, v) for u, v in pairs]
    scores = run.predict(pairs=pairs).score
    np.testing.assert_allclose(scores, [sum(terms) for terms, *_ in expected], atol=1e-5)
    table = run.explain(ids=pairs[:12].ravel().tolist())
    for (_, rows), (terms, pair, ends) in zip(
        table.groupby(table.index // 9), expected[:12], strict=True
    ):
        np.testing.assert_allclose(rows.contribution, terms, atol=1e-7)
        np.testing.assert_allclose(rows.value[1:6], pair)
        np.testing.assert_allclose(
            rows[["source_filtered", "target_filtered"]][6:].T, ends, atol=1e-6
        )
    assert run.explain(ids=[*pairs[1]], top=2).contribution.sum() == pytest.approx(
        scores[1], abs=1e-5
    )


def test_the_command_and_the_report_show_the_terms(run):
    code, text = command("explain", str(run.path), "--ids", "3,5")
    assert code == 0 and "3 and 5" in text and "larger degree" in text
    assert len(run.explain("importance")) == 8
    assert set(run.explain("shapes", features="Adamic-Adar").feature) == {"Adamic-Adar"}
    assert "What makes a link" in (run.path / "report.html").read_text()
    with pytest.raises(DistgnnError, match="explains pairs"):
        run.explain(ids="3")
    with pytest.raises(DistgnnError, match="no curve for 'age'"):
        run.explain("shapes", features="age")
