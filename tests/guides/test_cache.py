import pandas as pd

from tests.guides.reader import follow


def test_trees_learn_more_from_the_hops_than_from_the_features(tmp_path, monkeypatch):
    names = follow("cache.md", tmp_path, monkeypatch)
    assert names["with_hops"] > names["alone"] + 0.2
    assert pd.read_parquet("hops.parquet").shape == (3000, 1 + 5 * 32)
    assert set(pd.read_csv("test.csv").split) == {"test"}
