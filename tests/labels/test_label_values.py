"""Which values are labels, which class is positive, and which features give the label away."""

import numpy as np
import pandas as pd
import pytest

from distgnn.data.config import DataConfig
from distgnn.data.source import locate
from distgnn.errors import DataError, JobError
from distgnn.progress import Progress
from tests.data.writers import write_ogb_nodes
from tests.labels.label_tables import NOISE, ROWS, as_given, read, read_collection

PATH = np.column_stack([np.arange(ROWS - 1), np.arange(1, ROWS)])


def column(*values):
    return [values[row % len(values)] for row in range(ROWS)]


def read_path(path, **keys):
    return locate(DataConfig(path=str(path), **keys), path.parent, Progress()).read()


def read_npz(folder, labels, features=NOISE[:, None], **keys):
    np.savez(folder / "g.npz", edges=PATH, node_features=features, node_labels=labels)
    return read_path(folder / "g.npz", **keys)


@pytest.mark.parametrize(
    ("cells", "keys", "expected"),
    [
        (["a", "b", "Unknown"], {}, ["a", "b", None]),
        (["1", "2", "unknown"], {}, [1, 2, None]),
        ([0, 1, -1], {}, [0, 1, None]),
        ([1.0, 2.0, 3.0, -1.0], {}, [1, 2, 3, None]),
        ([0, 1, -100], {}, [0, 1, None]),
        (["cat", "dog", "-1", "NA"], {}, ["cat", "dog", None, None]),
        (["True", "FALSE", "None", "?"], {}, [True, False, None, None]),
        (["Fraud", "Fraud", "FRAUD.", "ok"], {}, ["Fraud", "Fraud", "Fraud", "ok"]),
        (["a", "b", "(blank)", "Not available"], {}, ["a", "b", None, None]),
        (["yes", "no", "yes", "Y", "no", "0"], {}, ["yes", "no", "yes", "yes", "no", "no"]),
        (["+", "-", "0", "?"], {}, ["+", "-", "0", None]),
        ([-1, 1], {}, [-1, 1]),
        ([-2, -1, 0, 1], {}, [-2, -1, 0, 1]),
        (["none", "attack"], {}, ["none", "attack"]),
        ([0, 1, -1], {"unlabelled": ()}, [0, 1, -1]),
        (["a", "b", "unknown"], {"unlabelled": "B"}, ["a", None, "unknown"]),
        ([0, 1, 2], {"unlabelled": (2, "later")}, [0, 1, None]),
        ([0.5, 1.5, 2.5, 99], {"unlabelled": 99}, [0.5, 1.5, 2.5, None]),
        ([0.5, 1.5, 2.5, "unknown"], {}, [0.5, 1.5, 2.5, None]),
    ],
)
def test_labels_come_back_as_they_were_meant(tmp_path, cells, keys, expected):
    labels = np.array(column(*cells))
    for data in (read(tmp_path, {"y": labels}, **keys), read_npz(tmp_path, labels, **keys)):
        assert repr(as_given(data)) == repr(column(*expected))


@pytest.mark.parametrize(
    ("cells", "keys", "message"),
    [
        (["mild", "none", "severe"], {}, r"'none' may be a class.*data.unlabelled to \['none'\]"),
        (["fraud", "legit", "TBD"], {}, "'TBD' may be a class"),
        (["EU", "NA", "APAC"], {}, "'NA' may be a class"),
        ([0.5, 1.5, 2.5, -1, -1], {}, "may be a quantity"),
        (["a", "b", "unknown"], {"unlabelled": "unkown"}, "has no label 'unkown'"),
        (["fraud", "unknown"], {}, "needs at least two.*data.unlabelled"),
        (["a", "b"], {"positive": "c"}, "data.positive is 'c', but must be one of"),
        (["a", "b", "c"], {"positive": "c"}, "is for a binary label"),
    ],
)
def test_what_is_unclear_or_wrong_is_refused(tmp_path, cells, keys, message):
    with pytest.raises((DataError, JobError), match=message):
        read(tmp_path, {"y": column(*cells)}, **keys)


@pytest.mark.parametrize("cells", [("1", "0"), ("True", "False"), (True, False, None), (4, 2)])
def test_parquet_labels_keep_their_type(tmp_path, cells):
    pd.DataFrame({"id": range(ROWS), "y": column(*cells)}).to_parquet(tmp_path / "nodes.parquet")
    data = read(tmp_path, {}, nodes=str(tmp_path / "nodes.parquet"))
    assert repr(as_given(data)) == repr(column(*cells))


@pytest.mark.parametrize("cells", [(["a"], ["b", "a"], [], None), ([1, 0], [1, 1], [0, 0], None)])
def test_lists_that_pandas_printed_are_several_labels(tmp_path, cells):
    found = read(tmp_path, {"y": column(*cells)}).label_values
    np.testing.assert_equal(found, column([1, 0], [1, 1], [0, 0], [np.nan, np.nan]))


def test_one_of_several_labels_may_be_unknown(tmp_path):
    flags = np.array(column([1, 0], [0, -1], [-1, -1], [0, 1]))
    table = read(tmp_path, {"y": flags[:, 0], "z": flags[:, 1]}, label=("y", "z"))
    for data in (table, read_npz(tmp_path, flags)):
        np.testing.assert_array_equal(data.label_values, np.where(flags < 0, np.nan, flags))
        assert data.labels.tolist() == column(0, 0, -1, 0)


def test_a_benchmarks_format_loses_its_unlabelled_rows_from_the_split(tmp_path):
    parts = np.split(np.arange(ROWS), 3)
    folder = write_ogb_nodes(
        tmp_path / "set", PATH, NOISE[:, None], np.array(column(0, 1, -1)), *parts
    )
    data = read_path(folder, positive=0)
    assert (data.label_kind, data.classes, as_given(data)) == ("binary", [1, 0], column(0, 1, None))
    assert ((data.splits[0] == 0) == (data.labels < 0)).all()
    assert read_path(folder, unlabelled=()).classes == [-1, 0, 1]


@pytest.mark.parametrize(
    ("cells", "given", "positive"),
    [
        (["fraud", "legit", "legit"], None, "fraud"),
        (["ham", "ham", "spam"], None, "spam"),
        (["Yes", "Yes", "No"], None, "Yes"),
        (["Y", "Y", "N"], None, "Y"),
        (["T", "T", "G"], None, "G"),
        ([True, True, False], None, True),
        ([1, 1, 2], None, 1),
        (["fraud", "legit", "legit"], "LEGIT", "legit"),
        (["yes", "no"], False, "no"),
        ([0, 1], "0", 0),
    ],
)
def test_the_positive_class_is_last(tmp_path, cells, given, positive):
    labels = column(*cells)
    for reader in (read, read_collection):
        data = reader(tmp_path, {"y": labels}, positive=given)
        assert (data.classes[1], as_given(data)) == (positive, labels)


KIND, FRAUD = np.array(column("a", "b", "c", "a")), np.array(column("fraud", "ok", "ok", "ok"))
EVERY_SEVENTH = np.arange(ROWS) % 7 == 0


@pytest.mark.parametrize(
    ("label", "features"),
    [
        (FRAUD, {"leak": FRAUD}),
        (FRAUD, {"leak": FRAUD == "ok"}),
        (FRAUD, {"leak": np.where(FRAUD == "ok", np.nan, NOISE**2)}),
        (FRAUD, {"leak": np.where(EVERY_SEVENTH, np.nan, FRAUD == "ok")}),
        (KIND, {"leak": pd.Series(KIND).map({"a": 7, "b": 2, "c": 4})}),
        (KIND, {"leak": np.where(EVERY_SEVENTH, None, KIND)}),
        (KIND, {"leak": np.where(np.arange(ROWS) % 3, None, KIND)}),
        (KIND, {"leak_b": KIND == "b", "leak_c": KIND == "c"}),
        (np.exp(NOISE[::-1]), {"leak": -100 * NOISE[::-1]}),
    ],
)
def test_a_copy_of_the_label_is_refused_by_name(tmp_path, label, features):
    for reader in (read, read_collection):
        with pytest.raises(DataError, match=r": 'leak.* cop(y|ies) the label"):
            reader(tmp_path, {"y": label, **features})
    assert read(tmp_path, {"y": label, **features}, leak_check=False).features.shape[1] > 1


def test_in_twenty_rows_names_are_a_copy_and_a_flag_is_not(tmp_path):
    label = np.where(np.arange(ROWS) < 20, column("a", "b"), None)
    assert "flag" in read(tmp_path, {"y": label, "flag": column(0, 1)}).feature_names
    with pytest.raises(DataError, match="'leak' copies the label"):
        read(tmp_path, {"y": label, "leak": column("a", "b")})


def test_a_copy_in_a_matrix_is_refused_by_number(tmp_path):
    with pytest.raises(DataError, match="'feature 1' copies the label"):
        read_npz(tmp_path, FRAUD, np.column_stack([NOISE, FRAUD == "ok"]))


@pytest.mark.parametrize(
    ("label", "feature"),
    [
        (NOISE > 0.5, NOISE),
        (FRAUD, (FRAUD == "ok") ^ (np.arange(ROWS) == 77)),
        (KIND, KIND == "b"),
        (KIND, np.array(column("a1", "b1", "c1", "a2", "a1", "b2", "c1", "a2"))),
        (np.arange(ROWS) == 5, np.arange(ROWS) == 5),  # one row in 120 can match by chance
        (NOISE[::-1] + 0.05 * NOISE, NOISE[::-1]),
    ],
)
def test_a_strong_feature_is_kept(tmp_path, label, feature):
    names = read(tmp_path, {"y": label, "strong": feature}).feature_names
    assert any(name.startswith("strong") for name in names)
