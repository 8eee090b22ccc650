import numpy as np

from distgnn.data.config import DataConfig
from distgnn.data.dataset import TEST, TRAIN
from distgnn.data.source import locate
from distgnn.progress import Progress


def test_demo_is_repeatable_and_touches_no_file(tmp_path):
    source = locate(DataConfig(name="demo"), tmp_path / "downloads", Progress())
    first, second = source.read(), source.read()
    assert source.files == () and not any(tmp_path.iterdir())
    for name in ("edges", "features", "labels", "splits"):
        np.testing.assert_array_equal(getattr(first, name), getattr(second, name))


def test_neighbours_help_but_do_not_make_it_trivial(tmp_path):
    data = locate(DataConfig(name="demo"), tmp_path, Progress()).read()
    train, test = data.splits[0] == TRAIN, data.splits[0] == TEST

    def accuracy(features):
        weights = np.linalg.lstsq(features[train], np.eye(5)[data.labels[train]], rcond=None)[0]
        return ((features[test] @ weights).argmax(axis=1) == data.labels[test]).mean()

    summed = data.features.copy()
    for source, target in (data.edges.T, data.edges.T[::-1]):
        np.add.at(summed, target, data.features[source])
    assert accuracy(data.features) + 0.15 < accuracy(summed) < 0.95
