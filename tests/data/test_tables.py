import bz2
import csv
import gzip
import io
import lzma
import re
from itertools import pairwise

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.stats import norm, rankdata

from distgnn.data.tables import edges as edge_table
from distgnn.data.tables import text_blocks
from distgnn.errors import DataError, DistgnnError
from tests.data.table_samples import EDGES, KEYS, NODES, by_name, named_edges, read, source_of

PAIRS = {frozenset(pair) for pair in (("7", "007"), ("NA", "7"), ("b", "é"), ("007", "b"))}


def rewritten(text, change=lambda rows: rows, **dialect):
    out = io.StringIO()
    rows = change(list(csv.reader(io.StringIO(text))))
    csv.writer(out, **{"lineterminator": "\n"} | dialect).writerows(rows)
    return out.getvalue()


def decimal_commas(rows):
    return [[re.sub(r"(\d)\.", r"\1,", cell) for cell in row] for row in rows]


SPELLINGS = {
    "as it is": lambda text: text,
    "semicolons": lambda text: rewritten(text, decimal_commas, delimiter=";"),
    "quoted decimal commas": lambda text: rewritten(text, decimal_commas),
    "thousands": lambda text: text.replace("1250.25", '"1,250.25"'),
    "tabs": lambda text: rewritten(text, delimiter="\t"),
    "byte-order mark": lambda text: text.encode("utf-8-sig"),
    "CRLF": lambda text: text.replace("\n", "\r\n"),
    "no last line end": str.rstrip,
    "UTF-16": lambda text: text.replace("\n", "\r\n").encode("utf-16"),
    "Windows-1252": lambda text: text.encode("cp1252"),
    "headers": lambda text: rewritten(text, lambda r: [[f" {c.upper()} " for c in r[0]], *r[1:]]),
    "split names": lambda text: text.replace("valid", " Validation").replace("train", "TRAIN"),
    "quoted": lambda text: rewritten(text, quoting=csv.QUOTE_ALL),
    "padded": lambda text: rewritten(text, quoting=csv.QUOTE_ALL).replace('","', '", "'),
    "empty rows": lambda text: "\n" + text.replace("\n", "\n\n,,\n  \n"),
    "title": lambda text: "Pets, as of May\n\n" + text,
    "padded title": lambda text: "Pets" + "," * text.split("\n")[0].count(",") + "\n" + text,
    "comments": lambda text: '# a "remark, here\n' + text.replace("\n", "\n# a,b,c\n#todo\n", 2),
    "trailing commas": lambda text: text.replace("\n", ",\n"),
    "shuffled": lambda text: rewritten(text, lambda rows: [rows[0], *rows[:0:-1]]),
    "gzip": lambda text: gzip.compress(text.encode()),
    "bzip2": lambda text: bz2.compress(text.encode()),
    "xz": lambda text: lzma.compress(text.encode()),
    "zstd": lambda text: pa.compress(text.encode(), "zstd", asbytes=True),
}


def assert_is_the_sample(data):
    assert data.ids.to_pylist() == ["007", "7", "NA", "b", "c", "é"]
    assert named_edges(data) == PAIRS
    assert (data.classes, data.labels.tolist()) == (["cat", "dog", "eel"], [1, 0, 0, 1, 2, -1])
    assert data.splits.tolist() == [[1, 1, 2, 3, 1, 0]]
    ages = np.array([np.nan, 30.5, 1250.25, 41, 22, 18])
    expected = {
        "age": np.nan_to_num(norm.ppf((rankdata(ages, nan_policy="omit") - 0.5) / 5)),
        "age missing": [1, 0, 0, 0, 0, 0],
        "home town=köln": [0, 1, 1, 0, 1, 0],
        "home town=rome, ny": [1, 0, 0, 1, 0, 0],
        "home town missing": [0, 0, 0, 0, 0, 1],
    }
    assert [name.lower() for name in data.feature_names] == list(expected)
    np.testing.assert_allclose(data.features.T, list(expected.values()), rtol=1e-6)
    assert data.columns[0]["knots"] == sorted(ages[1:])


@pytest.mark.parametrize("spelling", SPELLINGS)
def test_every_spelling_gives_the_same_graph(tmp_path, spelling):
    change = SPELLINGS[spelling]
    data = read(tmp_path, change(NODES), change(EDGES), weight="strength", **KEYS)
    assert_is_the_sample(data)
    assert sorted(data.weights) == [0.25, 1.5, 2, 3]


@pytest.mark.parametrize("with_nodes", [True, False])
@pytest.mark.parametrize(
    "edges",
    [
        "7,007\nNA,7\nb,é\n007,b\n",
        "# FromNodeId\tToNodeId\n7\t007\nNA\t7\nb\té\n007\tb\n",
        "7   007\nNA 7\nb é\n007 b \n",
        "Edges, of May\nSource,Target\n7,007\nNA,7\nb,é\n007,b\nSource,Target\nb,007\n",
        ",x,y\n0,7,007\n1,NA,7\n2,b,é\n3,007,b\n",
        "row,target,source\nx,7,007\nx,NA,7\nx,b,é\nx,007,b\n",
    ],
)
def test_the_ends_are_found_with_any_header_or_none(tmp_path, edges, with_nodes):
    assert named_edges(read(tmp_path, NODES if with_nodes else None, edges)) == PAIRS


def test_a_doubtful_header_takes_the_option(tmp_path):
    edges = "ann,bob\ncy,di\n"
    with pytest.raises(DataError, match=r"line 1.*data\.header"):
        read(tmp_path, None, edges)
    assert read(tmp_path, None, edges, header=False).nodes == 4
    assert read(tmp_path, None, edges, header=True).nodes == 2


def test_parquet_parts_and_text_parts_give_the_same_graph(tmp_path):
    frame = pd.read_csv(io.StringIO(NODES), keep_default_na=False, na_values=[""])
    (tmp_path / "n").mkdir()
    (tmp_path / "n/_SUCCESS").touch()
    frame[:2].astype({"kind": "category"}).to_parquet(tmp_path / "n/a.parquet", index=False)
    frame[2:].iloc[:, ::-1].to_parquet(tmp_path / "n/b.parquet", index=False)
    (tmp_path / "e").mkdir()
    (tmp_path / "e/1.csv").write_text("src,dst\n7,007\nNA,7\n")
    (tmp_path / "e/2.tsv.gz").write_bytes(gzip.compress("b\té\n007\tb\n".encode()))
    assert_is_the_sample(read(tmp_path, tmp_path / "n", tmp_path / "e", **KEYS))


@pytest.mark.parametrize("largest", [10**12, 2**63 - 1, 2**64 - 1])
def test_large_integer_ids_stay_exact_and_take_one_row(tmp_path, largest):
    ids = [5, largest - 1, largest]
    table = pa.table({"id": pa.array(ids[::-1], pa.uint64())})
    pyarrow.parquet.write_table(table, tmp_path / "n.parquet")
    for nodes in (None, tmp_path / "n.parquet"):
        data = read(tmp_path, nodes, f"{largest},5\n{largest - 1},5\n")
        assert (data.ids.to_pylist(), data.edges.tolist()) == (ids, [[2, 0], [1, 0]])


IDS = st.text('ab7 ,;"\né', min_size=1, max_size=4).map(lambda text: f"x{text}x")


@given(st.lists(st.tuples(IDS, IDS), min_size=1, max_size=30))
def test_what_the_csv_module_writes_is_read_across_any_block(tmp_path_factory, pairs):
    text = rewritten("", lambda _: [("source", "target"), *[("s", "t")] * 8, *pairs])
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(text_blocks, "BLOCK_BYTES", 50)
        patch.setattr(edge_table, "_LINE_BYTES", 1 << 30)
        data = read(tmp_path_factory.mktemp("any"), None, text.replace("t\n", "t\r\n"))
    ids = data.ids.to_pylist()
    assert [(ids[u], ids[v]) for u, v in data.edges[8:]] == pairs


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        (
            {"edges": EDGES + "\n# x\nb,zed,1\n"},
            r"edges.csv, line 8, column 'whom': 'zed'.*data.id",
        ),
        ({"edges": "7,8\n7,b\n"}, r"edges.csv, line 1.*'8' is not an id"),
        ({"edges": EDGES + "b,,1\n"}, "edges.csv, line 6.*id is empty"),
        ({"edges": EDGES + "b,7\n"}, "edges.csv, line 6: expected 3 fields"),
        ({"edges": EDGES + '"b,7,1\nb,7,1\n'}, "edges.csv, line 6: a quoted field"),
        ({"edges": "source,target\n"}, "edges.csv lists no edge"),
        ({"edges": "7\nb\n"}, "edges.csv needs separate columns"),
        ({"edges": b""}, "edges.csv holds no rows"),
        ({"edges": gzip.compress(EDGES.encode())[:-9]}, "edges.csv is truncated"),
        ({"edges": b"PAR1 and no more"}, "edges.csv is truncated"),
        ({"edges": EDGES.encode("utf-16-le")}, "edges.csv is not text"),
        ({"edges": EDGES.encode() + "é,b,1".encode("cp1252")}, "edges.csv is not text"),
        ({"edges": EDGES + "b,7,-1\n", "weight": "strength"}, "line 6.*negative.*data.weight"),
        ({"weight": "w"}, "edges.csv has no column 'w'. Set data.weight"),
        ({"nodes": NODES + "b,,1,cat,test\n"}, r"line 8.*'b' is also at .*line 5.*data\.id"),
        ({"nodes": NODES.replace("41", "-inf")}, "line 5, column 'age'.*infinite.*data.features"),
        ({"nodes": NODES.replace("41", "1e39")}, "line 5, column 'age'.*too large"),
        ({"nodes": NODES.replace("41", '"4,1"')}, "line 5, column 'age'.*not a number"),
        ({"nodes": NODES.replace("test", "train")}, "'part'.*marked test.*data.split"),
        ({"nodes": NODES.replace("valid", "hold")}, "line 4.*'hold'.*data.split_column"),
        ({"nodes": NODES.replace("age", "kind")}, "two columns called 'kind'"),
        ({"nodes": NODES.partition("\n")[2]}, "nodes.csv has no header.*data.label.*'column 1'"),
        ({"label": "kinds"}, "nodes.csv has no column 'kinds'. Did you mean 'kind'.*data.label"),
        ({"features": ("age", "kind")}, "'kind' is the label.*data.features"),
        ({"features": ("Part",)}, "'part' is the split.*data.features"),
        ({"features": "x.npy"}, "data.feature_file"),
        ({"label_kind": "binary"}, "exactly two"),
        ({"label_kind": "regression"}, "line .*'kind'.*not a number"),
        ({"nodes": None}, "data.label names a column of data.nodes"),
    ],
)
def test_bad_input_is_named(tmp_path, changes, message):
    with pytest.raises(DistgnnError, match=message):
        read(tmp_path, **KEYS | changes)


@pytest.mark.parametrize("text", ["id;x\na;1.234\nb;5\n", 'id,x\na,"1,234"\nb,5\n'])
def test_a_doubtful_separator_takes_the_option_or_follows_other_columns(tmp_path, text):
    def mean(nodes, **keys):
        return read(tmp_path, nodes, "a,b\n", scaling="standard", **keys).columns[0]["mean"]

    with pytest.raises(DataError, match=r"line 2.*234.*data\.decimal"):
        mean(text)
    point, comma = (1.234, 1234) if ";" in text else (1234, 1.234)
    assert mean(text, decimal="point") == (point + 5) / 2
    assert mean(text, decimal="comma") == (comma + 5) / 2
    delimiter = text[2]
    shown = text.replace("x\n", f"x{delimiter}y\r").replace("\n", f'{delimiter}"0,5"\n')
    assert mean(shown) == (comma + 5) / 2


def test_ids_of_one_column_may_hold_spaces(tmp_path):
    data = read(tmp_path, "city\nNew York\nRome\n", "New York,Rome\n")
    assert (data.ids.to_pylist(), by_name(data)) == (["New York", "Rome"], {})


def test_options_that_shape_the_parse_shape_the_format(tmp_path):
    changes = [{}, {"label": "kind"}, {"features": ()}, {"directed": True}, {"nodes": None}, KEYS]
    changes.append(KEYS | {"split": (0.4, 0.3, 0.3)})
    assert len({source_of(tmp_path, **change).format for change in changes}) == len(changes)
    assert source_of(tmp_path, split_seed=3).format == source_of(tmp_path).format


def test_a_row_of_totals_does_not_pass_in_silence(tmp_path):
    nodes = NODES + "Total,,1361.75,,\n"
    with pytest.raises(DataError, match="line 8: 'Total' has no edge"):
        read(tmp_path, nodes, **KEYS)
    assert read(tmp_path, nodes, EDGES + "b,Total,1\n", **KEYS).nodes == 7


def test_a_row_index_gives_way_to_a_column_of_ids(tmp_path):
    nodes, edges = ",node_id,y\n0,2,c\n1,0,a\n2,1,b\n", ",0,1\n0,0,2\n"
    data = read(tmp_path, nodes, edges, label="y")
    assert (data.labels.tolist(), data.edges.tolist()) == ([0, 1, 2], [[0, 2]])


def test_a_first_row_is_not_dropped_in_silence(tmp_path):
    notes = read(tmp_path, edges="ann,bob\n7,b\n").notes
    assert any("Took 'ann', 'bob' as the header" in note for note in notes)
    data = read(tmp_path, None, "## word pieces\nsource,target\n##ing,go\ngo,##es\n")
    assert data.ids.to_pylist() == ["##es", "##ing", "go"]


@pytest.mark.parametrize(
    "edges", ["Pages, 2019\nid_1,id_2\n0,1\n1,2\n", "0 1 0,5\n1 2 1,5\n", "0, 1, 5\n1, 2, 5\n"]
)
def test_a_comma_need_not_end_a_field(tmp_path, edges):
    assert read(tmp_path, None, edges).edges.tolist() == [[0, 1], [1, 2]]


@pytest.mark.parametrize("title", ["Friends, as of May\n", "2019, final\n"])
@pytest.mark.parametrize("ids", [[0, 1, 2, 3], ["ann", "bob", "cy", "di"]])
def test_a_title_as_wide_as_the_table_is_not_its_header(tmp_path, title, ids):
    nodes = "id,kind\n" + "".join(f"{node},cat\n" for node in ids)
    edges = "id_1,id_2\n" + "".join(f"{u},{v}\n" for u, v in pairwise(ids))
    data = read(tmp_path, title + nodes, title + edges)
    assert (data.ids.to_pylist(), data.edges.tolist()) == (ids, [[0, 1], [1, 2], [2, 3]])


@pytest.mark.parametrize("header", ["name,kind\nann,cat\nbob,dog\n", "who,age\nann,3\nbob,4.5\n"])
def test_a_header_below_a_title_does_not_become_a_node(tmp_path, header):
    edges = "source,target\nann,bob\n"
    with pytest.raises(DataError, match=r"nodes.csv, line 2: .* seems to be the header.*'# '"):
        read(tmp_path, f"Pets,2019\n{header}", edges)
    assert read(tmp_path, f"# Pets,2019\n{header}", edges).nodes == 2
    assert (
        read(tmp_path, f"Pets,2019\n{header}", edges + f"ann,{header.split(',')[0]}\n").nodes == 3
    )
    assert read(tmp_path, "who,age\ncy,NA\nann,3\nbob,4\n", edges).nodes == 3


def test_a_header_with_spaces_is_not_a_title(tmp_path):
    data = read(tmp_path, "who, age\nann,NA\nbob,3\ncy,4\n", "a, b\nann,bob\nbob,cy\ncy,ann\n")
    assert (data.ids.to_pylist(), len(data.edges)) == (["ann", "bob", "cy"], 3)


@pytest.mark.parametrize("nodes", [None, "id\nann\nbob\n"])
def test_a_title_that_cannot_be_told_is_named_as_a_cause(tmp_path, nodes):
    edges = "Friends, as of May\nwho,whom\nann,bob\n"
    with pytest.raises(DataError, match=r"title.* with '# '"):
        read(tmp_path, nodes, edges)
    assert len(read(tmp_path, nodes, f"# {edges}", header=True).edges) == 1
    assert "is a title" in " ".join(read(tmp_path, None, edges, header=True).notes)


def test_an_odd_id_among_numbers_is_noted(tmp_path):
    assert any("'x' is a node" in note for note in read(tmp_path, None, "1,2\n1,x\n").notes)


def test_a_separate_accent_makes_no_second_category(tmp_path):
    split, usual = (
        read(tmp_path, text, **KEYS) for text in (NODES.replace("ö", "o\u0308", 1), NODES)
    )
    assert "home town=Köln" in usual.feature_names
    assert by_name(split) == by_name(usual)
