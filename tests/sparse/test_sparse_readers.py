"""Readers keep sparse features sparse, and give the values of their dense paths."""

import json

import numpy as np
import pandas as pd
import pytest
import scipy.sparse

from distgnn.data.conditioning import conditioned
from distgnn.data.config import DataConfig
from distgnn.data.source import locate
from distgnn.data.sparsity import dense
from distgnn.errors import DataError
from distgnn.progress import Progress

NODES = 700


def read(folder, **keys):
    config = DataConfig(**keys)
    return conditioned(locate(config, folder, Progress()).read(), config, None)


def assert_as_dense(folder, stored_densely, sparse=True, **keys):
    data = read(folder, **keys)
    with stored_densely():
        expected = read(folder, **keys)
    assert isinstance(expected.features, np.ndarray)
    assert scipy.sparse.issparse(data.features) == sparse
    assert data.features.dtype == np.float32
    np.testing.assert_allclose(dense(data.features), expected.features, rtol=1e-6)
    assert (data.notes, data.feature_names) == (expected.notes, expected.feature_names)
    return data


def write_npz(folder, x):
    x = scipy.sparse.csr_array(x)
    lists = {f"attr_{part}": getattr(x, part) for part in ("data", "indices", "indptr", "shape")}
    np.savez(folder / "g.npz", edges=[[0, 1]], node_labels=np.arange(x.shape[0]) % 3, **lists)
    return str(folder / "g.npz")


def counts():
    return np.random.poisson(0.02, (NODES, 300)).astype(np.float32)


@pytest.fixture
def tables(tmp_path):
    ids, words = np.arange(NODES), [f"w{number}" for number in range(400)]
    nodes = {
        "id": ids,
        "age": np.where(ids % 9, np.random.rand(NODES), np.nan),
        "city": np.where(ids % 11, [f"c{number % 290}" for number in ids], None),
        "tags": [f"a|t{number % 7}|a" for number in ids],
        "text": [" ".join(np.random.choice(words, 6)) for _ in ids],
        "vector": [f"[{1000 * np.random.rand()}, 0.5]" for _ in ids],
    }
    pd.DataFrame(nodes).to_csv(tmp_path / "nodes.csv", index=False)
    pd.DataFrame({"source": ids[1:], "target": ids[:-1]}).to_csv(
        tmp_path / "edges.csv", index=False
    )
    files = {name: str(tmp_path / f"{name}.csv") for name in ("nodes", "edges")}
    return files | {"features": tuple(nodes)[1:]}


def test_words_and_categories_beside_numbers(tmp_path, stored_densely, tables):
    data = assert_as_dense(tmp_path, stored_densely, **tables)
    assert [column["kind"] for column in data.columns] == [
        "number",
        "category",
        "parts",
        "words",
        "vector",
    ]
    assert (dense(data.features)[:, data.feature_names.index("tags has a")] == 1).all()


def test_two_kinds_of_node(tmp_path, stored_densely, tables):
    del tables["features"]
    assert_as_dense(tmp_path, stored_densely, **tables, target_nodes=tables["nodes"])


def test_json_lists_and_a_scipy_file(tmp_path, stored_densely, tables):
    x, tables["features"] = counts(), ("age",)
    lists = {node: 2 * np.flatnonzero(row).tolist() for node, row in enumerate(x)}
    (tmp_path / "x.json").write_text(json.dumps(lists))
    scipy.sparse.save_npz(tmp_path / "x.npz", scipy.sparse.csc_matrix(x))
    for name, expected in (("x.json", x > 0), ("x.npz", x)):
        data = assert_as_dense(
            tmp_path, stored_densely, **tables, feature_file=str(tmp_path / name)
        )
        assert np.array_equal(dense(data.features)[:, 2:], expected)


@pytest.mark.parametrize(("scaling", "sparse"), [("auto", True), ("standard", False)])
def test_odd_columns_and_rows_are_scaled(tmp_path, stored_densely, scaling, sparse):
    x = counts()
    x[:, 0], x[5], x[9, 2] = np.random.normal(2000, 9, NODES), 1, 1e6
    x[:, 1] *= -1000
    data = assert_as_dense(
        tmp_path, stored_densely, sparse, path=write_npz(tmp_path, x), scaling=scaling
    )
    assert any("'feature 0', 'feature 1', 'feature 2'" in note for note in data.notes)
    assert any("Shortened" in note for note in data.notes) == sparse


def test_a_bad_value_and_a_copy_of_the_label_are_named(tmp_path):
    x = counts()
    x[:, 40] = np.arange(NODES) % 3
    with pytest.raises(DataError, match="'feature 40' copies the label"):
        read(tmp_path, path=write_npz(tmp_path, x))
    x[12, 7] = np.nan
    with pytest.raises(DataError, match="row 13: value 8 is NaN"):
        read(tmp_path, path=write_npz(tmp_path, x))


def test_a_matrix_need_not_fit_in_memory_densely(tmp_path):
    rows = np.arange(2_000_000)
    x = scipy.sparse.csr_array((np.ones(len(rows), np.float32), (rows, rows % 99_991)))
    data = read(tmp_path, path=write_npz(tmp_path, x), scaling="none")
    assert data.features.shape == x.shape
