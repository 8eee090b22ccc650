from pathlib import Path

import numpy as np
import pytest
import scipy.sparse
import torch

from distgnn.api.given_graph import as_data
from distgnn.data.config import DataConfig
from distgnn.data.source import locate
from distgnn.dgl_import import import_dgl
from distgnn.errors import DataError, JobError
from distgnn.progress import Progress
from tests.data.samples import CODES, FEATURES, LABELS, small_ogb
from tests.shared_data import shared

EDGES = np.array([[0, 1], [1, 0], [4, 3]])
MASKS = {f"{name}_mask": np.equal(CODES, i) for i, name in enumerate(("train", "val", "test"), 1)}
ADJACENCY = scipy.sparse.csr_array((np.ones(3), tuple(EDGES.T)), shape=(6, 6))
ARRAYS = {"edges": EDGES, "features": np.array(FEATURES), "labels": np.array(LABELS), **MASKS}


def read(path, **keys):
    return locate(DataConfig(path=str(path), **keys), path, Progress()).read()


def assert_is_the_sample(data, splits=(CODES,)):
    assert (data.edges.tolist(), data.features.tolist()) == (EDGES.tolist(), FEATURES)
    assert [data.classes[code] for code in data.labels] == LABELS
    assert data.splits.tolist() == list(splits)


def dgl_graph():
    graph = import_dgl().graph(tuple(torch.tensor(EDGES.T)), num_nodes=6)
    for name, values in {"feat": FEATURES, "label": LABELS, **MASKS}.items():
        graph.ndata[name] = torch.tensor(values)
    return graph


def pyg_graph():
    from torch_geometric.data import Data

    fields = {"edge_index": EDGES.T, "x": FEATURES, "y": LABELS, **MASKS}
    return Data(**{name: torch.tensor(values) for name, values in fields.items()})


def compressed_rows(prefix, matrix):
    return {f"{prefix}_{p}": getattr(matrix, p) for p in ("data", "indices", "indptr", "shape")}


def test_both_npz_layouts(tmp_path):
    path, attributes = tmp_path / "g.npz", compressed_rows("attr", scipy.sparse.csr_array(FEATURES))
    rows = {"labels": LABELS, **compressed_rows("adj", ADJACENCY), **attributes}
    np.savez(path, **rows, node_names=list("fedcba"), class_names=np.array([{}]))
    assert_is_the_sample(read(path), splits=())
    assert read(path).ids.to_pylist() == list("fedcba")
    masks = {f"{name}s": [mask, mask] for name, mask in MASKS.items()}
    np.savez(path, edges=EDGES, node_features=FEATURES, node_labels=LABELS, **masks)
    assert_is_the_sample(read(path), splits=(CODES, CODES))
    for arrays, message in (
        ({"other": EDGES}, "holds the arrays 'other'"),
        (rows | {"attr_indices": rows["attr_indices"] + 99}, "damaged"),
        (rows | {"adj_shape": (6, 10**12)}, "not a square"),
        ({"edges": EDGES + 5, "node_features": FEATURES}, "node 6 does not exist"),
    ):
        np.savez(path, **arrays)
        with pytest.raises(DataError, match=rf"g\.npz.*{message}"):
            read(path)


def test_a_graph_saved_by_dgl(tmp_path):
    graph, path = dgl_graph(), tmp_path / "graph.bin"
    graph.edata["w"] = torch.tensor([1.0, 2, 3])
    import_dgl().save_graphs(str(path), [graph])
    assert_is_the_sample(read(path))
    assert read(path, weight="w").weights.tolist() == [1, 2, 3]
    with pytest.raises(DataError, match=r"no 'y'\. Set data\.label to one of:.*'label'"):
        read(path, label="y")
    whole = path.read_bytes()
    for cut in (1, 8, 40, 300):
        path.write_bytes(whole[:-cut])
        with pytest.raises(DataError, match=r"graph\.bin is truncated"):
            read(path)


@pytest.mark.parametrize(
    "make",
    [
        dgl_graph,
        pyg_graph,
        lambda: ARRAYS,
        lambda: ARRAYS | {"edges": ADJACENCY, "features": scipy.sparse.coo_matrix(FEATURES)},
    ],
)
def test_graphs_in_memory(make, tmp_path):
    assert_is_the_sample(read(kept(make(), tmp_path)))
    assert kept(make(), tmp_path) == kept(make(), tmp_path)


def test_a_misspelt_key_is_not_passed_over(tmp_path):
    with pytest.raises(DataError, match="'feats', which would go unused"):
        kept({"edges": EDGES, "feats": FEATURES}, tmp_path)


@pytest.mark.parametrize("labels", [[0, 1, -1, -1, 1], [0.0, 1.0, -1.0, np.nan, 1.0]])
def test_minus_one_is_no_label(labels, tmp_path):
    data = read(kept({"edges": EDGES, "labels": labels}, tmp_path))
    assert (data.classes, data.labels.tolist()) == ([0, 1], [0, 1, -1, -1, 1])


def kept(graph, cache):
    with as_data(graph, {}, cache) as settings:
        return Path(settings["data"]["path"])


def test_any_change_in_memory_changes_the_key(tmp_path):
    changed = [ARRAYS | {name: np.roll(array, 1, 0)} for name, array in ARRAYS.items()]
    assert len({kept(graph, tmp_path) for graph in [ARRAYS, *changed]}) == 7


def test_a_published_set_takes_another_kind_of_label_but_no_column(tmp_path):
    data = read(small_ogb(tmp_path), label_kind="regression")
    assert data.label_values[:, 0].tolist() == LABELS
    with pytest.raises(JobError, match=r"data\.label is for tables"):
        read(tmp_path, label="y")


@pytest.mark.parametrize(
    ("name", "shape", "kind", "first", "splits"),
    [
        ("amazon_electronics_computers", (13_752, 767), "multiclass", "Desktops", 0),
        ("minesweeper", (10_000, 7), "binary", 0, 10),
    ],
)
def test_real_npz_files(name, shape, kind, first, splits):
    data = read(shared(f"npz/{name}.npz"))
    assert (data.features.shape, data.label_kind) == (shape, kind)
    assert (data.classes[0], len(data.splits)) == (first, splits)
