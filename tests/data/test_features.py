import json
import re

import numpy as np
import pandas as pd
import pytest
import scipy.sparse

from distgnn.data.encoding import encoding_of
from distgnn.errors import DataError
from tests.data.table_samples import KEYS, NODES, by_name, read

COUNT = 120
ROW = np.arange(COUNT)


def read_frame(folder, columns, parquet=False, **keys):
    frame, path = pd.DataFrame({"id": ROW, **columns}), folder / "table"
    (frame.to_parquet if parquet else frame.to_csv)(path, index=False)
    return read(folder, path, "0,1\n", **keys)


@pytest.mark.parametrize("parquet", [False, True])
def test_text_ids_and_splits_are_left_out_aloud(tmp_path, parquet):
    columns = {
        "bio": [f"Person {i} writes" for i in ROW],
        "account": ROW * 7919 + 10**14,
        "row": ROW[::-1],
        "fold": np.array(["train", "val", "Test"])[ROW % 3],
        "income": ROW**2,
        "shop_id": ROW % 2 + 50,
        "zip": np.array(["02134", "10001"])[ROW % 2],
        "member": ROW % 2 == 0,
    }
    data = read_frame(tmp_path, columns, parquet)
    assert data.feature_names == [
        *("income", "member"),
        *("shop_id=50", "shop_id=51", "zip=02134", "zip=10001"),
    ]
    assert "Left out as free text or ids: 'account', 'bio', 'row'." in data.notes
    chosen = read_frame(tmp_path, columns, parquet, features=("Row", "bio"))
    assert chosen.feature_names == ["bio has person", "bio has writes", "row"]


def test_one_word_among_numbers_is_named_but_na_is_missing(tmp_path):
    values = [str(i / 2) for i in ROW]
    assert by_name(read_frame(tmp_path, {"x": ["N/A", *values[1:]]}))["x missing"][:2] == [1, 0]
    with pytest.raises(DataError, match="line 2, column 'x': '12 kg'"):
        read_frame(tmp_path, {"x": ["12 kg", *values[1:]]})


@pytest.mark.parametrize("odd", ["#DIV/0!", "#WERT!", "(2.5)", "$3", "12 %", "4-"])
@pytest.mark.parametrize("label", [None, "x"])
def test_a_spreadsheets_cell_among_few_numbers_is_named(tmp_path, odd, label):
    with pytest.raises(DataError, match=f"line 3, column 'x': '{re.escape(odd)}'"):
        read_frame(tmp_path, {"x": [1, odd, *ROW[2:] % 4]}, label=label)


def test_amounts_do_not_become_categories(tmp_path):
    with pytest.raises(DataError, match="line 2, column 'x': '0%'"):
        read_frame(tmp_path, {"x": [f"{i % 40}%" for i in ROW]})


def test_numbers_that_become_categories_say_why_and_version_1_left_dates_out(tmp_path):
    columns = {"rooms": np.resize(["1", "2", "3+"], COUNT), "day": np.resize(["2024-05-01"], COUNT)}
    data = read_frame(tmp_path, columns, version=1)
    assert data.feature_names == ["rooms=1", "rooms=2", "rooms=3+"]
    assert any("line 4, column 'rooms' holds '3+'" in note for note in data.notes)
    assert "Left out as dates: 'day'." in data.notes


def test_too_many_categories_are_refused(tmp_path):
    nodes = "id,word\n" + "".join(f"{i},w{i}\n" for i in range(10_001))
    with pytest.raises(DataError, match="no word occurs twice"):
        read(tmp_path, nodes, "0,1\n", features="word")
    with pytest.raises(DataError, match="limit is 10,000"):
        read(tmp_path, nodes, "0,1\n", label="word")


def test_list_columns_are_taken_as_they_are(tmp_path):
    vectors = [None, *([i, -0.5] for i in ROW[1:])]
    found = by_name(read_frame(tmp_path, {"v": vectors}, parquet=True))
    assert (found["v[0]"], found["v missing"][:2]) == (ROW.tolist(), [1, 0])
    for bad, message in (([1.0], "has 1 numbers, not 2"), ([1, np.inf], "infinite")):
        with pytest.raises(DataError, match=f"row {COUNT}, column 'v'.*{message}"):
            read_frame(tmp_path, {"v": [*vectors[:-1], bad]}, parquet=True)


@pytest.mark.parametrize("name", ["x.npy", "x.npz", "sparse.npz", "x.json"])
def test_a_feature_file_follows_the_rows_of_the_table(tmp_path, name):
    ids, matrix, path = ["7", "007", "NA", "b", "é", "c"], np.tri(6, 6), tmp_path / name
    lists = {ids[i]: list(range(i + 1)) for i in (3, 1, 0, 2, 5, 4)}
    {
        "x.npy": lambda: np.save(path, matrix),
        "x.npz": lambda: np.savez(path, anything=matrix),
        "sparse.npz": lambda: scipy.sparse.save_npz(path, scipy.sparse.csr_array(matrix)),
        "x.json": lambda: path.write_text(json.dumps(lists)),
    }[name]()
    data = read(tmp_path, feature_file=str(path), **KEYS)
    assert data.feature_names[4:6] == ["home town missing", f"{path.stem}[0]"]
    order = [ids.index(node) for node in data.ids.to_pylist()]
    np.testing.assert_equal(data.features[:, 5:], matrix[order])


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ('{"zed": [1]}', "'zed' is not the id"),
        ('{"b": [1000000000000]}', "from 0 to 99,999"),
        ('{"b": [0.5]}', "feature indices"),
        ('{"b": [1], "b": [2]}', "listed twice"),
        ('{"b": [1', "truncated"),
        (np.ones((5, 2)), "5 rows, but data.nodes has 6"),
        (np.full((6, 2), np.inf), "row 1: value 1 is infinite"),
        (np.array([{}] * 6), "no plain array"),
    ],
)
def test_a_bad_feature_file_is_named(tmp_path, content, message):
    path = tmp_path / ("x.json" if isinstance(content, str) else "x.npy")
    path.write_text(content) if isinstance(content, str) else np.save(path, content)
    with pytest.raises(DataError, match=f"{path.name}.*{message}"):
        read(tmp_path, feature_file=str(path))


def test_a_saved_encoding_applies_to_a_new_table(tmp_path):
    old = read(tmp_path, **KEYS)
    encoding = json.loads(json.dumps(encoding_of(old, directed=False, degrees=False)))
    np.testing.assert_equal(read(tmp_path, encoding=encoding, **KEYS).features, old.features)
    nodes = "name,extra,Age,Home_Town\np,1,30.5,Köln\nq,2,,Oslo\n"
    new = read(tmp_path, nodes, "p,q\n", encoding=encoding, **KEYS)
    assert new.features.tolist() == [old.features[1].tolist(), [0, 1, 0, 0, 0]]
    assert (new.classes, new.labels.tolist()) == (old.classes, [-1, -1])
    assert any("'Oslo'" in note for note in new.notes)
    with pytest.raises(DataError, match=r"nodes\.csv lacks 'age'.*data\.nodes"):
        read(tmp_path, NODES.replace("age", "years"), encoding=encoding)
    with pytest.raises(DataError, match=r"trained on 'age', 'home town'\. Set data\.nodes"):
        read(tmp_path, None, "1,2\n", encoding=encoding)
    with pytest.raises(DataError, match="newer distgnn"):
        read(tmp_path, encoding=encoding | {"version": 3})


@pytest.mark.parametrize(
    ("values", "given", "kind", "classes"),
    [
        (["b", "c", "", "a"], None, "multiclass", ["a", "b", "c"]),
        (["2.0", "1", "NA", "10"], None, "multiclass", [1, 2, 10]),
        (["007", "7", "8"], None, "multiclass", ["007", "7", "8"]),
        (range(24), None, "multiclass", list(range(24))),
        (["TRUE", "False", "true"], None, "binary", [False, True]),
        ([1, -1], "multiclass", "multiclass", [-1, 1]),
        ([0.5, 1, 2], None, "regression", ["y"]),
        (range(30, 90), None, "regression", ["y"]),
        ([1, 2, 3], "regression", "regression", ["y"]),
        (["a|b", "c", ""], None, "multilabel", ["a", "b", "c"]),
        (["a, b", "c"], "multilabel", "multilabel", ["a", "b", "c"]),
    ],
)
def test_the_kind_of_label_is_inferred_or_given(tmp_path, values, given, kind, classes):
    column = np.resize(np.array(values, object), COUNT)
    data = read_frame(tmp_path, {"y": column}, label="y", label_kind=given)
    assert (data.label_kind, data.classes, data.features.shape[1]) == (kind, classes, 0)


def test_three_ways_to_give_several_labels(tmp_path):
    flags = np.column_stack([ROW % 2, ROW % 3 == 0]).astype(int)
    tags = [np.array(["a", "b"])[row == 1].tolist() for row in flags]
    for columns in ({"a": flags[:, 0], "b": flags[:, 1] == 1}, {"y": tags}, {"y": flags.tolist()}):
        data = read_frame(tmp_path, columns, parquet=True, label=tuple(columns))
        assert (data.label_kind, data.label_values.tolist()) == ("multilabel", flags.tolist())
