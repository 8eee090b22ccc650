"""OGB's binary layout and its multi-label sets, against OGB's own writer, reader and metric."""

import tracemalloc

import numpy as np
import pandas as pd
import pytest
from ogb.io import DatasetSaver
from ogb.io.read_graph_raw import read_binary_graph_raw, read_csv_graph_raw
from ogb.nodeproppred import Evaluator

import distgnn
from distgnn import pieces
from distgnn.errors import DataError
from tests.data.samples import CODES, EDGES, FEATURES, read, small_binary, small_ogb
from tests.data.writers import write_ogb_nodes, write_table, write_torch_file
from tests.graphs import random_edges


@pytest.fixture(autouse=True)
def small_blocks(monkeypatch):
    monkeypatch.setattr(pieces, "BLOCK_BYTES", 1 << 12)
    monkeypatch.setattr(pieces, "MOST_HELD_BYTES", 1 << 12)


@pytest.mark.parametrize("order", ["C", "F"])
def test_it_reads_what_ogb_writes_as_ogb_does_without_holding_it(tmp_path, order):
    random, nodes = np.random.default_rng(0), 3000
    graph = {
        "num_nodes": nodes,
        "edge_index": np.asarray(random.integers(nodes, size=(2, 150_000)), order=order),
        "node_feat": np.asarray(random.normal(size=(nodes, 100)), order=order),
        "node_year": random.integers(1990, 2020, (nodes, 1)),
    }
    labels, known = np.full((nodes, 1), np.nan, np.float32), random.permutation(nodes)[:90]
    labels[known, 0] = random.choice([0, 4, 171], 90)
    saver = DatasetSaver("ogbn-mine", False, 1, str(tmp_path / "submission"))
    saver.save_graph_list([graph])
    saver.save_target_labels(labels)
    saver.save_split(dict(zip(("train", "valid", "test"), np.split(known, 3), strict=True)), "time")
    (folder,) = tmp_path.glob("submission*/mine")
    (theirs,), scratch = read_binary_graph_raw(folder / "raw"), pieces.Workspace()
    scratch.disk = tmp_path
    tracemalloc.start()
    with scratch.active():
        data = read(folder)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < min(data.edges.nbytes, data.features.nbytes) / 2
    np.testing.assert_array_equal(data.edges.T, theirs["edge_index"])
    np.testing.assert_array_equal(data.features, theirs["node_feat"])
    np.testing.assert_array_equal(np.append(data.classes, np.nan)[data.labels], labels[:, 0])
    assert data.splits[0, known].tolist() == [1] * 30 + [2] * 30 + [3] * 30
    assert np.count_nonzero(data.splits) == 90


def test_both_layouts_train_and_predict_alike(tmp_path):
    text = small_ogb(tmp_path / "text", labels=[7, 3, 7, 10, 3, None])
    binary = small_binary(tmp_path / "binary", edge_index=np.transpose(EDGES).copy())
    assert read(binary).splits.tolist() == [CODES]
    job = {"model": {"name": "sign"}, "train": {"epochs": 2}, "cache_dir": str(tmp_path / "cache")}
    runs = [distgnn.train(job, data={"path": str(f)}, run_dir=f"{f}-run") for f in (text, binary)]
    assert runs[0].predictions().equals(runs[1].predictions())
    (binary / "raw/node-label.npz").unlink()
    new = runs[1].predict(data={"path": str(binary)})
    assert new.prediction.equals(runs[0].predictions().prediction)


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"edge_index": [[0] * 5, [1, 1, 2**32, 1, 1]]}, "column 3: node 4294967296 does not"),
        ({"edge_index": np.transpose([[0, 1]] * 4 + [[-1, 0]])}, "column 5: node -1 does not"),
        ({"edge_index": np.ones((2, 5))}, "edge_index holds float64. Save it as integers"),
        ({"edge_index": None}, "no array 'edge_index'"),
        ({"num_edges_list": [4]}, r"num_edges_list calls for \[2, 4\]"),
        ({"num_nodes_list": [3, 3]}, "lists 2 graphs"),
        ({"num_nodes_list": [10**9]}, r"node_label has shape \[6\]"),
        ({"node_feat": FEATURES[:5]}, r"node_feat has shape \[5, 2\]"),
        ({"node_feat": [*FEATURES[:5], [1, np.nan]]}, "node_feat, row 6: value 2 is NaN"),
        ({"node_feat": np.full((6, 1), None)}, "node_feat holds object"),
        ({"labels": [np.nan] * 6}, "holds no label"),
        ({"labels": [0, 1, np.nan, 1, 0, 1]}, "node 2 is in the test part but has no label"),
    ],
)
def test_inconsistent_content_is_named(tmp_path, changes, message):
    with pytest.raises(DataError, match=message):
        read(small_binary(tmp_path, **changes))


def test_a_damaged_or_missing_file_is_named(tmp_path):
    path = small_binary(tmp_path) / "raw/data.npz"
    whole = path.read_bytes()
    for content in (whole[:-40], whole.replace(np.float64(8).tobytes(), np.float64(9).tobytes())):
        path.write_bytes(content)
        with pytest.raises(DataError, match=r"data\.npz is truncated or damaged"):
            read(tmp_path)
    path.with_name("node-label.npz").unlink()
    with pytest.raises(DataError, match=r"node-label\.npz is missing"):
        read(tmp_path)


def test_a_saved_split_needs_its_three_parts(tmp_path):
    write_torch_file(small_binary(tmp_path) / "split/own/split_dict.pt", {"train": np.arange(2)})
    with pytest.raises(DataError, match="needs 'valid'"):
        read(tmp_path)


def test_a_set_like_ogbn_proteins_is_scored_as_ogb_scores_it(tmp_path):
    random, edges = np.random.default_rng(0), random_edges(200, 900)
    labels, parts = random.integers(2, size=(200, 112)), np.split(np.arange(200), [100, 150])
    folder = write_ogb_nodes(tmp_path / "proteins", edges, np.ones((200, 1)), labels, *parts)
    (folder / "raw/node-feat.csv.gz").unlink()
    write_table(folder / "raw/edge-feat.csv.gz", random.random((len(edges), 8)))
    (theirs,) = read_csv_graph_raw(str(folder / "raw"), add_inverse_edge=True)
    means = pd.DataFrame(theirs["edge_feat"]).groupby(theirs["edge_index"][0]).mean()
    np.testing.assert_allclose(
        read(folder).features, means.reindex(range(200)).fillna(0), rtol=1e-5
    )
    job = {"model": {"name": "sign"}, "train": {"epochs": 2}, "cache_dir": str(tmp_path / "cache")}
    data = {"path": str(folder), "label_kind": "multilabel"}
    run = distgnn.train(job, data=data, run_dir=str(tmp_path / "run"))
    scores = run.predictions().filter(like="score_").to_numpy()
    score = Evaluator("ogbn-proteins").eval({"y_true": labels[150:], "y_pred": scores[150:]})
    assert run.metrics["test"] == pytest.approx(score["rocauc"], abs=1e-4)
