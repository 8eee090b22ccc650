import numpy as np
import pytest

from distgnn.data.config import DataConfig
from distgnn.data.dataset import TEST, TRAIN, UNUSED, VALID
from distgnn.data.splits import fold_split
from distgnn.errors import JobError
from distgnn.prepare.split import run_split
from tests.data.collection_samples import stored, write_tu

LABELS = np.random.default_rng(0).permutation(np.repeat([0, 1, 2, -1], [140, 53, 7, 9]))


@pytest.mark.parametrize("folds", [2, 10])
def test_each_round_of_folds_tests_every_label_once_in_proportion(folds):
    splits = np.array([fold_split(LABELS, folds, run, 3, "graph") for run in range(2 * folds)])
    for round_ in (splits[:folds], splits[folds:]):
        assert np.array_equal((round_ == TEST).sum(0), LABELS >= 0)
    assert not np.array_equal(splits[0] == TEST, splits[folds] == TEST)
    assert not np.array_equal(splits[0], fold_split(LABELS, folds, 0, 4, "graph"))
    for split in splits:
        assert np.array_equal(split == UNUSED, LABELS < 0)
        counts = {code: np.bincount(LABELS[split == code], minlength=3) for code in (1, 2, 3)}
        assert np.abs(counts[TEST] - np.array([140, 53, 7]) / folds).max() < 1
        assert np.abs(counts[VALID] - (counts[TRAIN] + counts[VALID]) / 10).max() < 1.5


def test_too_many_folds():
    with pytest.raises(JobError, match="only 200 labelled graphs"):
        fold_split(LABELS, 201, 0, 0, "graph")
    with pytest.raises(JobError, match="both set"):
        DataConfig("demo", folds=5, split=0)


@pytest.mark.parametrize("choice", [{"folds": 5}, {"split": (0.6, 0.2, 0.2)}])
def test_a_quantity_is_stratified_by_its_deciles(tmp_path, choice):
    values = np.random.default_rng(0).permutation(100)
    lone_nodes = {"A": [], "graph_indicator": range(1, 101), "graph_attributes": values}
    nothing = dict.fromkeys(["graph_labels", "node_labels", "edge_labels"])
    graph = stored(tmp_path, path=write_tu(tmp_path / "toy", **lone_nodes, **nothing))
    split = run_split(graph, DataConfig("demo", **choice), 1)
    assert np.bincount(values[split == TEST] // 10).tolist() == [2] * 10


def test_folds_are_of_whole_graphs_or_else_of_nodes(tmp_path):
    options = DataConfig("demo", folds=3)
    for name, extra, rows in (("cluster", {"max_graphs": 12}, 12), ("demo", {}, 3000)):
        graph = stored(tmp_path, name=name, **extra)
        tested = sum(run_split(graph, options, run) == TEST for run in range(3))
        assert tested.tolist() == [1] * rows
