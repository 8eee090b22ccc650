import numpy as np
import pandas as pd
import pytest
from safetensors.numpy import load_file
from scipy.special import softmax

from distgnn.errors import JobError
from tests.data.writers import write_table
from tests.graphs import predictions


def test_a_collection_gives_probabilities_and_vectors(train, predict):
    data, model = {"name": "cluster", "max_graphs": 3}, {"name": "gcn", "hidden": 8, "layers": 1}
    model["linear_head"] = True
    run = train({"data": data, "model": model, "train": {"epochs": 1, "dtype": "float64"}})
    answer, usual = predict(run, workers=2, probabilities=True, vectors=True), predictions(run)
    pd.testing.assert_frame_equal(answer[usual.columns], usual)
    each = answer[[f"probability_{name}" for name in range(6)]].to_numpy()
    np.testing.assert_allclose(each.sum(1), 1)
    np.testing.assert_allclose(each[np.arange(len(each)), answer.prediction], answer.confidence)
    weights = load_file(run.path / "model.safetensors")
    logits = np.stack(answer.vector) @ weights["readout.layers.0.weight"].T
    np.testing.assert_allclose(softmax(logits + weights["readout.layers.0.bias"], 1), each)
    with pytest.raises(JobError, match="--ids does not apply to a collection"):
        predict(run, ids=("0",))


def write_ogb_graphs(folder, graphs, **tables):
    """Each is a path of three nodes, whose features are its number."""
    tables |= {
        "num-node-list": [[3]] * len(graphs),
        "num-edge-list": [[2]] * len(graphs),
        "edge": [[0, 1], [1, 2]] * len(graphs),
        "node-feat": [[graph + 0.5] for graph in graphs for _ in range(3)],
    }
    for name, rows in tables.items():
        write_table(folder / f"raw/{name}.csv", rows)
    return {"path": str(folder)}


def test_one_new_graph_needs_no_label_and_no_edge_features_that_the_model_ignores(
    train, predict, tmp_path
):
    known = {"graph-label": [[0], [1]] * 10, "edge-feat": [[0.5]] * 40}
    data = write_ogb_graphs(tmp_path / "old", range(20), **known)
    run = train({"data": data, "model": {"name": "gin", "hidden": 8}, "train": {"epochs": 2}})
    answer = predict(run, write_ogb_graphs(tmp_path / "new", [7]))
    assert list(answer.confidence) == pytest.approx([predictions(run).confidence[7]])
