"""No model can predict random edges, so a score above chance is a leak."""

import numpy as np
import pandas as pd
import pytest

from tests.graphs import Recorder, losses
from tests.grids import thinned

NODES, USERS, PAIRS = 600, 350, 8000
PATHS = {"hidden": 16, "pair_features": True, "three_step_paths": True}
MODELS = {
    "ra": {"name": "ra"},
    "popularity": {"name": "popularity"},
    "filter": {"name": "filter", "rank": 64},
    "lightgcn": {"name": "lightgcn"},
    "gnamrff": {"name": "gnamrff", "frequencies": 8, "three_step_paths": True},
    "sign": {"name": "sign", "order": 2} | PATHS,
    "ncn": {"name": "gcn", "layers": 1, "decoder": "ncn"} | PATHS,
    "lrga": {"name": "gcn", "layers": 2, "lrga_rank": 3} | PATHS,
    "sage": {"name": "sage", "layers": 2, "hidden": 16, "embedding": 16, "decoder": "dot"},
    "gae": {"name": "gae", "embedding": 16} | PATHS,
    "ease": {"name": "ease"},
}
GRAPHS = ("one-sided", "one-sided-by-time", "two-sided", "two-sided-by-time")


def random_links(folder, graph, pairs=PAIRS):
    """Every pair is listed twice, the second time at any later time and, on one side, reversed."""
    random, two_sided = np.random.default_rng(0), "two" in graph
    u, v = np.triu_indices(NODES, 1)
    allowed = np.flatnonzero((u < USERS) & (v >= USERS)) if two_sided else len(u)
    drawn = random.choice(allowed, pairs, replace=False)
    first = pd.DataFrame({"source": u[drawn], "target": v[drawn], "time": random.random(pairs)})
    again = first.assign(time=random.uniform(first.time, 1))
    if not two_sided:
        again = again.assign(source=first.target, target=first.source)
    pd.concat([again, first]).to_csv(folder / "edges.csv", index=False)
    features = pd.DataFrame(random.normal(size=(NODES, 6))).add_prefix("x")
    features.to_csv(folder / "nodes.csv", index_label="id")
    files = {name: str(folder / f"{name}.csv") for name in ("edges", "nodes")}
    return files | {"time": "time" if "time" in graph else None}


@pytest.mark.parametrize(("name", "graph"), list(thinned(MODELS, GRAPHS, every=4)))
def test_random_edges_teach_nothing(tmp_path, train, name, graph):
    schedule = {"epochs": 6, "batch_size": 1024, "metric": "auc", "eval_every": 1}
    run = train({"data": random_links(tmp_path, graph), "model": MODELS[name], "train": schedule})
    assert run.metrics["test"] == pytest.approx(0.5, abs=0.05)


@pytest.mark.parametrize(
    ("name", "graph"), list(thinned(("gnamrff", "sign", "gae", "lightgcn"), GRAPHS, every=5))
)
def test_losses_are_the_same_on_one_two_and_three_workers(tmp_path, train, name, graph):
    schedule = {"epochs": 2, "batch_size": 333, "metric": "auc", "dtype": "float64"}
    job = {"data": random_links(tmp_path, graph, 1500), "model": MODELS[name], "train": schedule}
    alone, *others = (losses(train(job, cluster__workers=count)) for count in (1, 2, 3))
    np.testing.assert_allclose(others, [alone, alone], rtol=0, atol=1e-8)


@pytest.mark.parametrize(("pairs", "metric"), [(60, "auc"), (1200, "auc"), (4000, "hits@100")])
def test_the_default_metric_is_one_that_chance_does_not_win(tmp_path, train, pairs, metric):
    data, notes = random_links(tmp_path, "one-sided", pairs), Recorder()
    run = train({"data": data, "model": {"name": "popularity"}}, notes)
    assert run.metrics["metric"] == metric
    assert any("The metric is auc" in note for note in notes.notes) == (metric == "auc")
