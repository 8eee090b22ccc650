"""`--ids` gives the rows of the whole prediction, and `--vectors` what the last layer reads."""

import numpy as np
import pandas as pd
import pytest
from safetensors.numpy import load_file
from scipy.special import softmax

from distgnn.cache import digests
from distgnn.errors import DataError
from distgnn.graph.hops import Hops
from distgnn.kernels.backend import reference_kernels
from tests.graphs import Recorder
from tests.users_tables import EDGES, IDS, NODES, table_job, write_tables

ASKED = ("n77", IDS[-1], "n14", "n77", "n3")  # the second has no edge
SIGN = {"name": "sign", "order": 2, "hidden": 6}
GNAMRFF = {"name": "gnamrff", "order": 2, "frequencies": 5}
MODELS = {
    **{name: {"name": name, "hidden": 8, "layers": 2} for name in ("gcn", "gin", "gat", "mlp")},
    "sage": {"name": "sage", "hidden": 8, "layers": 3, "linear_head": True, "residual": True},
    "gatedgcn": {"name": "gatedgcn", "hidden": 8, "layers": 2},
    "embedding": {"name": "gcn", "hidden": 8, "layers": 2, "embedding": 3},
    "sign-lrga": SIGN | {"lrga_rank": 2},
    "sign-embedding": SIGN | {"embedding": 3},
    **{form: GNAMRFF | {"form": form} for form in ("hops", "filtered", "paper")},
}


def assert_rows_of(few, whole):
    expected = whole.set_index("id").loc[list(ASKED)].reset_index()
    vectors = (np.stack(table.pop("vector")) for table in (few, expected))
    np.testing.assert_allclose(*vectors, atol=1e-10)
    pd.testing.assert_frame_equal(few, expected, rtol=1e-10)


@pytest.mark.parametrize("model", MODELS)
def test_some_nodes_score_as_in_the_whole_graph(job, train, predict, tmp_path, model):
    run = train(job | {"model": MODELS[model]})
    for data in (None, write_tables(tmp_path / "new", edges=EDGES[250:])):
        few = predict(run, data, ids=ASKED, vectors=True, progress=(seen := Recorder()))
        assert_rows_of(few, predict(run, data, vectors=True))
        assert not any("whole graph" in note for note in seen.notes)


@pytest.mark.parametrize("model", [MODELS["gcn"], SIGN])
def test_directions_weights_and_label_inputs_count(job, train, predict, model):
    edges = pd.read_csv(job["data"]["edges"])
    edges.assign(w=1 + edges.index % 5).to_csv(job["data"]["edges"], index=False)
    job["data"] |= {"weight": "w", "directed": True}
    run = train(job | {"model": model | {"label_inputs": True}})
    assert_rows_of(predict(run, workers=2, ids=ASKED, vectors=True), predict(run, vectors=True))


@pytest.mark.parametrize("keys", [{"lrga_rank": 2}, {"correct_and_smooth": True}])
def test_a_model_that_needs_every_node_says_so(job, train, predict, keys):
    run, seen = train(job | {"model": MODELS["gcn"] | keys}), Recorder()
    assert_rows_of(predict(run, ids=ASKED, vectors=True, progress=seen), predict(run, vectors=True))
    assert any("runs on the whole graph" in note for note in seen.notes)
    with pytest.raises(DataError, match="No node has the id 'nobody'"):
        predict(run, ids=("n3", "nobody"))


def test_only_the_neighbourhood_is_read(train, tmp_path, monkeypatch):
    path = np.column_stack([IDS[:-1], IDS[1:]])
    run, read, rows = train(table_job(tmp_path / "data", edges=path)), Hops.read, set()

    def noting(self, norm, hop, ids, out):
        rows.update(ids.tolist())
        read(self, norm, hop, ids, out)

    monkeypatch.setattr(Hops, "read", noting)
    assert list(run.predict(ids=IDS[NODES // 2]).id) == [IDS[NODES // 2]]
    assert len(rows) == 5  # the node, and two on each side


def test_files_are_verified_again_only_once_they_change(job, train, tmp_path, monkeypatch):
    run, read, checksum = train(job, cache_dir=str(tmp_path / "cache")), [], digests.file_checksum
    monkeypatch.setattr(digests, "_WORTH_REMEMBERING", 0)
    monkeypatch.setattr(digests, "_SETTLED_SECONDS", 0)
    monkeypatch.setattr(digests, "file_checksum", lambda path: read.append(path) or checksum(path))
    expected, first = run.predict(ids=ASKED), len(read)
    run.predict(ids=ASKED)
    assert len(read) == first > 2
    (features,) = tmp_path.glob("cache/entries/graph-*/features.npy")
    np.save(features, np.load(features) + 1)
    pd.testing.assert_frame_equal(run.predict(ids=ASKED), expected)
    edges = tmp_path / "data/edges.csv"
    edges.write_text(edges.read_text().replace("n77", "n78"))
    with pytest.raises(DataError, match="training data has changed"):
        run.predict(ids=ASKED)


@pytest.mark.parametrize(
    ("keys", "last", "width"),
    [({}, "join", 18), ({"hop_attention": True}, "join", 6), ({"layers": 2}, "head.0", 6)],
)
def test_signs_vectors_are_the_input_to_its_last_map(
    job, train, predict, monkeypatch, keys, last, width
):
    monkeypatch.setattr("distgnn.models.sign._VALUES_AT_ONCE", 6 * 50)  # three chunks
    run = train(job | {"model": SIGN | keys})
    answer, weights = predict(run, probabilities=True, vectors=True), run.path / "model.safetensors"
    z, weights = np.stack(answer.vector), load_file(weights)
    logits = z @ weights[f"{last}.weight"].T + weights[f"{last}.bias"]
    assert z.shape == (NODES, width)
    np.testing.assert_allclose(softmax(logits, 1), answer.filter(like="probability_"), atol=1e-12)


@pytest.mark.parametrize("form", ["hops", "filtered", "paper"])
def test_gnamrffs_vectors_are_where_its_curves_are_read(job, train, predict, form):
    run = train(job | {"model": MODELS[form]}, data__label="price")
    with reference_kernels():  # the others read the curves from tables
        answer, weights = predict(run, vectors=True), load_file(run.path / "model.safetensors")
    waves = np.cos(np.stack(answer.vector)[..., None] * weights["a"] + weights["b"])
    curves = np.einsum("nkm,km->n", waves, _true_w(weights)) * np.sqrt(2 / 5)
    mean, scale = weights["label_scaling"]
    expected = (curves + weights.get("free_bias", 0)) * scale + mean
    np.testing.assert_allclose(answer.prediction, expected, rtol=1e-9)


def _true_w(weights):
    """Undo the damping of each curve's value at 0."""
    free, at_zero = weights["free_w"][..., 0], np.cos(weights["b"])
    at_zero /= np.linalg.norm(at_zero, axis=1, keepdims=True)
    return free - (1 - 1 / len(free)) * (free * at_zero).sum(1, keepdims=True) * at_zero
