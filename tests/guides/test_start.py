import pandas as pd

from tests.guides.reader import follow


def test_a_reader_gets_from_two_tables_to_the_unknown_labels(tmp_path, monkeypatch):
    names = follow("start.md", tmp_path, monkeypatch)
    written = pd.read_csv("sports.csv", index_col="id")
    unknown = written[written.label.isna()]
    assert unknown.index.tolist() == list(range(300, 400))
    assert (unknown.prediction == names["sport"][300:]).mean() > 0.85
    assert names["answers"].prediction.tolist() == written.prediction.tolist()
    assert (tmp_path / "runs/sport/report.html").is_file()
