import json

import numpy as np
import pytest
from scipy.stats import norm
from torch_geometric.io import read_tu_data

from distgnn.data.config import DataConfig
from distgnn.errors import DataError, JobError
from distgnn.prepare.formats import graph_ids, user_ids
from distgnn.prepare.split import run_split
from tests.data.collection_samples import by_edge, edge_index, stored, write_tu
from tests.data.samples import small_ogb
from tests.shared_data import shared


def test_graphs_are_stored_as_one_union(tmp_path):
    graph = stored(tmp_path, path=write_tu(tmp_path / "toy"))
    assert graph["starts"].tolist() == [0, 3, 4, 6]
    assert graph_ids(graph, np.arange(3)).to_pylist() == [1, 2, 3]
    assert user_ids(graph, np.arange(6)).to_pylist() == [1, 2, 3, 4, 5, 6]
    assert (graph.info["classes"], graph["labels"].tolist()) == ([-1, 1], [1, 0, 1])
    assert graph.info["feature_names"] == ["label=5", "label=7", "label=9"]
    assert graph["features"].argmax(1).tolist() == [0, 1, 0, 2, 1, 1]
    # Each direction keeps its own label, and borrows the other's if it is not listed.
    assert by_edge(edge_index(graph), graph["edge_features"].argmax(1)) == {
        (0, 1): 0, (1, 0): 0, (1, 2): 1, (2, 1): 1, (2, 0): 2, (0, 2): 0, (5, 4): 1, (4, 5): 1,
    }  # fmt: skip


def test_directed_edges_lie_in_their_receivers_rows(tmp_path):
    graph = stored(tmp_path, path=write_tu(tmp_path / "toy"), directed=True)
    labels = by_edge(edge_index(graph), graph["edge_features"].argmax(1))
    assert (len(labels), labels[5, 4], labels[2, 0], labels[0, 2]) == (7, 1, 2, 0)


@pytest.mark.parametrize("name", ["MUTAG", "PTC_MR"])
def test_real_sets_match_pyg(tmp_path, name):
    theirs, slices, _ = read_tu_data(str(shared(f"tu/{name}")), name)
    graph = stored(tmp_path, path=shared(f"tu/{name}"))
    assert graph["starts"].tolist() == slices["x"].tolist()
    assert np.array_equal(graph["features"], theirs.x)
    assert np.array_equal(graph["labels"], theirs.y)
    ends = theirs.edge_index + slices["x"][:-1].repeat_interleave(slices["edge_index"].diff())
    assert by_edge(edge_index(graph), graph["edge_features"]) == by_edge(
        ends.numpy(), theirs.edge_attr
    )
    names = np.array(graph.info["feature_names"])
    assert names[graph["features"].sum(0).argmax()] == "atom=C"


def three_parts(folder, **last):
    for part, first in (("train", 1.5), ("val", 4.5), ("test", 7.5)):
        changes = {"graph_labels": None, "graph_attributes": first + np.arange(3)}
        write_tu(folder / part, f"ZINC_{part}", **changes, **(last if part == "test" else {}))
    return folder


def test_three_folders_are_one_split(tmp_path):
    graph = stored(tmp_path, path=three_parts(tmp_path / "zinc"))
    assert run_split(graph, DataConfig("zinc"), 0).tolist() == [1, 1, 1, 2, 2, 2, 3, 3, 3]
    assert graph["label_values"][:, 0].tolist() == [1.5 + i for i in range(9)]
    assert (graph.info["features"], graph.info["edge_features"]) == (28, 4)
    assert (graph.info["metric"], graph.info["one_hot"]) == ("mae", True)
    assert edge_index(graph)[:, -1].tolist() == [16, 17]


def test_parts_must_have_the_same_files(tmp_path):
    with pytest.raises(DataError, match=r"ZINC_test_edge_labels\.txt is missing"):
        stored(tmp_path, path=three_parts(tmp_path / "zinc", edge_labels=None))


def test_fewer_graphs_come_from_each_part(tmp_path):
    graph = stored(tmp_path, path=three_parts(tmp_path / "zinc"), max_graphs=4)
    assert graph["splits"].tolist() == [[1, 1, 2, 3]]
    assert graph["label_values"][:, 0].tolist() == [1.5, 2.5, 4.5, 7.5]
    assert graph_ids(graph, np.arange(4)).to_pylist() == [1, 2, 4, 7]
    assert user_ids(graph, np.arange(3, 8)).to_pylist() == [4, 7, 8, 9, 13]
    assert graph["starts"].tolist() == [0, 3, 4, 7, 10]
    assert by_edge(edge_index(graph), graph["edge_features"].argmax(1))[9, 7] == 2


def test_a_new_collection_is_encoded_as_in_training(tmp_path):
    trained = write_tu(tmp_path / "old", node_attributes=[0, 0, 0, 4, 4, 4])
    encoding = json.loads(json.dumps(stored(tmp_path, path=trained).info["encoding"]))
    changes = {"node_labels": [9, 9, 9, 9, 9, 8], "node_attributes": [6] * 6, "graph_labels": None}
    new = stored(tmp_path, encoding, path=write_tu(tmp_path / "new", "NEW", **changes))
    top = np.float32(norm.ppf(0.75))  # the larger of the two values in training
    assert new["features"][-2:].tolist() == [[0, 0, 1, top], [0, 0, 0, top]]
    assert (new.info["classes"], new["labels"].tolist()) == ([-1, 1], [-1] * 3)
    assert "never saw, such as 8" in new.info["notes"][0]
    with pytest.raises(DataError, match="trained on the number 'node_attributes', which"):
        stored(tmp_path, encoding, path=write_tu(tmp_path / "bare"))
    with pytest.raises(DataError, match="is one graph, but the model was trained on a collection"):
        stored(tmp_path, encoding, path=small_ogb(tmp_path / "one"))


def test_atoms_of_another_published_set_are_matched_by_name(tmp_path):
    trained = write_tu(tmp_path / "old", "MUTAG", node_labels=[0, 1, 2, 0, 0, 0])
    ptc = write_tu(tmp_path / "new", "PTC_MR", node_labels=[5, 3, 2, 6, 5, 0])
    new = stored(tmp_path, stored(tmp_path, path=trained).info["encoding"], path=ptc)
    names = np.array(new.info["feature_names"])[new["features"].nonzero()[1]]
    assert names.tolist() == ["atom=C", "atom=N", "atom=O", "atom=Cl", "atom=C"]
    assert "never saw, such as In" in new.info["notes"][0]


def test_new_graphs_need_neither_edges_nor_readable_labels(tmp_path):
    encoding = stored(tmp_path, path=write_tu(tmp_path / "old")).info["encoding"]
    lone = write_tu(tmp_path / "new", A=[], edge_labels=None, graph_labels=["?"] * 3)
    assert stored(tmp_path, encoding, path=lone)["edge_features"].shape == (0, 3)


def test_choice_of_features_and_of_label_kind(tmp_path):
    folder = write_tu(tmp_path / "toy", node_attributes=range(6))
    graph = stored(tmp_path, path=folder, features="node_labels", label_kind="regression")
    assert (graph.info["features"], graph["label_values"].tolist()) == (3, [[1], [-1], [1]])
    with pytest.raises(JobError, match="has no 'atoms'"):
        stored(tmp_path, path=folder, features="atoms")


def test_graphs_without_features_or_edges_take_degrees(tmp_path):
    folder = write_tu(tmp_path / "toy", A=[], node_labels=None, edge_labels=None)
    graph = stored(tmp_path, path=folder)
    assert (graph.info["edges"], graph.info["feature_names"][0]) == (0, "log degree")
    again = stored(tmp_path, graph.info["encoding"], path=folder)
    assert np.array_equal(again["features"], graph["features"])


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"A": ["1, 2", "3, 4"]}, r"A\.txt, row 2: the edge 3, 4 joins graph 1 to graph 2"),
        ({"A": ["0, 1"]}, "row 1: the edge 0, 1 has a node that does not exist"),
        ({"A": None}, r"TOY_A\.txt is missing"),
        ({"graph_indicator": [1, 1, 2, 1, 3, 3]}, "row 4: graph 1 follows graph 2"),
        ({"graph_indicator": [1, 1, 1, 3, 4, 4]}, "row 4: graph 3 follows graph 1"),
        ({"graph_labels": [1, 2]}, r"graph_labels\.txt has 2 rows, but .* calls for 3"),
        ({"graph_labels": None}, r"no label to train on in .*TOY_graph_labels\.txt"),
        ({"graph_labels": None, "graph_attributes": ["nan"] * 3}, "no label to train on in"),
        ({"graph_labels": [1, 1, 1]}, "has 1 class"),
        ({"edge_labels": [0]}, r"edge_labels\.txt has 1 rows"),
        ({"node_attributes": [0, 0, "nan", 0, 0, 0]}, "row 3: value 1 is NaN"),
    ],
)
def test_bad_files_are_named(tmp_path, changes, message):
    with pytest.raises(DataError, match=message):
        stored(tmp_path, path=write_tu(tmp_path / "toy", **changes))


def test_a_folder_of_sets_suggests_one(tmp_path):
    for name in "AB":
        write_tu(tmp_path / "sets" / name, name)
    with pytest.raises(DataError, match=r"holds TU sets \(A, B\).*such as .*sets/A"):
        stored(tmp_path, path=tmp_path / "sets")
