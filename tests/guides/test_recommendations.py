import pandas as pd

from tests.guides.reader import follow


def test_a_reader_gets_from_ratings_to_recommendations(tmp_path, monkeypatch):
    names = follow("guides/recommendations.md", tmp_path, monkeypatch)
    found, ends = pd.read_csv("suggestions.csv"), {"user": "source", "film": "target"}
    assert (found.groupby("source").size() == 10).all()
    assert found.merge(pd.read_csv("liked.csv").rename(columns=ends)).empty
    assert (found.source % 6 == found.target % 6).mean() > 0.7  # by chance, a sixth
    assert len(names["fresh"]) and names["fresh"].merge(names["ratings"].rename(columns=ends)).empty
    assert set(names["like_the_first"] % 6) == {names["of_films"].id.iloc[0] % 6}
