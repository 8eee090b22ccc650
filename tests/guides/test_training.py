import sys

import pytest

from tests.graphs import history
from tests.guides.reader import follow


@pytest.fixture
def offline(monkeypatch):
    assert "mlflow" not in sys.modules  # which starts its telemetry as it is imported
    monkeypatch.setenv("MLFLOW_DISABLE_TELEMETRY", "true")


def test_the_pages_code_runs_and_mlflow_stores_each_epoch(tmp_path, monkeypatch, offline):
    names = follow("training.md", tmp_path, monkeypatch)
    client, lines = names["mlflow"].MlflowClient(), history(names["run"])
    for key in ("loss", "valid"):
        stored = client.get_metric_history(names["tracked"].info.run_id, key)
        assert [(m.step, m.value) for m in stored] == [(line["epoch"], line[key]) for line in lines]
    *before, last = history(names["distgnn"].load("runs/good-enough"))
    assert max(line["valid"] for line in before) < 0.7 <= last["valid"]
