"""Tables in other than delimited text: files of a whole graph, workbooks, and Python's objects."""

import gzip
import zipfile

import networkx as nx
import numpy as np
import pandas as pd
import pytest
import scipy.io
import scipy.sparse

import distgnn
from distgnn.api.given_graph import as_data
from distgnn.data.tables import text_blocks
from distgnn.errors import DataError
from tests.data.table_samples import by_name, listed_edges, named_edges, read

WRITERS = {"g.graphml": nx.write_graphml, "g.gml": nx.write_gml, "g.gml.gz": nx.write_gml}


@pytest.fixture
def graph():
    graph = nx.relabel_nodes(nx.karate_club_graph(), lambda node: f"né{node}")
    graph.add_node("alone", club="Officer")
    nx.set_node_attributes(graph, dict(graph.degree), "friends")
    return graph


@pytest.mark.parametrize("key", ["edges", "path"])
@pytest.mark.parametrize("name", WRITERS)
def test_a_graph_file_gives_its_nodes_attributes_and_weights(tmp_path, graph, name, key):
    WRITERS[name](graph, tmp_path / name)
    where = {"edges": None, key: str(tmp_path / name) if key == "path" else tmp_path / name}
    data = read(tmp_path, None, **where, label="club", weight="weight")
    ids = data.ids.to_pylist()
    assert {n: data.classes[c] for n, c in zip(ids, data.labels, strict=True)} == dict(
        graph.nodes("club")
    )
    assert [graph.edges[pair]["weight"] for pair in listed_edges(data)] == data.weights.tolist()
    assert (named_edges(data), list(by_name(data))) == (
        set(map(frozenset, graph.edges)),
        ["friends"],
    )
    directed = read(tmp_path, None, **where, directed=True)
    assert set(listed_edges(directed)) == set(graph.to_directed().edges)


def test_gml_may_repeat_edges_and_labels(tmp_path):
    nodes = "".join(f'node [ id {node} label "same" ]\n' for node in (4, 5))
    edges = "edge [ source 5 target 4 ]\n" * 2
    data = read(tmp_path, None, f'Creator "Someone"\ngraph\n[\ndirected 1\n{nodes}{edges}]')
    assert listed_edges(data) == [(5, 4), (5, 4)]


@pytest.mark.parametrize("symmetry", ["general", "symmetric"])
def test_matrix_market_counts_from_one_and_keeps_isolated_nodes(tmp_path, symmetry):
    matrix = np.array([[0, 2.5, 0, 0], [2.5, 0, 1, 0], [0, 1, 0, 0], [0, 0, 0, 0]])
    scipy.io.mmwrite(tmp_path / "g.mtx", scipy.sparse.coo_array(matrix), symmetry=symmetry)
    data, found = (
        read(tmp_path, None, tmp_path / "g.mtx", weight="weight", directed=True),
        0 * matrix,
    )
    found[tuple(data.edges.T)] = data.weights
    assert (data.ids.to_pylist(), found.tolist()) == ([1, 2, 3, 4], matrix.tolist())


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("<graphml><graph><node id='1'>", "as GraphML: .*line"),
        ("*Vertices 2\n1 a\n2 b\n*Edges\n1 2\n", "as Pajek: .*GraphML"),
        ("graph [ edge [ source 1 target 2 ] ]", "as GML: .*undefined source"),
        ("%%MatrixMarket matrix coordinate pattern general\n3 3 2\n1 3\n", "as Matrix Market"),
        (
            "%%MatrixMarket matrix coordinate pattern general\n2000000000 2000000000 1\n1 3\n",
            "more",
        ),
    ],
)
def test_a_bad_graph_file_is_named(tmp_path, text, message):
    with pytest.raises(DataError, match=f"edges.csv cannot be read.*{message}"):
        read(tmp_path, None, text)


def test_a_workbook_has_a_sheet_for_each_table(tmp_path):
    nodes = pd.DataFrame({"id": ["007", 7, "a\tb"], "x": [1.234, 0.5, 2]})
    edges, book = pd.DataFrame({"from": [7, "007"], "to": ["a\tb", 7]}), tmp_path / "g.xlsx"

    def write(*names):
        with pd.ExcelWriter(book) as writer:
            nodes.to_excel(writer, sheet_name=names[0], index=False, startrow=2, startcol=1)
            writer.sheets[names[0]]["B1"] = "People, as of May"
            edges.to_excel(writer, sheet_name=names[1], index=False)

    write("Nodes", "Edge list")
    data = read(tmp_path, book, book)
    assert listed_edges(data) == [("7", "a\tb"), ("007", "7")]
    assert np.argsort(by_name(data)["x"]).tolist() == [1, 0, 2]
    write("People", "Links")
    assert listed_edges(read(tmp_path, book, book)) == listed_edges(data)
    write("One", "Two")
    with pytest.raises(DataError, match=r"sheets 'One', 'Two'. Call the one for data\.edges"):
        read(tmp_path, book, book)


def test_an_archive_holds_one_file_and_its_name_does_not_matter(tmp_path):
    (tmp_path / "plain.csv.gz").write_text("5,6\n")
    with zipfile.ZipFile(tmp_path / "e.zip", "w") as archive:
        archive.writestr("e.csv", "5,6\n")
    for edges in (tmp_path / "plain.csv.gz", tmp_path / "e.zip", gzip.compress(b"5,6\n")):
        assert listed_edges(read(tmp_path, None, edges)) == [(5, 6)]
    with zipfile.ZipFile(tmp_path / "e.zip", "a") as archive:
        archive.writestr("more.csv", "6,7\n")
    with pytest.raises(DataError, match="archive of several"):
        read(tmp_path, None, tmp_path / "e.zip")


@pytest.mark.parametrize("encoding", ["utf-8", "cp1252"])
def test_symbols_are_read_as_they_were_written(tmp_path, encoding):
    symbols = bytes(range(128, 256)).decode("cp1252", errors="ignore")
    for text in [f"{symbol}C,µg\n" for symbol in symbols]:
        (tmp_path / "t").write_bytes(text.encode(encoding))
        assert b"".join(text_blocks.utf8_blocks(tmp_path / "t", [])).decode() == text


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "cp1252", "utf-16", "utf-16-be"])
@pytest.mark.parametrize("block", [6, 7, 16])
def test_the_first_accent_may_come_in_any_block(tmp_path, monkeypatch, encoding, block):
    monkeypatch.setattr(text_blocks, "BLOCK_BYTES", block)
    text = "a,b\r\n" * 9 + "é,ß\r\n€,£"
    (tmp_path / "t").write_bytes(("\ufeff" * (encoding == "utf-16-be") + text).encode(encoding))
    assert (
        b"".join(text_blocks.utf8_blocks(tmp_path / "t", [])).decode()
        == text.replace("\r", "") + "\n"
    )


def test_networkx_and_dataframes_train_as_their_files_do(tmp_path, graph):
    nodes = pd.DataFrame.from_dict(dict(graph.nodes(data=True)), orient="index")
    edges = nx.to_pandas_edgelist(graph)
    nodes.to_csv(tmp_path / "nodes.csv")
    edges.to_csv(tmp_path / "edges.csv")

    def train(name, graph=None, **data):
        return distgnn.train(
            graph=graph,
            data={"label": "club", "weight": "weight"} | data,
            model={"name": "gcn", "layers": 1, "hidden": 4},
            train={"epochs": 1},
            run_dir=str(tmp_path / name),
            cache_dir=str(tmp_path / "cache"),
        )

    files = train("files", edges=str(tmp_path / "edges.csv"), nodes=str(tmp_path / "nodes.csv"))
    runs = [train("networkx", graph), train("keys", edges=edges, nodes=nodes.rename_axis("who"))]
    runs.append(train("frames", {"edges": edges, "nodes": nodes.reset_index(names="id")}))
    for run in runs:
        pd.testing.assert_frame_equal(run.predictions(), files.predictions())
    graph.add_node("new", friends=0)
    assert set(files.predict(graph)["id"]) == set(graph)
    with pytest.raises(
        DataError, match=r"The table of edges, row 1.*not an id in the table of nodes"
    ):
        train("bad", (edges, nodes[1:]))


def test_a_dataframe_may_have_any_type_of_pandas(tmp_path):
    x = pd.Series([1.0, 2, 8, np.nan, 9, 1])
    odd = {"sparse": x.astype("Sparse[float]"), "z": x * 1j, "band": pd.cut(x, [0, 5, 10])}
    nodes = pd.DataFrame({"x": x, "month": pd.period_range("2020", periods=6, freq="M"), **odd})
    graph = {"edges": pd.DataFrame({"source": [0], "target": [1]}), "nodes": nodes}
    with as_data(graph, {}, tmp_path / "cache") as settings:
        data = read(tmp_path, *(tmp_path / settings["data"][key] for key in ("nodes", "edges")))
    found = by_name(data)
    assert (found["band=(0, 5]"], found["band missing"]) == ((x < 5).tolist(), x.isna().tolist())
    assert found["sparse"] == found["x"] and found["month"] == sorted(set(found["month"]))
