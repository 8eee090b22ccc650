"""Which columns are an edge's ends and a node's id, and how ids may be spelt."""

import io

import networkx as nx
import numpy as np
import pandas as pd
import pytest

from distgnn.errors import DataError
from tests.data.table_samples import by_name, listed_edges, read

PAIRS = [(u + 10, v + 10) for u, v in nx.gnm_random_graph(30, 70, seed=0).edges]
NODES = sorted({node for pair in PAIRS for node in pair})


def table(header, row):
    """`row` has fields for the ends u and v, the edge's number e, a small w and another node z."""
    rows = [
        row.format(u=u, v=v, e=e, w=1 + e % 3, z=NODES[e * 7 % len(NODES)], t=1600000000 + 97 * e)
        for e, (u, v) in enumerate(PAIRS, 1)
    ]
    return "\n".join([header, *rows] if header else rows) + "\n"


def numbers(data):
    return [tuple(int(str(end).lstrip("n")) for end in pair) for pair in listed_edges(data)]


@pytest.mark.parametrize(
    ("header", "row"),
    [
        ("edge_id,source_id,target_id", "{e},{u},{v}"),
        ("id,a,b", "{e},{u},{v}"),
        ("id,friend,strength", "{u},{v},{w}"),
        (":TYPE,:END_ID(Person),who:START_ID(Person)", "KNOWS,{v},{u}"),
        ("head\trelation\ttail", "n{u}\tr{w}\tn{v}"),
        ("since|Person.id|Person.id", "{z}|{u}|{v}"),
        ("via,toNodeId,fromNodeId", "{z},{v},{u}"),
        ("start_time,end_time,start_station_id,end_station_id", "{z},{z},{u},{v}"),
        ("source_type,source,target_type,target", "a,{u},b,{v}"),
        ("paper,author1,author2", "{z},{u},{v}"),
        ("node1,node2", "n{u},n{v}"),
        ("branch,teller,from_account,to_account", "b{w},t{w},{u},{v}"),
        ("tf,target,source", "n{u},n{v},db{w}"),
        ("employee,manager,from,to", "{u},{v},2020-01-0{w},2021-01-0{w}"),
        ("person,partner,from,to", "n{u},n{v},199{w},200{w}"),
        ("channel,topic,from,to", "c{w},t{w},{u},{v}"),
        ("user,item", "n{u},n{v}"),
        ("user,rating,item,timestamp", "{u},{w},{v},{t}"),
        ("user,item,start,end", "{u},{v},{t},{t}"),
        ("", "n{u}\tlikes\tn{v}"),
        ("", "{u} r{w} {v}"),
        ("", "{u} {w} {v}"),
        ("", "e{e},{u},{v}"),
        ("", "2020-01-0{w},{u},{v},0.5"),
        ("", "{u} {v} {w} {t}"),
        ("", "{u}\t{v} {w}"),
        ("% sym posweighted\n% 70 30 30", "{u} {v}  {z} "),
        ("source,target", "{u},{v}.0"),
        ("", "{u}.000000000000000000e+00 {v}"),
        ("", "{u} {v} {{}}"),
        ("# written by networkx", "n{u},n{v},{{'a': {w}, 'b': 'x, y'}}"),
        ("", "{u} {v} {{'on': datetime.date(2020, 1, {w}), 'x': nan}}"),
        ("", "({u}, {v})"),
        ("", "('n{u}', 'n{v}', {{'a': {w}}}),"),
        ("", "(n{u},n{v},0.5)"),
        ("", "(np.int64({u}), np.int64({v}))"),
        ("", "[{u} {v}]"),
    ],
)
@pytest.mark.parametrize("with_nodes", [True, False])
def test_the_ends_are_found(tmp_path, header, row, with_nodes):
    prefix = "n" * ("n{u}" in row)
    nodes = "id\n" + "".join(f"{prefix}{node}\n" for node in NODES)
    data = read(tmp_path, nodes if with_nodes else None, table(header, row), bipartite=False)
    assert (numbers(data), data.nodes) == (PAIRS, len(NODES))


@pytest.mark.parametrize(
    ("header", "row"),
    [
        ("buyer,seller,broker", "{u},{v},{z}"),
        ("node1,node2,node3", "{u},{v},{z}"),
        ("From Bank,Account,To Bank,Account.1", "{w},{u},1{w},{v}"),
        ("", "{e},{u},{v}"),
        ("", "{u} 1{w} {v}"),
        ("", "n{u},i{v},s{z}"),
    ],
)
def test_three_columns_that_may_be_ends_take_the_keys(tmp_path, header, row):
    with pytest.raises(DataError, match=r"may be any two of .*data\.source and data\.target"):
        read(tmp_path, None, table(header, row))
    names = header.split(",") if header else ["column 1", "column 2", "column 3"]
    keys = {"source": names[2], "target": names[0], "bipartite": False}
    data = read(tmp_path, None, table(header, row), **keys)
    cells = table("", row).split("\n")[0].replace(" ", ",").split(",")
    assert (len(data.edges), *map(str, listed_edges(data)[0])) == (70, cells[2], cells[0])


@pytest.mark.parametrize("text", [str(PAIRS), str(list(map(list, PAIRS))), str(np.array(PAIRS))])
def test_a_printed_list_of_edges(tmp_path, text):
    assert numbers(read(tmp_path, None, text)) == PAIRS


@pytest.mark.parametrize("data", [True, False])
def test_an_edge_list_of_networkx_keeps_its_weights_and_its_tuples(tmp_path, data):
    graph, text = nx.grid_2d_graph(2, 3), io.BytesIO()
    nx.set_edge_attributes(
        graph, {e: {"w": np.float64(i), "k": "a"} for i, e in enumerate(graph.edges)}
    )
    nx.write_edgelist(graph, text, data=data)
    found = read(tmp_path, None, text.getvalue(), weight="w" if data else None)
    assert listed_edges(found) == [(str(u), str(v)) for u, v in graph.edges]
    assert not data or found.weights.tolist() == list(range(7))


@pytest.mark.parametrize(
    ("edges", "message"),
    [
        ("1;2\n" + table("", "{u},{v}"), "line 1: '1 2' looks like a row"),
        ("n1  n2\n" + table("", "n{u}\tn{v}"), "line 1: 'n1 n2' looks like a row"),
        ("1,2\n" + table("", "{u},{v},0.5"), "line 1: '1 2' looks like a row"),
        ("(1, 2)\n\n(2, 3\n(3, 4)\n", r"line 3: '\(2, 3' is not an edge"),
        ("1 2 {}\n2 3 {'a': 1 1}\n", "line 2: .* is not an edge"),
        ("edges\n(1, 2)\n(2, 3)\n", r"line 2: '\(1' seems to start a pair"),
        ('edge,weight\n"(1, 2)",5\n', r"line 2: '\(1, 2\)' seems to start a pair"),
        ('user,friends\n1,"[2, 3]"\n2,[1]\n3,[1]\n', r"line 2: '\[2, 3\]' seems to list several"),
        ("source,target\nann,bob\nbob,ann;cy\ncy,ann;bob\n", "line 3: 'ann;cy' seems to list"),
        (table("30 70", "{u} {v}"), "starts with '30 70', which seem to be the numbers"),
        ("A title, here\nann\nbob\ncy\n", "needs separate columns"),
        ("source,target\n1,2\n2,NaN\n", "'NaN' among ids that are whole numbers"),
        ("source,target\n1,1.2345678901234568e+17\n", "may have lost digits"),
        ("source,target,target\n1,2,3\n", "two columns called 'target'"),
        ('source,target\n1,"2\n2,3\n3,"4"\n', "line 2: a quoted field"),
    ],
)
def test_a_row_that_would_be_lost_or_garbled_is_named(tmp_path, edges, message):
    with pytest.raises(DataError, match=message):
        read(tmp_path, None, edges)


def test_a_first_edge_may_have_other_spacing(tmp_path):
    assert numbers(read(tmp_path, None, table("1  2", "{u}\t{v}"))) == [(1, 2), *PAIRS]


def test_floats_are_whole_ids_unless_others_are_fractions(tmp_path):
    assert read(tmp_path, "id\n1.0\n2.0\n", "src,dst\n1,2.0\n").ids.to_pylist() == [1, 2]
    for nodes in (None, "id\n1.0\n1.1\n1.10\n"):
        data = read(tmp_path, nodes, "src,dst\n1.0,1.1\n1.0,1.10\n")
        assert data.ids.to_pylist() == ["1.0", "1.1", "1.10"]


@pytest.mark.parametrize("nodes", [None, "id\nZoë B\n7\nx\n"])
def test_ids_that_look_the_same_are_one_node(tmp_path, nodes):
    edges = "source,target\nZoë B,7\nZoe\u0308\u00a0B,x\nx,７\n"
    assert listed_edges(read(tmp_path, nodes, edges)) == [
        ("Zoë B", "7"),
        ("Zoë B", "x"),
        ("x", "7"),
    ]


def test_the_header_of_pandas_is_never_an_edge_in_silence(tmp_path):
    def edges(pairs, nodes=None, **keys):
        text = pd.DataFrame(pairs).to_csv(index=False)
        return listed_edges(read(tmp_path, nodes, text, **keys))

    for pairs in (PAIRS, [("a", "b")], [(0, 2), (0, 1)], [(0, 2, 0.5)]):
        assert edges(pairs) == [pair[:2] for pair in pairs]
    assert edges([(1, 2)], "id\n1\n2\n") == [(1, 2)]
    for nodes in (None, "id\n0\n1\n2\n"):
        with pytest.raises(DataError, match=r"line 1.*pandas.*data\.header"):
            edges([(0, 2)], nodes)
        assert edges([(0, 2)], nodes, header=True) == [(0, 2)]
        assert edges([(0, 2)], nodes, header=False) == [(0, 1), (0, 2)]


@pytest.mark.parametrize(
    "nodes",
    [
        "x,id\n5,3\n6,1\n7,2\n",
        "x,person:ID\n5,3\n6,1\n7,2\n",
        "id,x,new_id\n90,5,3\n91,6,1\n92,7,2\n",
        "rank,x,id\n1,5,3\n2,6,1\n3,7,2\n",
        ",x,who\n7,5,3\n8,6,1\n9,7,2\n",
    ],
)
def test_the_id_is_the_column_that_the_edges_refer_to(tmp_path, nodes):
    data = read(tmp_path, nodes, "source,target\n1,2\n2,3\n", features="x")
    assert (data.ids.to_pylist(), np.argsort(by_name(data)["x"]).tolist()) == ([1, 2, 3], [2, 0, 1])


@pytest.mark.parametrize("index", ["", "index", "No.", "Row number"])
def test_a_row_index_beside_other_ids_takes_the_key_unless_they_agree(tmp_path, index):
    nodes, edges = f"{index},who\n0,2\n1,0\n2,1\n", "source,target\n0,2\n"
    with pytest.raises(DataError, match=rf"'{index or 'column 1'}', 'who'. Set data\.id"):
        read(tmp_path, nodes, edges)
    assert read(tmp_path, nodes, edges, id="who").nodes == 3
    assert read(tmp_path, f"{index},who\n0,0\n1,1\n2,2\n", edges).nodes == 3


def test_a_row_for_each_node_may_name_its_parent(tmp_path):
    edges = "id,name,manager_id\n" + "".join(f"{i},n{i},{i // 2}\n" for i in range(1, 30))
    assert listed_edges(read(tmp_path, None, edges)) == [(i, i // 2) for i in range(1, 30)]


def test_a_column_of_neo4j_is_named_without_its_type(tmp_path):
    nodes, edges = "who:ID,y:string\n1,x\n2,y\n", ":START_ID,:END_ID,w:float\n1,2,0.5\n"
    data = read(tmp_path, nodes, edges, label="y", weight="w")
    assert (data.classes, data.weights.tolist()) == (["x", "y"], [0.5])


@pytest.mark.parametrize(
    "ids", [[0, 1, 2, 3], ["p1", "p2", "p3", "p4"], ["ann", "bob", "cy", "di"]]
)
def test_a_node_table_needs_no_header(tmp_path, ids):
    nodes = "{}\t1\tcat\n{}\t0\tdog\n{}\t5\tdog\n{}\t2\tcat\n".format(*ids)
    edges = "source,target\n{1},{2}\n{2},{3}\n".format(*ids)
    assert read(tmp_path, nodes, edges).ids.to_pylist() == ids
    assert read(tmp_path, nodes, edges, label="column 3").labels.tolist() == [0, 1, 1, 0]


def test_numbers_may_name_the_columns_of_a_node_table(tmp_path):
    nodes = "who,0,1\nann,0,1\nbob,1,0\n"
    assert read(tmp_path, nodes, "source,target\nann,bob\n").ids.to_pylist() == ["ann", "bob"]


def test_a_run_of_the_first_release_keeps_its_ends_and_ids(tmp_path):
    def edges(text, nodes=None):
        return listed_edges(read(tmp_path, nodes, text, version=1))

    assert edges("edge_id,source_id,target_id\n1,2,3\n") == [(1, 2)]
    assert edges("0,1\n5,5.0\n") == [("0", "1"), ("5", "5.0")]
    assert edges("src,dst\n1.0,2.0\n", "rank,id\n1.0,a\n2.0,b\n") == [("1.0", "2.0")]


def test_two_equal_columns_are_not_taken_for_the_ends(tmp_path):
    edges = table("SUID,interaction,name,shared name", "9{e},pp,n{u} (pp) n{v},n{u} (pp) n{v}")
    with pytest.raises(DataError, match="'name', 'shared name' are equal"):
        read(tmp_path, None, edges)
