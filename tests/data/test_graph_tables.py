import numpy as np
import pyarrow.csv
import pyarrow.parquet
import pytest

from distgnn.errors import DataError, JobError
from distgnn.prepare.formats import graph_ids, user_ids
from tests.data.collection_samples import by_edge, edge_index, stored

TABLES = {
    "nodes": "mol,id,element,role\nb,1,O,x\na,0,C,x\nc,0,C,y\nb,0,C,y\na,1,O,y\na,2,C,y\n",
    "edges": "mol,source,target,bond\nb,1,0,double\na,2,0,single\na,0,1,double\n",
    "graphs": "mol,toxic,part\nc,no,test\na,yes,train\nb,no,valid\n",
}
PARTS_BY_NODE = TABLES["nodes"].replace(",x", ",train").replace(",y", ",test")
BONDS = {(3, 4): 0, (4, 3): 0, (0, 2): 1, (2, 0): 1, (0, 1): 0, (1, 0): 0}


def read(tmp_path, encoding=None, **changes):
    options = TABLES | {"graph_id": "mol", "label": "toxic"} | changes
    for key in TABLES:
        if isinstance(options[key], str):
            (tmp_path / f"{key}.csv").write_text(options[key])
            options[key] = tmp_path / f"{key}.csv"
    return stored(tmp_path, encoding, **options)


def test_node_ids_may_recur_in_each_graph(tmp_path):
    graph = read(tmp_path, split_column="part", edge_features="bond", features="element")
    assert graph_ids(graph, np.arange(3)).to_pylist() == ["a", "b", "c"]
    assert graph["starts"].tolist() == [0, 3, 5, 6]
    assert user_ids(graph, np.arange(6)).to_pylist() == [0, 1, 2, 0, 1, 0]
    assert graph["features"].argmax(1).tolist() == [0, 1, 0, 0, 1, 0]
    assert (graph.info["level"], graph["labels"].tolist()) == ("graph", [1, 0, 0])
    assert graph["splits"].tolist() == [[1, 2, 3]]
    assert by_edge(edge_index(graph), graph["edge_features"].argmax(1)) == BONDS


def test_edges_need_no_graph_if_node_ids_differ(tmp_path):
    nodes = "id,mol,toxic\nq,2,no\np,10,yes\nr,10,yes\ns,2,no\n"
    graph = read(tmp_path, nodes=nodes, edges="from,to\ns,q\nr,p\n", graphs=None)
    assert user_ids(graph, edge_index(graph).ravel()).to_pylist() == list("sqrpqspr")
    assert graph_ids(graph, np.arange(2)).to_pylist() == [2, 10]
    assert (graph.info["level"], graph["labels"].tolist()) == ("graph", [0, 1])
    with pytest.raises(DataError, match="line 3: the edge joins graph '10' to graph '2'"):
        read(tmp_path, nodes=nodes, edges="from,to\ns,q\nr,q\n", graphs=None)


def test_labels_that_vary_within_a_graph_are_the_nodes(tmp_path):
    graph = read(tmp_path, label="role", split_column="part")
    assert (graph.info["level"], graph["labels"].tolist()) == ("node", [1, 0, 0, 0, 1, 0])
    assert graph.info["feature_names"] == ["element=C", "element=O"]
    assert graph["splits"].tolist() == [[1, 2, 3]]


def test_edges_alone_name_the_nodes_and_parquet_mixes_with_text(tmp_path):
    (tmp_path / "text.csv").write_text(TABLES["edges"])
    pyarrow.parquet.write_table(pyarrow.csv.read_csv(tmp_path / "text.csv"), tmp_path / "e.parquet")
    graphs = "mol,toxic\nb,0\na,1\n"
    graph = read(tmp_path, nodes=None, edges=tmp_path / "e.parquet", graphs=graphs)
    assert (graph["starts"].tolist(), graph["labels"].tolist()) == ([0, 3, 5], [1, 0])
    assert set(map(tuple, edge_index(graph).T.tolist())) == set(BONDS)


def test_new_tables_are_encoded_as_in_training(tmp_path):
    encoding = read(tmp_path, edge_features="bond", features="element").info["encoding"]
    nodes, edges = "element,id,mol\nO,1,z\nO,2,z\n", "mol,source,target,bond\nz,1,2,single\n"
    graph = read(tmp_path, encoding, nodes=nodes, edges=edges, graphs=None)
    assert graph["features"].tolist() == graph["edge_features"].tolist() == [[0, 1], [0, 1]]
    assert (graph.info["classes"], graph["labels"].tolist()) == (["no", "yes"], [-1])


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"edges": "mol,source,target\nb,0,2\n"}, "line 2, column 'target': graph 'b' has no node"),
        ({"edges": "mol,source,target\nz,0,1\n"}, "graph 'z' has no node '0'"),
        ({"edges": "mol,source,target\na,0,7\n"}, "'7' is not an id in data.nodes"),
        ({"edges": "source,target\n0,1\n"}, "no column 'mol', and node ids recur"),
        ({"edges": "1,0,1\n1,1,2\n"}, "table needs a header"),
        ({"nodes": TABLES["nodes"] + "a,1,N,x\n"}, "line 8.*has the node '1' also at .*line 6"),
        ({"graphs": TABLES["graphs"] + "a,no,test\n"}, "line 5: graph 'a' is listed twice"),
        ({"graphs": TABLES["graphs"] + "d,no,test\n"}, "line 5: graph 'd' has no nodes"),
        ({"graphs": "mol,toxic\na,1\nb,0\n"}, "no row for graph 'c'"),
        ({"graph_id": "mole"}, "no column 'mole'. Did you mean 'mol'"),
        (
            {"split_column": "role", "nodes": PARTS_BY_NODE},
            "other nodes of this graph are in another part",
        ),
        ({"label": "role", "features": "role"}, "'role' is the label"),
        ({"edge_features": "bonds"}, "Set data.edge_features to one of its columns"),
        ({"graph_id": None}, "data.graphs is for collections of graphs. Set data.graph_id"),
        ({"weight": "bond"}, "Name the column in data.edge_features"),
    ],
)
def test_bad_tables_are_named(tmp_path, changes, message):
    with pytest.raises((DataError, JobError), match=message):
        read(tmp_path, **changes)
