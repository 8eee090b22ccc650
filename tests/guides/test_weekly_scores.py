import pandas as pd
from sklearn.metrics import roc_auc_score

from tests.guides.reader import follow


def test_a_reader_gets_from_two_tables_to_weekly_scores(tmp_path, monkeypatch):
    names = follow("guides/weekly-scores.md", tmp_path, monkeypatch)
    truth = pd.Series(names["fraud"], names["accounts"].id)
    files = ("week1/scores.csv", "week2/early-scores.csv", "week2/scores.csv")
    first, early, second = (pd.read_csv(file, index_col="id") for file in files)
    assert (len(first), len(early), len(second)) == (500, 600, 600)
    for table in (first[first.label.isna()], early.drop(first.index), second[second.label.isna()]):
        assert roc_auc_score(truth[table.index], table.score) > 0.85
    assert second.split[first.index].equals(first.split)
    two = names["two"].set_index("id").score
    pd.testing.assert_series_equal(two, second.score[two.index], check_dtype=False, rtol=1e-4)
